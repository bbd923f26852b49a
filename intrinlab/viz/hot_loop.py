"""The assembly of the loop that does most of a kernel's work."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import intrinlab as il
from intrinlab import isa, tir
from intrinlab.errors import check_type
from intrinlab.support.views import View, join, note
from intrinlab.viz.assembly_loops import Line, Loop, clean, find_loops, is_label, mnemonics
from intrinlab.viz.display import code_block, marked
from intrinlab.viz.turn_counts import Region, regions

_MOST_LINES, _LAST_LINES = 44, 8
_MOST_COUNTS = 8
_ARITHMETIC = re.compile(r"mul|ml[as]|fn?m[as]|dot|dp|ad[da]|sub|min|max|div|sqrt|cnt|sad|abd")
_VECTOR_REGISTER = re.compile(r"%[xyz]mm|\bv\d+[.,]|\bq\d+|\.\d+[bhsd]\s")
# One float in a vector register, or 64-bit lanes that are usually the indices of a tail's mask.
_NOT_VECTOR_WORK = re.compile(r"(?!v?p)\w+s[sd]\s|v?paddq|add v\d+\.2d|vadd\.i64")


@dataclass(frozen=True, repr=False)
class Assembly(View):
    """`counts` tells how often each mnemonic occurs, in the lines left out too."""

    counts: Counter[str]
    _code: str

    def __contains__(self, text: str) -> bool:
        return text in self._code


class CountedLoop(NamedTuple):
    """A loop of the assembly, and the part of the IR that it came from, if that can be told."""

    loop: Loop
    region: Region | None

    @property
    def turns(self) -> float:
        return self.region.turns if self.region else 1

    @property
    def code(self) -> list[Line]:
        """The instructions of one turn, without those of inner loops."""
        return [line for line in self.loop.own_lines if not is_label(line)]


def counted_loops(kernel: il.Kernel, sizes: Mapping[tir.Var, int]) -> list[CountedLoop]:
    """Every loop of the assembly, and last the whole of it, at depth 0."""
    lines = clean(kernel.get_source("asm"))
    loops = find_loops(lines)
    *in_ir, body = regions(kernel.lowered.function, sizes)
    by_number: dict[int | None, Region] = dict(enumerate(in_ir))
    counted = [CountedLoop(loop, by_number.get(loop.number)) for loop in loops]
    return [*counted, CountedLoop(Loop(lines, lines, 0, is_innermost=False), body)]


def assembly(
    kernel: il.Kernel, highlight: str | Sequence[str] | None = None, full: bool = False
) -> Assembly:
    """A view of the innermost loop that does most of `kernel`'s arithmetic, or with `full` of all.

    Declared instructions are marked. `highlight` marks the mnemonics that contain it instead, and
    picks a loop that has them. The view has `.counts` of each mnemonic, and supports `in`.

    >>> x = te.placeholder((64,), name="x")
    >>> y = te.compute(x.shape, lambda i: tir.sqrt(x[i]), "y")
    >>> s = te.create_schedule(y.op)
    >>> s[y].vectorize(s[y].split(y.op.axis[0], 8)[1])
    >>> "vsqrtps" in viz.assembly(il.build(s, [x, y], "x86-avx2"))
    True
    """
    check_type("kernel", kernel, il.Kernel, "what il.build returns")
    check_type("highlight", highlight, str | list | tuple | None, "a mnemonic or a list of them")
    wanted = [highlight] if isinstance(highlight, str) else list(highlight or ())
    for each in wanted:
        check_type("each of highlight", each, str, "a string")
    marks = wanted or [
        each.mnemonic for each in isa.instructions() if each.arch in (None, kernel.target.arch)
    ]

    loops = counted_loops(kernel, {})
    best = loops[-1] if full else max(loops, key=lambda loop: _rank(loop, wanted, marks))
    lines = best.loop.lines
    counts = Counter(mnemonics(lines))
    part = "Hot loop" if best.loop.depth else "Body"
    title = f"{part} of {kernel.name}, for {kernel.target} ({kernel.target.cpu})"
    tags = {place: "" for place, line in enumerate(lines) if _count([line], marks)}
    view = join([note(title), listing(lines, tags, full), note(_summary(counts, marks))], "\n")
    return Assembly(view.text, view.html, counts, "\n".join(lines))


def listing(lines: Sequence[str], tags: Mapping[int, str], full: bool = False) -> View:
    """Mark the lines whose places are in `tags`, and write each one's tag beside it."""
    shown: list[tuple[str, str | None]] = []
    for place in range(len(lines)) if full else _elide(len(lines), min(tags, default=0)):
        if isinstance(place, range):
            shown.append((f"  ... {len(place)} more lines", None))
            continue
        mnemonic, _, operands = lines[place].partition(" ")
        line = mnemonic if is_label(lines[place]) else f"  {mnemonic:<12} {operands}".rstrip()
        shown.append((line, tags.get(place)))
    width = max((len(line) for line, tag in shown if tag), default=0)
    text, markup = [], []
    for line, tag in shown:
        whole = f"{line:<{width}}  ← {tag}" if tag else line
        text.append(whole if tag is None else f">{whole[1:]}")
        markup.append(escape(whole) if tag is None else marked(escape(whole)))
    return View("\n".join(text), code_block("\n".join(markup)))


