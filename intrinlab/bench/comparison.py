"""The result of `compare`, and how it prints."""

from __future__ import annotations

from dataclasses import dataclass

from intrinlab.bench.load import BUSY_NOTE
from intrinlab.bench.timing import (
    Timing,
    format_copying,
    format_number,
    format_seconds,
    format_spread,
    format_threads,
)
from intrinlab.errors import check_choice
from intrinlab.support.views import View, table


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns. It prints as a table, and `result[name]` is one of its `timings`.

    `baseline`, `threads`, `operations` and `unchecked` are as they were given. `ceiling` is in
    operations per second, and labelled `ceiling_name`. `emulated` names the entries that were.

    >>> timings = {"old": bench.Timing((0.5,)), "new": bench.Timing((0.125,))}
    >>> result = bench.Comparison(timings, "old", operations=1000)
    >>> result.speedup("new"), result.rate("new")
    (4.0, 8000.0)
    """

    timings: dict[str, Timing]
    baseline: str
    threads: int = 1
    operations: float | None = None  # in one call
    ceiling: float | None = None  # operations per second, on all of the threads
    ceiling_name: str = "ceiling"
    emulated: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Timing:
        check_choice("the entry's name", name, self.timings)
        return self.timings[name]

    @property
    def busy(self) -> bool:
        """Whether other programs took the CPU meanwhile."""
        return any(timing.busy for timing in self.timings.values())

    def speedup(self, name: str, over: str | None = None) -> float:
        """How many times as fast the entry `name` is as the baseline, or as the entry `over`."""
        return self[self.baseline if over is None else over].median / self[name].median

    def rate(self, name: str) -> float | None:
        """The operations per second of the entry `name`, if `operations` was given."""
        return None if self.operations is None else self.operations / self[name].median

    def label(self, name: str) -> str:
        """An entry's name, with whatever a reader must know before trusting its time."""
        notes = [note for note in ("emulated", "unchecked") if name in getattr(self, note)]
        return f"{name} ({', '.join(notes)})" if notes else name

    def _row(self, name: str) -> dict[str, str]:
        row = {
            "entry": self.label(name),
            "time": format_seconds(self[name].median),
            "middle half": format_spread(self[name]),
            "speedup": f"{format_number(self.speedup(name))}×",
        }
        if any(timing.copying for timing in self.timings.values()):
            row["of which copies"] = format_copying(self[name])
        if rate := self.rate(name):
            row["GOP/s"] = format_number(rate / 1e9)
            if self.ceiling:
                row["of ceiling"] = f"{rate / self.ceiling:.1%}"
        return row

    def _table(self) -> View:
        caption = f"Speedup over {self.baseline}, {format_threads(self.threads)}"
        if self.ceiling:
            caption += f"; {self.ceiling_name}: {format_number(self.ceiling / 1e9)} GOP/s"
        if self.busy:
            caption += f". {BUSY_NOTE}"
        return table(caption, [self._row(name) for name in self.timings], numeric=True)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()
