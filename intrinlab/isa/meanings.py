"""Arithmetic that the meanings of several tables share."""

from __future__ import annotations

from collections.abc import Iterable

from intrinlab import tir
from intrinlab.tir import Expr


def sum_of_products(a: Expr, b: Expr, places: Iterable[tuple[Expr, Expr]], dtype: str) -> Expr:
    """Each of `places` holds a lane of `a` and a lane of `b`."""
    first, *rest = (a[x].astype(dtype) * b[y].astype(dtype) for x, y in places)
    return sum(rest, first)


def dot(a: Expr, b: Expr, lane: Expr, count: int, dtype: str = "int32") -> Expr:
    """The sum of the `count` adjacent products that belong to `lane`."""
    places = [count * lane + k for k in range(count)]
    return sum_of_products(a, b, zip(places, places, strict=True), dtype)


def saturate(value: Expr, dtype: str) -> Expr:
    low, high = tir.as_dtype(dtype).limits
    return tir.max(tir.min(value, high), low).astype(dtype)
