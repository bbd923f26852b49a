"""Finds the loops in assembly, by following its jumps."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_JUMP = re.compile(r"j\w+|b(\.?(eq|ne|[lg][te]|lo|ls|hi|hs|mi|pl|c[cs]|v[cs]))?(\.w)?|[ct]bn?z")
_NO_RETURN = re.compile(r"(jmpq?|b|b\.w|br|bx|ret[ql]?|ud2)(\s.*)?|pop\s.*pc}")


@dataclass(frozen=True)
class Loop:
    lines: list[str]
    own_lines: list[str]  # those outside any nested loop
    depth: int
    is_innermost: bool


def clean(assembly: str) -> list[str]:
    """The instructions, and the labels that lead to one. Directives, data and comments go."""
    lines: list[str] = []
    labels: list[str] = []
    for raw in assembly.splitlines():
        line = " ".join(re.split(r"(?:^|\s)(?:#+\s|//|@\s|;)", raw)[0].split())
        if line.endswith(":"):
            labels.append(line)
        elif line and not line.startswith((".", "#")):
            lines += [*labels, line.removeprefix("{vex} ")]
            labels = []
    used = {line.split()[-1] for line in lines if not is_label(line)}
    return [x for x in lines if not is_label(x) or x[:-1] in used or not x.startswith((".", "L"))]


def is_label(line: str) -> bool:
    return line.endswith(":")


def mnemonics(lines: Iterable[str]) -> list[str]:
    return [line.split()[0] for line in lines if not is_label(line)]


def find_loops(lines: list[str]) -> list[Loop]:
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

    def lines_of(body: set[int]) -> list[str]:
        return [line for block in sorted(body) for line in blocks[block]]

    loops = []
    for body in bodies:
        nested = [other for other in bodies if other < body]
        depth = sum(other >= body for other in bodies)
        loops.append(Loop(lines_of(body), lines_of(body.difference(*nested)), depth, not nested))
    return loops


def _basic_blocks(lines: list[str]) -> list[list[str]]:
    """Cut before each label and after each jump."""
    blocks: list[list[str]] = [[]]
    for line in lines:
        if is_label(line):
            blocks.append([])
        blocks[-1].append(line)
        if _JUMP.fullmatch(line.split()[0]) or _NO_RETURN.fullmatch(line):
            blocks.append([])
    return [block for block in blocks if block]


def _successors(blocks: list[list[str]]) -> dict[int, list[int]]:
    starts = {block[0][:-1]: number for number, block in enumerate(blocks) if is_label(block[0])}
    successors: dict[int, list[int]] = {}
    for number, block in enumerate(blocks):
        words = block[-1].split()
        jumps = _JUMP.fullmatch(words[0]) and words[-1] in starts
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