def is_arithmetic(line: str) -> bool:
    return bool(_ARITHMETIC.search(line.split()[0]))


def is_vector_work(line: str) -> bool:
    return bool(_VECTOR_REGISTER.search(line)) and not _NOT_VECTOR_WORK.match(line)


def _count(lines: Sequence[str], marks: Sequence[str]) -> int:
    return sum(any(mark in mnemonic for mark in marks) for mnemonic in mnemonics(lines))


def _rank(counted: CountedLoop, wanted: Sequence[str], marks: Sequence[str]) -> tuple[float, ...]:
    loop, code = counted.loop, counted.code
    work = [line for line in code if is_arithmetic(line) or _count([line], marks)]
    vector = sum(map(is_vector_work, work))
    asked = _count(code, wanted)
    # Work counts by its share of the loop too: a C compiler's loops cannot be told by their turns.
    amount = (asked or vector or len(work)) ** 2 / max(1, len(code))
    # A vector copy counts too, or its tail would win by the arithmetic of its mask.
    has_vectors = vector > 0 or (loop.depth > 0 and any(map(is_vector_work, code)))
    has_tiles = any("%tmm" in line for line in work) and _count(code, marks) > 0
    return (
        asked > 0,
        has_tiles,
        has_tiles or has_vectors,
        loop.is_innermost,
        counted.turns * amount,
        loop.depth,
    )


def _elide(count: int, first_marked: int) -> list[int | range]:
    """Keep the stretch where the marked instructions begin, and the end that closes the loop."""
    if count <= _MOST_LINES:
        return list(range(count))
    length = _MOST_LINES - 2 * _LAST_LINES
    last = count - _LAST_LINES
    start = 0 if first_marked < length // 2 else min(first_marked - 4, last - length)

    def gap(skipped: range) -> list[int | range]:
        return [skipped] if len(skipped) > 1 else list(skipped)

    stop = start + length
    return [*gap(range(start)), *range(start, stop), *gap(range(stop, last)), *range(last, count)]


def _summary(counts: Counter[str], marks: Sequence[str]) -> str:
    ranked = sorted(counts, key=lambda name: (-_count([name], marks), -counts[name]))
    parts = [f"{counts[name]} {name}" for name in ranked[:_MOST_COUNTS]]
    if others := sum(counts[name] for name in ranked[_MOST_COUNTS:]):
        parts.append(f"{others} more")
    return f"{counts.total()} instructions: {', '.join(parts)}"
