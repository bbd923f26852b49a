"""The list of the instructions that a core has run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, overload

from intrinlab.errors import check_type
from intrinlab.support.views import View, table

_FIRST_SHOWN, _LAST_SHOWN = 40, 10


class Span(NamedTuple):
    """The bytes that an operand covered."""

    name: str
    start: int
    stop: int
    array: int | None = None  # tells arrays in global memory apart; None in the unified buffer

    def overlaps(self, other: Span) -> bool:
        shared = min(self.stop, other.stop) - max(self.start, other.start)
        return self.array == other.array and shared > 0

    def __str__(self) -> str:
        return f"{self.name}@{self.start}"


class Step(NamedTuple):
    """One instruction that ran: its `name`, and the composite that it ran `within`, if any.

    `operands` gives the bytes that each covered, and `settings` its other arguments. `words` are by
    the kind that `decode_word` takes. `counts` are what a merge took from each queue, or what
    gather_mask kept.

    >>> core = ascend.Core()
    >>> x = core.copy_in([1.0, 2.0])
    >>> core.trace[0].name, core.trace[0].settings
    ('copy_in', {'count': 2})
    """

    name: str
    within: str
    operands: dict[str, Span]
    settings: dict[str, Any]
    words: dict[str, int]
    counts: tuple[int, ...]


class Trace(Sequence[Step]):
    """Some `steps`, oldest first. It prints as a table, and a slice of it is a trace too.

    >>> core = ascend.Core()
    >>> values, indices = ascend.sort([1, 3, 2], core)
    >>> [step.name for step in core.trace.only("sort32")]
    ['sort32']
    """

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self._steps = list(steps)

    def __len__(self) -> int:
        return len(self._steps)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> Trace: ...
    def __getitem__(self, index: int | slice) -> Step | Trace:
        return Trace(self._steps[index]) if isinstance(index, slice) else self._steps[index]

    def only(self, *names: str) -> Trace:
        """The steps of the instructions with these `names`, or within composites of these names."""
        for name in names:
            check_type("each of names", name, str, "a string, such as 'sort32'")
        return Trace(step for step in self._steps if step.name in names or step.within in names)

    def clear(self) -> None:
        self._steps.clear()

    def __repr__(self) -> str:
        return self._table().text

    def _repr_html_(self) -> str:
        return self._table().html

    def _table(self) -> View:
        numbers: Sequence[int] = range(len(self))
        caption = "1 instruction" if len(self) == 1 else f"{len(self):,} instructions"
        if len(self) > _FIRST_SHOWN + _LAST_SHOWN:
            numbers = [*numbers[:_FIRST_SHOWN], *numbers[-_LAST_SHOWN:]]
            caption += f": the first {_FIRST_SHOWN} and the last {_LAST_SHOWN}"
        rows = [_row(number, self._steps[number]) for number in numbers]
        used = [column for column in (rows[0] if rows else ()) if any(r[column] for r in rows)]
        return table(caption, [{column: row[column] for column in used} for row in rows])


def _row(number: int, step: Step) -> dict[str, str]:
    return {
        "step": str(number),
        "within": step.within,
        "instruction": step.name,
        "operands (name@byte)": " ".join(map(str, step.operands.values())),
        "settings": " ".join(f"{name}={value!s}" for name, value in step.settings.items()),
        "words": " ".join(f"{kind.split('_')[-1]}={word:#x}" for kind, word in step.words.items()),
        "counts": " ".join(map(str, step.counts)),
    }
