"""Enough of `te` to run a definition in NumPy, with no compiler in between.

An index is an array with one axis for each of its stage's, and two more for a reduction's.
"""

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

    def vload(self, indices, predicate):
        return np.where(predicate, self[tuple(indices)], 0)


class ReduceAxis(np.ndarray):
    """It is as long as the longest element's range, so some of its values are not `inside`."""


def compute(shape, formula, name):
    indices = np.indices((*shape, 1, 1), np.int64, sparse=True)[:-2]
    return Tensor(np.broadcast_to(formula(*indices), (*shape, 1, 1))[..., 0, 0])


def reduce_axis(ends, name):
    """An axis named "r" runs down, and any other across, so that two of them make a grid."""
    start, stop = ends
    steps = np.arange(np.max(stop - start, initial=0))
    values = start + steps.reshape((-1, 1) if name == "r" else (1, -1))
    axis = values.view(ReduceAxis)
    axis.inside = values < stop
    return axis


def all(*conditions):
    return functools.reduce(operator.and_, conditions)


def _reducer(ufunc, identity):
    def reduce(value, other=None, axis=None, where=True):
        if axis is None:
            return ufunc(value, other)
        terms, where = np.broadcast_arrays(value, all(where, *(x.inside for x in axis)))
        start = identity(terms.dtype)
        return ufunc.reduce(terms, (-2, -1), terms.dtype, keepdims=True, initial=start, where=where)

    return reduce


def _limits(dtype):
    return (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


sum = _reducer(np.add, lambda dtype: 0)
min = _reducer(np.minimum, lambda dtype: _limits(dtype)[1])
max = _reducer(np.maximum, lambda dtype: _limits(dtype)[0])
