"""Arithmetic that the meanings of several tables share."""

from __future__ import annotations

from intrinlab import tir
from intrinlab.tir import Expr


def dot(a: Expr, b: Expr, lane: Expr, count: int, dtype: str = "int32") -> Expr:
    """The sum of the `count` adjacent products that belong to `lane`."""
    places = [count * lane + k for k in range(count)]
    first, *rest = (a[place].astype(dtype) * b[place].astype(dtype) for place in places)
    return sum(rest, first)


def saturate(value: Expr, dtype: str) -> Expr:
    low, high = tir.as_dtype(dtype).limits
    return tir.max(tir.min(value, high), low).astype(dtype)
