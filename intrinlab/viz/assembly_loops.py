"""Finds the loops in assembly, by following its jumps."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_JUMP = re.compile(
    r"j\w*|b(\.?(eq|ne|[lg][te]|lo|ls|hi|hs|mi|pl|c[cs]|v[cs])[zu]?)?(\.w)?|[ct]bn?z"
)
_NO_RETURN = re.compile(r"(jmpq?|j|b|b\.w|br|bx|ret[ql]?|ud2)(\s.*)?|pop\s.*pc}")
_COMMENT = re.compile(r"(?:^|\s)(?:#+\s|//|@\s|;)")
_BLOCK_OF_LOOP = re.compile(r"%loop(\d+)\.(?!\S*(?:preheader|lr\.ph))")


class Line(str):
    """An instruction or a label. `notes` are the compiler's comments on it and just above it."""

    notes = ""


@dataclass(frozen=True)
class Loop:
    lines: list[Line]
    own_lines: list[Line]  # those outside any nested loop
    depth: int
    is_innermost: bool

    @property
    def number(self) -> int | None:
        """Which loop of the IR this is, if the names of its blocks tell."""
        named = [number for line in self.own_lines for number in _BLOCK_OF_LOOP.findall(line.notes)]
        return min(map(int, named), default=None)


def clean(assembly: str) -> list[Line]:
    """The instructions, and the labels that lead to one. Directives, data and comments go."""
    lines: list[Line] = []
    labels: list[Line] = []
    notes: list[str] = []
    for raw in assembly.splitlines():
        code, *comment = _COMMENT.split(raw, maxsplit=1)
        line = Line(" ".join(code.split()).removeprefix("{vex} "))
        notes += comment
        if is_label(line):
            labels.append(line)
        elif line and not line.startswith((".", "#")):
            line.notes = " ".join(notes)
            lines += [*labels, line]
            labels = []
            notes = []
    used = {line.split()[-1] for line in lines if not is_label(line)}
    return [x for x in lines if not is_label(x) or x[:-1] in used or not x.startswith((".", "L"))]


def is_label(line: str) -> bool:
    return line.endswith(":")


def is_jump(line: str) -> bool:
    return bool(_JUMP.fullmatch(line.split()[0]))


def mnemonics(lines: Iterable[str]) -> list[str]:
    return [line.split()[0] for line in lines if not is_label(line)]


def find_loops(lines: list[Line]) -> list[Loop]:
    """Every loop. Position alone cannot tell, because a compiler moves blocks about."""
    blocks = _basic_blocks(lines)
    successors = _successors(blocks)
    predecessors: dict[int, list[int]] = {block: [] for block in successors}
    for block, targets in successors.items():
        for target in targets:
            predecessors[target].append(block)
    entries = [block for block in successors if block == 0 or not predecessors[block]]

    bodies = []
    for header in (block for block in successors if len(predecessors[block]) > 1):
        # A jump closes a loop if the only way to reach the jump is through its own target.
        outside = _reach(entries, successors, header)
        if closing := [block for block in predecessors[header] if block not in outside]:
            bodies.append(_reach(closing, predecessors, header) | {header})

    def lines_of(body: set[int]) -> list[Line]:
        return [line for block in sorted(body) for line in blocks[block]]

    loops = []
    for body in bodies:
        nested = [other for other in bodies if other < body]
        depth = sum(other >= body for other in bodies)
        loops.append(Loop(lines_of(body), lines_of(body.difference(*nested)), depth, not nested))
    return loops


def _basic_blocks(lines: list[Line]) -> list[list[Line]]:
    """Cut before each label and after each jump."""
    blocks: list[list[Line]] = [[]]
    for line in lines:
        if is_label(line):
            blocks.append([])
        blocks[-1].append(line)
        if is_jump(line) or _NO_RETURN.fullmatch(line):
            blocks.append([])
    return [block for block in blocks if block]


def _successors(blocks: list[list[Line]]) -> dict[int, list[int]]:
    starts = {block[0][:-1]: number for number, block in enumerate(blocks) if is_label(block[0])}
    successors: dict[int, list[int]] = {}
    for number, block in enumerate(blocks):
        words = block[-1].split()
        jumps = is_jump(block[-1]) and words[-1] in starts
        successors[number] = [starts[words[-1]]] if jumps else []
        if number + 1 < len(blocks) and not _NO_RETURN.fullmatch(block[-1]):
            successors[number].append(number + 1)
    return successors


def _reach(starts: list[int], edges: Mapping[int, list[int]], avoided: int) -> set[int]:
    reached = set()
    pending = list(starts)
    while pending:
        if (block := pending.pop()) != avoided and block not in reached:
            reached.add(block)
            pending += edges[block]
    return reached
