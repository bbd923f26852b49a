"""The result of `sweep`, and how it prints."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import intrinlab as il
from intrinlab.bench.load import BUSY_NOTE
from intrinlab.bench.plots import Plot
from intrinlab.bench.timing import (
    Timing,
    format_copying,
    format_number,
    format_seconds,
    format_spread,
    format_threads,
)
from intrinlab.support.views import View, join, table

Status = Literal["timed", "not built", "raised", "wrong", "not run"]


@dataclass(frozen=True)
class Variant:
    """One point of a sweep's grid: its `parameters`, its `status` and the `kernel` that was built.

    If it was timed it has a `timing`, which may be `emulated`, and if it failed a `reason`.

    >>> bench.Variant({"rows": 4, "vectors": 2}).name
    'rows=4, vectors=2'
    """

    parameters: dict[str, Any]
    status: Status = "not run"
    reason: str | None = None
    timing: Timing | None = None
    emulated: bool = False
    kernel: Callable[..., Any] | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return ", ".join(f"{key}={format_value(x)}" for key, x in self.parameters.items())


def format_value(value: Any) -> str:
    """A parameter's value in a label. An instruction or a function goes by its name."""
    name = getattr(value, "__name__", getattr(value, "name", None))
    return name if isinstance(name, str) else str(value)


@dataclass(frozen=True, repr=False)
class Sweep:
    """What `sweep` returns: `variants` in the order of `grid`, the last parameter changing fastest.

    `threads` and `operations` are as they were given. `checked` says that results were compared,
    and `partial` that an interrupt cut it short. It prints as a table, fastest first.

    >>> variants = [bench.Variant({"n": n}, "timed", timing=bench.Timing((1 / n,))) for n in (1, 2)]
    >>> bench.Sweep({"n": [1, 2]}, tuple(variants)).best
    {'n': 2}
    """

    grid: dict[str, list[Any]]
    variants: tuple[Variant, ...]
    threads: int = 1
    operations: float | None = None  # in one call
    checked: bool = True
    partial: bool = False

    @property
    def failures(self) -> list[Variant]:
        return [variant for variant in self.variants if variant.reason is not None]

    @property
    def fastest(self) -> Variant:
        """The variant with the least median time."""
        if ranked := self._ranked():
            return ranked[0][0]
        why = "the sweep was interrupted first"
        if failures := self.failures:
            why = f"{len(failures)} failed, such as {failures[0].name}: {failures[0].reason}"
        raise il.Error(f"no variant was timed: {why}")

    @property
    def best(self) -> dict[str, Any]:
        """The parameters of the fastest variant."""
        return dict(self.fastest.parameters)

    @property
    def kernel(self) -> Callable[..., Any] | None:
        """The kernel of the fastest variant."""
        return self.fastest.kernel

    @property
    def busy(self) -> bool:
        """Whether other programs took the CPU meanwhile."""
        return any(timing.busy for _, timing in self._ranked())

    @property
    def summary(self) -> str:
        """One line, with whatever a reader must know before trusting the times."""
        timed, failed = len(self._ranked()), len(self.failures)
        notes = [f"{timed} of {len(self.variants)} variants timed", format_threads(self.threads)]
        if failed:
            notes.append(f"{failed} failed")
        if not self.checked:
            notes.append("unchecked")
        return ", ".join(notes) + ("; partial: interrupted" if self.partial else "")

    def heat_map(self, title: str | None = None) -> Plot:
        """Plot a cell for each variant, coloured by its speed, under `title`."""
        from intrinlab.bench.heat_map import heat_map

        return heat_map(self, title)

    def _ranked(self) -> list[tuple[Variant, Timing]]:
        timed = [(variant, variant.timing) for variant in self.variants if variant.timing]
        return sorted(timed, key=lambda pair: pair[1].median)

    def _row(self, variant: Variant, timing: Timing, least: float) -> dict[str, str]:
        row = {
            "variant": f"{variant.name} (emulated)" if variant.emulated else variant.name,
            "time": format_seconds(timing.median),
            "middle half": format_spread(timing),
            "of best speed": f"{least / timing.median:.0%}",
        }
        if any(each.timing and each.timing.copying for each in self.variants):
            row["of which copies"] = format_copying(timing)
        if self.operations:
            row["GOP/s"] = format_number(self.operations / timing.median / 1e9)
        return row

    def _tables(self) -> View:
        ranked = self._ranked()
        rows = [self._row(variant, timing, ranked[0][1].median) for variant, timing in ranked]
        # An error from the compiler goes on to list the loops, which a table has no room for.
        failed = [
            {"variant": x.name, "status": x.status, "reason": str(x.reason).partition("\n")[0]}
            for x in self.failures
        ]
        caption = f"{self.summary}. {BUSY_NOTE}" if self.busy else self.summary
        timed = table(caption, rows, numeric=True)
        return join([timed, table("Failed", failed)]) if failed else timed

    def __repr__(self) -> str:
        return self._tables().text

    def _repr_html_(self) -> str:
        return self._tables().html
