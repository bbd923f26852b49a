"""The kind of operand that must be a constant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, check_integer


@dataclass(frozen=True)
class Immediate:
    """An operand that is part of the encoding: a constant of `dtype`, from `low` to `high`.

    >>> operands = ["uint8x16", isa.Immediate("int32", 0, 7)]
    """

    dtype: Any
    low: int
    high: int

    def __post_init__(self) -> None:
        dtype = tir.as_dtype(self.dtype)
        if dtype.lanes != 1 or dtype.kind not in ("int", "uint", "bool"):
            raise ArgumentTypeError(f"dtype of an immediate must be a scalar integer, not {dtype}")
        low = check_integer("low", self.low, *dtype.limits)
        check_integer("high", self.high, low, dtype.limits[1])
