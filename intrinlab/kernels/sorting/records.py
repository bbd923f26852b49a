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


class Ranking(NamedTuple):
    """Turns scores of `dtype` into keys, signed integers of which the smallest is the best."""

    dtype: tir.DType
    largest: bool

    @property
    def key_dtype(self) -> tir.DType:
        return tir.as_dtype(f"int{self.dtype.bits}")

    @property
    def _infinity(self) -> int:
        return int(np.array(math.inf, self.dtype.numpy).view(self.key_dtype))

    @property
    def _flipped_bits(self) -> int:
        """An integer's order reverses with all its bits, and becomes signed with the top one."""
        top = self.key_dtype.limits[0] if self.dtype.kind == "uint" else 0
        return ~top if self.largest else top

    def key_of(self, score: Expr) -> Expr:
        """Both zeros share a key, and NaN has the largest."""
        bits = tir.reinterpret(self.key_dtype.with_lanes(score.dtype.lanes), score)
        if not self.dtype.is_float:
            return bits ^ self._flipped_bits
        magnitude = bits & self.key_dtype.limits[1]
        key = tir.select(bits < 0 if self.largest else bits >= 0, magnitude, -magnitude)
        return tir.select(magnitude > self._infinity, self._infinity + 1, key)

    def score_of(self, key: Expr) -> Expr:
        """Undo `key_of`, unless the key `is_shared`."""
        bits = key.astype(self.key_dtype)
        if self.dtype.is_float:
            falling = bits if self.largest else -bits
            bits = tir.select(falling > 0, falling | self.key_dtype.limits[0], -falling)
        else:
            bits ^= self._flipped_bits
        return tir.reinterpret(self.dtype.with_lanes(key.dtype.lanes), bits)

    def is_shared(self, key: Expr) -> Expr:
        """Whether the key has lost the sign of a zero, or the bits of a NaN."""
        if not self.dtype.is_float:
            return tir.const(False, tir.as_dtype("bool").with_lanes(key.dtype.lanes))
        return (key == 0) | (key > self._infinity)


class RecordFormat(NamedTuple):
    """A narrow record is 64 bits: the key, and then the index. A wide one, for 64-bit scores or
    very many, is a key and an index in two int64s.

    Positive floats are in the order of their bits, so a narrow record can pass for a float64, whose
    `min` and `max` are single instructions on every CPU. The keys of 32-bit integers leave no room
    for that.
    """

    is_wide: bool
    dtype: str

    @staticmethod
    def of(ranking: Ranking, is_long: bool, target: il.Target) -> RecordFormat:
        is_wide = is_long or ranking.dtype.bits == 64
        # AVX-512 can compare int64s too, which on AMD's CPUs is quicker.
        prefers_integers = target.is_gpu or (
            target.vector_bits == 512 and target.cpu.startswith("znver")
        )
        needs_integers = is_wide or ranking.dtype in ("int32", "uint32")
        return RecordFormat(is_wide, "int64" if needs_integers or prefers_integers else "float64")

    @property
    def fields(self) -> int:
        return 2 if self.is_wide else 1

    @property
    def last(self) -> tuple[float, ...]:
        """Pads the records to whole blocks."""
        return (math.inf if self.dtype == "float64" else 2**63 - 1,) * self.fields

    def pack(self, key: Expr, index: Expr) -> Record:
        if self.is_wide:
            return key.astype("int64"), index
        if self.dtype == "int64":
            return (key.astype("int64") << INDEX_BITS | index,)
        unsigned = (key.astype("int32") + _KEY_BIAS).astype("uint32").astype("int64")
        return (tir.reinterpret(f"{self.dtype}x{key.dtype.lanes}", unsigned << INDEX_BITS | index),)

    def unpack(self, record: Record) -> tuple[Expr, Expr]:
        if self.is_wide:
            return record[0], record[1]
        bits = tir.reinterpret(f"int64x{record[0].dtype.lanes}", record[0])
        bias = _KEY_BIAS if self.dtype == "float64" else 0
        return (bits >> INDEX_BITS).astype("int32") - bias, bits & 2**INDEX_BITS - 1

    def precedes(self, a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
        return (a[0] < b[0]) | (a[0] == b[0]) & (a[1] < b[1]) if self.is_wide else a[0] < b[0]
