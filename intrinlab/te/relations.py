"""How the loops of a stage came from its axes, and the way back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from intrinlab import tir
from intrinlab.te.reduction import Axis, Domain
from intrinlab.tir import Expr, Var
from intrinlab.tir.rewrite import replace_variables


@dataclass(frozen=True, eq=False)
class Split:
    parent: Axis
    outer: Axis
    inner: Axis
    size: Expr  # the extent of `inner`, or of `outer` if `by_parts`
    by_parts: bool
    tail: str


@dataclass(frozen=True, eq=False)
class Fuse:
    outer: Axis
    inner: Axis
    fused: Axis


@dataclass(frozen=True, eq=False)
class SingleTurn:
    """A loop of one turn, made of no axis."""

    axis: Axis


Relation = Split | Fuse | SingleTurn


@dataclass(frozen=True, eq=False)
class Guard:
    """Keeps out the turns of a last tile that lie past the end. `tail` is as for `split`."""

    condition: Expr
    tail: str


def extents_of(relations: Sequence[Relation], domains: Mapping[Axis, Domain]) -> dict[Axis, Expr]:
    """Work forward, from the ranges of a computation's own axes."""
    extents = {axis: domain.extent for axis, domain in domains.items()}
    for step in relations:
        if isinstance(step, SingleTurn):
            extents[step.axis] = tir.const(1, "int64")
        elif isinstance(step, Fuse):
            extents[step.fused] = tir.max(extents[step.outer], 0) * extents[step.inner]
        else:
            other = (extents[step.parent] + (step.size - 1)) // step.size
            sizes = (step.size, other) if step.by_parts else (other, step.size)
            extents[step.outer], extents[step.inner] = sizes
    return extents


def offsets_of(
    relations: Sequence[Relation], extents: Mapping[Axis, Expr], turns: Mapping[Axis, Expr]
) -> tuple[dict[Axis, Expr], list[Guard]]:
    """Work backward: how far along each axis the loops are, in these `turns`."""
    offsets = dict(turns)
    guards = []
    for step in reversed(relations):
        if isinstance(step, Fuse):
            offsets[step.outer] = offsets[step.fused] // extents[step.inner]
            offsets[step.inner] = offsets[step.fused] % extents[step.inner]
        elif isinstance(step, Split):
            offsets[step.parent] = offsets[step.outer] * extents[step.inner] + offsets[step.inner]
            guards.append(Guard(offsets[step.parent] < extents[step.parent], step.tail))
    return offsets, guards


def turns_of(
    relations: Sequence[Relation], extents: Mapping[Axis, Expr], offsets: Mapping[Axis, Expr]
) -> dict[Axis, Expr]:
    """The inverse of `offsets_of`: in which turn of each loop these `offsets` are reached."""
    turns = dict(offsets)
    for step in relations:
        if isinstance(step, SingleTurn):
            turns[step.axis] = tir.const(0, "int64")
        elif isinstance(step, Fuse):
            turns[step.fused] = turns[step.outer] * extents[step.inner] + turns[step.inner]
        else:
            turns[step.outer] = turns[step.parent] // extents[step.inner]
            turns[step.inner] = turns[step.parent] % extents[step.inner]
    return turns


def values_of(domains: Mapping[Axis, Domain], offsets: Mapping[Axis, Expr]) -> dict[Var, Expr]:
    """What each axis stands for in a formula. Its range may depend on the axes before it."""
    values: dict[Var, Expr] = {}
    for axis, domain in domains.items():
        values[axis] = replace_variables(domain.min + offsets[axis], values)
    return values


def relations_among(relations: Sequence[Relation], is_reduction: bool) -> list[Relation]:
    """Those of the reduction axes, or those of the others. No relation mixes the two."""

    def some_axis(step: Relation) -> Axis:
        return step.axis if isinstance(step, SingleTurn) else step.inner

    return [step for step in relations if some_axis(step).is_reduction == is_reduction]
