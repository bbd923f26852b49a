"""Enough of `te` to run reductions and scans in NumPy, one element at a time, as each is read."""

import functools

import numpy as np
from numpy import arcsinh as asinh  # noqa: F401
from numpy import arctan2 as atan2  # noqa: F401
from numpy import copysign, floor, fmod, hypot, log1p  # noqa: F401


class Tensor:
    def __init__(self, shape, dtype, element):
        self.shape, self.dtype, self.element = shape, dtype, element

    def __getitem__(self, indices):
        """The indices may be arrays, which hold every value of a reduction's axes."""
        indices = indices if isinstance(indices, tuple) else (indices,)
        return np.vectorize(self.element, [self.dtype])(*indices)

    def array(self):
        return self[tuple(np.indices(self.shape))]


def given(array):
    """A term that `where` leaves out is evaluated too, and may read out of bounds."""

    def element(*indices):
        inside = [0 <= i < n for i, n in zip(indices, array.shape, strict=True)]
        return array[indices] if np.all(inside) else 0

    return Tensor(array.shape, array.dtype, element)


def placeholder(shape, dtype, name):
    return Tensor(shape, dtype, None)


def compute(shape, formula, dtypes):
    """Unlike `te.compute`, it is told the dtypes, since an empty tensor has no element to ask."""
    element = functools.cache(lambda *indices: formula(*map(np.int64, indices)))
    if len(dtypes) == 1:
        return Tensor(shape, dtypes[0], element)
    return [Tensor(shape, x, lambda *i, at=at: element(*i)[at]) for at, x in enumerate(dtypes)]


def scan(inits, updates, states):
    for init, update, state in zip(inits, updates, states, strict=True):

        def element(t, *others, init=init, update=update):
            return (init if t < init.shape[0] else update).element(t, *others)

        state.element = element
    return states[0] if len(states) == 1 else states


def reduce_axis(ends, name):
    """An axis named "r" runs down, and any other across, so that two of them make a grid."""
    return np.arange(*ends).reshape((-1, 1) if name == "r" else (1, -1))


def _counted(values, axis, where):
    where, *arrays = np.broadcast_arrays(where, *values, *axis)
    return [array[where] for array in arrays[: len(values)]]


def _lowest(dtype):
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def sum(value, axis, where=True, init=0):
    (terms,) = _counted([value], axis, where)
    return terms.sum(dtype=terms.dtype, initial=np.asarray(init)[()])


def max(value, axis, where=True, init=None):
    (terms,) = _counted([value], axis, where)
    return terms.max(initial=_lowest(terms.dtype) if init is None else np.asarray(init)[()])


def argmax(pair, axis, where=True, init=None):
    """Of equal values, the one with the lowest index wins."""
    indices, values = _counted(pair, axis, where)
    first = init or (np.iinfo(indices.dtype).max, _lowest(values.dtype))
    return min([first, *zip(indices, values, strict=True)], key=lambda x: (-float(x[1]), x[0]))


def truncdiv(a, b):
    return np.trunc(a / b).astype(a.dtype)
