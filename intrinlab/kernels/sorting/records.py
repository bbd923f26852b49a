"""Packs a score and its index into a record, such that the best score has the smallest record."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.tir import Expr

Record = tuple[Expr, ...]  # its fields, which are scalars or vectors

INDEX_BITS = 31
# Makes any key of a float32 positive, and keeps the record's exponent from being zero.
_KEY_BIAS = 0x7F800000 + 2**21


def key_of(score: Expr) -> Expr:
    """An integer that falls as the score rises. Both zeros share one, and NaN has the largest."""
    dtype = score.dtype
    bits = tir.reinterpret(f"int{dtype.bits}x{dtype.lanes}", score)
    infinity = int(np.array(math.inf, dtype.numpy).view(f"i{dtype.bits // 8}"))
    magnitude = bits & bits.dtype.limits[1]
    key = tir.select(bits < 0, magnitude, -magnitude)
    return tir.select(magnitude > infinity, infinity + 1, key)


def score_of(key: Expr, dtype: tir.DType) -> Expr:
    """Undo `key_of`, but for the sign of a zero and the bits of a NaN."""
    bits = key.astype(f"int{dtype.bits}")
    return tir.reinterpret(dtype, tir.select(bits > 0, bits | bits.dtype.limits[0], -bits))


class RecordFormat(NamedTuple):
    """A narrow record is 64 bits: the key, and then the index. A wide one, for float64 scores or
    very many, is a key and an index in two int64s.

    Positive floats are in the order of their bits, so a narrow record can pass for a float64, whose
    `min` and `max` are single instructions on every CPU.
    """

    is_wide: bool
    dtype: str

    @staticmethod
    def of(is_wide: bool, target: il.Target) -> RecordFormat:
        # AVX-512 can compare int64s too, which on AMD's CPUs is quicker.
        prefers_integers = target.vector_bits == 512 and target.cpu.startswith("znver")
        return RecordFormat(is_wide, "int64" if is_wide or prefers_integers else "float64")

    @property
    def fields(self) -> int:
        return 2 if self.is_wide else 1

    @property
    def last(self) -> tuple[float, ...]:
        """Pads the records to whole blocks."""
        return (math.inf if self.dtype == "float64" else 2**63 - 1, 0)[: self.fields]

    def pack(self, key: Expr, index: Expr) -> Record:
        if self.is_wide:
            return key.astype("int64"), index
        unsigned = (key.astype("int32") + _KEY_BIAS).astype("uint32").astype("int64")
        return (tir.reinterpret(f"{self.dtype}x{key.dtype.lanes}", unsigned << INDEX_BITS | index),)

    def unpack(self, record: Record) -> tuple[Expr, Expr]:
        if self.is_wide:
            return record[0], record[1]
        bits = tir.reinterpret(f"int64x{record[0].dtype.lanes}", record[0])
        return (bits >> INDEX_BITS).astype("int32") - _KEY_BIAS, bits & 2**INDEX_BITS - 1

    def precedes(self, a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
        return (a[0] < b[0]) | (a[0] == b[0]) & (a[1] < b[1]) if self.is_wide else a[0] < b[0]
