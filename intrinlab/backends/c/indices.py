"""How large a launch's indices get, and what they are multiples of.

A GPU computes with 32 bits in half the steps of 64, and loads 16 aligned bytes in one. Where that
depends on the sizes, the code assumes the usual case, and each call checks the `Assumptions`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from intrinlab import tir
from intrinlab.tir import Expr, Var

# No more than a sum of products of the sizes' absolute values. Each product has its coefficient.
Magnitude = dict[tuple[Var, ...], float]
# What some sizes must be multiples of.
Multiples = dict[Var, int]

_INT32_LIMIT = 2**31 - 1
_MOST_TERMS = 16
_WIDTHS = (16, 8, 4, 2, 1)


@dataclass(eq=False)
class Assumptions:
    largest_index: Magnitude = field(default_factory=dict)
    multiples: Multiples = field(default_factory=dict)

    @property
    def condition(self) -> Expr:
        terms = [
            math.prod(
                (abs(size.astype("float64")) for size in sizes), start=tir.const(x, "float64")
            )
            for sizes, x in self.largest_index.items()
        ]
        tests = [size % width == 0 for size, width in self.multiples.items()]
        return tir.all(sum(terms) < _INT32_LIMIT, *tests)


class Indices:
    """Follows a writer through one launch, whose arguments `sizes` it may make assumptions of."""

    def __init__(self, sizes: Collection[Var]) -> None:
        self.assumptions = Assumptions()
        self._magnitudes: dict[Expr, Magnitude | None] = {size: {(size,): 1} for size in sizes}
        self._multiples: dict[tuple[Expr, int], Multiples | None] = {
            (size, width): {size: width} for size in sizes for width in _WIDTHS[:-1]
        }

    def define(self, var: Var, value: Expr) -> None:
        self._define(var, self._magnitude(value), {n: self._needs(value, n) for n in _WIDTHS})

    def define_loop(self, var: Var, start: Expr, extent: Expr) -> None:
        self._define(var, self._magnitude(tir.Add(start, extent)), {})

    def _define(
        self, var: Var, magnitude: Magnitude | None, multiples: dict[int, Multiples | None]
    ) -> None:
        if var in self._magnitudes:  # an unrolled body defines the same variable many times
            self._magnitudes = {x: m for x, m in self._magnitudes.items() if var not in x.variables}
            self._multiples = {
                x: m for x, m in self._multiples.items() if var not in x[0].variables
            }
        self._magnitudes[var] = magnitude
        self._multiples |= {(var, width): found for width, found in multiples.items()}

    def fits_int32(self, value: Expr) -> bool:
        """Whether an int64 does so, if need be by an assumption, which is then made."""
        magnitude = self._magnitude(value)
        if magnitude is None or sum(magnitude.values()) >= _INT32_LIMIT:
            return False
        if any(magnitude):
            self.assumptions.largest_index = _either(self.assumptions.largest_index, magnitude)
        return True

    def is_multiple(self, value: Expr, width: int, may_assume: bool = True) -> bool:
        """Whether an integer is one of `width`, a power of two. It too may make an assumption."""
        needs = self._needs(value, width)
        if needs is None or (needs and not may_assume):
            return False
        self.assumptions.multiples = _either(self.assumptions.multiples, needs)
        return True

    def _magnitude(self, value: Expr) -> Magnitude | None:
        if value not in self._magnitudes:
            found = self._bound(value) if value.dtype == "int64" else None
            self._magnitudes[value] = None if found is None or len(found) > _MOST_TERMS else found
        return self._magnitudes[value]

    def _bound(self, value: Expr) -> Magnitude | None:
        if isinstance(value, tir.IntImm):
            return {(): abs(value.value)}
        if not isinstance(value, tir.Binary):
            return None
        a, b = self._magnitude(value.a), self._magnitude(value.b)
        if a is None or b is None:
            return None
        match value:
            case tir.Add() | tir.Sub():
                return _sum([*a.items(), *b.items()])
            case tir.Mul():
                return _sum([(x + y, a[x] * b[y]) for x in a for y in b])
            case tir.Min() | tir.Max():
                return _either(a, b)
            case tir.FloorMod():
                return b
            case tir.FloorDiv(_, tir.IntImm(_, divisor)) if divisor:
                return _sum([((), 1), *((x, a[x] / abs(divisor)) for x in a)])
            case tir.FloorDiv(_, divisor):
                return _sum([((), 1), *((_without(divisor, x), a[x]) for x in a)])
        return None

    def _needs(self, value: Expr, width: int) -> Multiples | None:
        """What makes `value` a multiple of `width`, or None if nothing is known to."""
        if width == 1:
            return {}
        if (value, width) not in self._multiples:
            self._multiples[value, width] = self._find_needs(value, width)
        return self._multiples[value, width]

    def _find_needs(self, value: Expr, width: int) -> Multiples | None:
        match value:
            case tir.IntImm(_, number):
                return None if number % width else {}
            case tir.Cast(_, inner) | tir.Require(_, _, inner) if inner.dtype.is_integer:
                return self._needs(inner, width)
            case tir.Add() | tir.Sub() | tir.Min() | tir.Max() | tir.FloorMod() | tir.Select():
                return _both(*(self._needs(x, width) for x in value.children[-2:]))  # type: ignore[arg-type]
            case tir.Mul(a, b):
                splits = [n for n in _WIDTHS if n <= width]
                ways = [_both(self._needs(a, n), self._needs(b, width // n)) for n in splits]
                found = [way for way in ways if way is not None]
                return min(found, key=lambda way: math.prod(way.values()), default=None)
        return None


def _sum(terms: list[tuple[tuple[Var, ...], float]]) -> Magnitude:
    total: Magnitude = {}
    for sizes, scale in terms:
        product = tuple(sorted(sizes, key=lambda size: size.serial))
        total[product] = total.get(product, 0) + scale
    return total


def _without(factor: Any, sizes: tuple[Var, ...]) -> tuple[Var, ...]:
    return tuple((Counter(sizes) - Counter([factor])).elements())


def _either(a: dict[Any, Any], b: dict[Any, Any]) -> dict[Any, Any]:
    """The larger of each coefficient, or of each power of two."""
    return {key: max(a.get(key, 0), b.get(key, 0)) for key in a | b}


def _both(a: Multiples | None, b: Multiples | None) -> Multiples | None:
    return None if a is None or b is None else _either(a, b)
