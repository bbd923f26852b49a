"""Enough of `te` to run a definition element by element in NumPy, with no compiler in between."""

import functools
import operator

import numpy as np

if_then_else = np.where


class Tensor:
    def __init__(self, array):
        self.array = array

    def __getitem__(self, indices):
        """Both arms of a condition are evaluated here, so a read may be out of bounds."""
        indices = indices if isinstance(indices, tuple) else (indices,)
        if not self.array.size:
            return np.zeros(np.broadcast(*indices).shape, self.array.dtype)
        return self.array[tuple(i % n for i, n in zip(indices, self.array.shape, strict=True))]


def compute(shape, formula, name):
    dtype = np.asarray(formula(*np.zeros(len(shape), np.int64))).dtype
    elements = [formula(*np.array(index, np.int64)) for index in np.ndindex(*shape)]
    return Tensor(np.array(elements, dtype).reshape(shape))


def reduce_axis(ends, name):
    """An axis named "r" runs down, and any other across, so that two of them make a grid."""
    return np.arange(*ends).reshape((-1, 1) if name == "r" else (1, -1))


def all(*conditions):
    return functools.reduce(operator.and_, conditions)


def _reducer(ufunc, identity):
    def reduce(value, other=None, axis=None, where=True):
        if axis is None:
            return ufunc(value, other)
        terms, where, *_ = np.broadcast_arrays(value, where, *axis)
        return ufunc.reduce(terms[where], dtype=terms.dtype, initial=identity(terms.dtype))

    return reduce


def _limits(dtype):
    return (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


sum = _reducer(np.add, lambda dtype: 0)
min = _reducer(np.minimum, lambda dtype: _limits(dtype)[1])
max = _reducer(np.maximum, lambda dtype: _limits(dtype)[0])
