"""The assembly of the loop that does most of a kernel's work."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import intrinlab as il
from intrinlab import isa
from intrinlab.errors import check_type
from intrinlab.support.views import View, join, note
from intrinlab.viz.assembly_loops import Loop, clean, find_loops, is_label, mnemonics
from intrinlab.viz.display import code_block, marked

_MOST_LINES, _LAST_LINES = 44, 8
_MOST_COUNTS = 8
_ARITHMETIC = re.compile(r"mul|ml[as]|fn?m[as]|dot|dp|ad[da]|sub|min|max|div|sqrt|cnt|sad|abd")
_VECTOR_REGISTER = re.compile(r"%[xyz]mm|\bv\d+\.|\bq\d+|\.\d+[bhsd]\s")
# One float in a vector register, or 64-bit lanes that are usually the indices of a tail's mask.
_NOT_VECTOR_WORK = re.compile(r"(?!v?p)\w+s[sd]\s|v?paddq|add v\d+\.2d|vadd\.i64")


@dataclass(frozen=True, repr=False)
class Assembly(View):
    """`counts` tells how often each mnemonic occurs, in the lines left out too."""

    counts: Counter[str]
    _code: str

    def __contains__(self, text: str) -> bool:
        return text in self._code


def assembly(
    kernel: il.Kernel, highlight: str | Sequence[str] | None = None, full: bool = False
) -> Assembly:
    """A view of `kernel`'s innermost loop with the most arithmetic, or with `full` all of it.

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

    lines = clean(kernel.get_source("asm"))
    part = "Body"
    if not full:
        whole = Loop(lines, lines, depth=0, is_innermost=False)
        best = max([*find_loops(lines), whole], key=lambda loop: _rank(loop, wanted, marks))
        lines = best.lines
        part = "Body" if best is whole else "Hot loop"

    counts = Counter(mnemonics(lines))
    title = f"{part} of {kernel.name}, for {kernel.target} ({kernel.target.cpu})"
    text, markup = [], []
    for line in lines if full else _elide(lines, marks):
        mnemonic, _, operands = line.partition(" ")
        width = 0 if mnemonic == "..." else 12
        shown = line if is_label(line) else f"  {mnemonic:<{width}} {operands}".rstrip()
        is_marked = _count([line], marks)
        text.append(f">{shown[1:]}" if is_marked else shown)
        markup.append(marked(escape(shown)) if is_marked else escape(shown))
    code = View("\n".join(text), code_block("\n".join(markup)))
    view = join([note(title), code, note(_summary(counts, marks))], "\n")
    return Assembly(view.text, view.html, counts, "\n".join(lines))


def _count(lines: list[str], marks: Sequence[str]) -> int:
    return sum(any(mark in mnemonic for mark in marks) for mnemonic in mnemonics(lines))


def _rank(loop: Loop, wanted: Sequence[str], marks: Sequence[str]) -> tuple[float, ...]:
    """Assembly does not say how often a loop runs, so judge it by what one turn computes."""
    code = [line for line in loop.own_lines if not is_label(line)]
    work = [line for line in code if _ARITHMETIC.search(line.split()[0]) or _count([line], marks)]
    in_registers = [line for line in work if _VECTOR_REGISTER.search(line)]
    vector = sum(not _NOT_VECTOR_WORK.match(line) for line in in_registers)
    asked = _count(code, wanted)
    # Work counts by its share of the loop too, or a masked tail would outrank the main loop.
    weight = (asked or vector) ** 2 / max(1, len(code))
    return asked > 0, vector > 0, loop.is_innermost, weight, loop.depth, len(work)


def _elide(lines: list[str], marks: Sequence[str]) -> list[str]:
    """Keep the stretch where the marked instructions begin, and the end that closes the loop."""
    if len(lines) <= _MOST_LINES:
        return lines
    length = _MOST_LINES - 2 * _LAST_LINES
    last = len(lines) - _LAST_LINES
    first_marked = next((i for i, line in enumerate(lines) if _count([line], marks)), 0)
    start = 0 if first_marked < length // 2 else min(first_marked - 4, last - length)

    def gap(skipped: list[str]) -> list[str]:
        return [f"... {len(skipped)} more lines"] if len(skipped) > 1 else skipped

    stop = start + length
    return [*gap(lines[:start]), *lines[start:stop], *gap(lines[stop:last]), *lines[last:]]


def _summary(counts: Counter[str], marks: Sequence[str]) -> str:
    ranked = sorted(counts, key=lambda name: (-_count([name], marks), -counts[name]))
    parts = [f"{counts[name]} {name}" for name in ranked[:_MOST_COUNTS]]
    if others := sum(counts[name] for name in ranked[_MOST_COUNTS:]):
        parts.append(f"{others} more")
    return f"{counts.total()} instructions: {', '.join(parts)}"
