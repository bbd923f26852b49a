"""The nodes that make vectors and move their lanes."""

from __future__ import annotations

import numpy as np

from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_integer, check_type
from intrinlab.support.limits import MAX_LANES
from intrinlab.tir.expr import IntImm, as_index, expect, expect_same_dtype
from intrinlab.tir.node import Expr

_INTEGERS = ("int", "uint")


class Ramp(Expr):
    """The vector `base, base + stride, base + 2 * stride, ...`, of `lanes` integers.

    >>> tir.Ramp(10, 2, 4)[3]
    16
    """

    base: Expr
    stride: Expr
    lanes: int

    def _check(self) -> None:
        if not isinstance(self.base, Expr):
            self._set(base=as_index("base", self.base))
        expect("base", self.base, _INTEGERS, 1)
        if not isinstance(self.stride, Expr):
            self._set(stride=IntImm(self.base.dtype, self.stride))
        if {self.base.dtype, self.stride.dtype} == {"int32", "int64"}:
            self._set(base=as_index("base", self.base), stride=as_index("stride", self.stride))
        expect_same_dtype("Ramp", self.base, self.stride)
        lanes = check_integer("lanes", self.lanes, 2, MAX_LANES)
        self._set(lanes=lanes, dtype=self.base.dtype.with_lanes(lanes))


class Broadcast(Expr):
    """The scalar `value` in each of `lanes` lanes.

    >>> tir.Broadcast(te.var("x", "float32"), 8).dtype
    'float32x8'
    """

    value: Expr
    lanes: int

    def _check(self) -> None:
        expect("value", self.value, lanes=1)
        lanes = check_integer("lanes", self.lanes, 2, MAX_LANES)
        self._set(lanes=lanes, dtype=self.value.dtype.with_lanes(lanes))


class Shuffle(Expr):
    """The lanes at the constant `indices` of `vectors` laid end to end. A scalar is one lane.

    >>> tir.Shuffle([tir.const([10, 11]), tir.const([20, 21])], [0, 2, 1, 3])[1]
    20
    """

    vectors: tuple[Expr, ...]
    indices: tuple[int, ...]

    def _check(self) -> None:
        check_type("vectors", self.vectors, list | tuple, "a list of expressions")
        check_type("indices", self.indices, list | tuple | range | np.ndarray, "a list of integers")
        if not len(self.vectors) or not len(self.indices):
            raise ArgumentValueError("Shuffle needs at least one vector and one index")
        for vector in self.vectors:
            expect("each of vectors", vector)
        elements = sorted({vector.dtype.scalar for vector in self.vectors})
        if len(elements) > 1:
            raise ArgumentTypeError(f"Shuffle needs one element type, not {' and '.join(elements)}")
        last = sum(vector.dtype.lanes for vector in self.vectors) - 1
        indices = tuple(check_integer("a lane index", index, 0, last) for index in self.indices)
        self._set(vectors=tuple(self.vectors), indices=indices)
        self._set(dtype=elements[0].with_lanes(len(indices)))


class Permute(Expr):
    """Lanes of `vector` at `index`, known only at run time, and taken modulo its lane count.

    >>> tir.Permute(te.var("table", "uint8x16"), te.var("index", "int32x4")).dtype
    'uint8x4'
    """

    vector: Expr
    index: Expr

    def _check(self) -> None:
        expect("vector", self.vector)
        expect("a lane index", self.index, _INTEGERS)
        self._set(dtype=self.vector.dtype.with_lanes(self.index.dtype.lanes))
