"""What a benchmark declares: one job, and everyone who does it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import intrinlab as il

Run = Callable[[], Any]


class Setting(NamedTuple):
    """One run of the suite. In a run that is `held`, only peers that obey `target` take part."""

    name: str
    target: str = "native"
    threads: int = 1
    held: bool = False

    @property
    def peers_saturate(self) -> bool:
        """Without VNNI, the x86 peers multiply with `pmaddubsw`."""
        target = il.Target(self.target)
        return target.arch == "x86" and not (target.has("avx512vnni") or target.has("avxvnni"))


class Rival(NamedTuple):
    """`as_ours` brings its result into our form, and is not timed."""

    run: Run
    as_ours: Callable[[Any], Any] = lambda result: result


class Ceiling(NamedTuple):
    """Nothing can do the job in less than `times` as long as `run` takes."""

    run: Run
    times: float = 1


@dataclass
class Case:
    """`numpy` lists the idiomatic route first. A rival may be off by `slack` from `expected`."""

    kernel: str
    label: str
    ours: Run
    expected: Any
    numpy: dict[str, Run | Rival]
    peers: dict[str, Run | Rival] = field(default_factory=dict)
    ceiling: Ceiling | None = None
    slack: float = 0
    in_mean: bool = False  # counts toward its kernel's geometric mean
