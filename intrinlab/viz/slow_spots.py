"""What costs time in a loop. The assembly shows where it is, and the IR what caused it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import intrinlab as il
from intrinlab import arith, tir
from intrinlab.viz.assembly_loops import is_jump, is_label
from intrinlab.viz.hot_loop import CountedLoop, is_arithmetic, is_vector_work
from intrinlab.viz.turn_counts import Region, expressions_in

_GATHER = re.compile(r"\w*(gather|scatter)|v[ls][uo]xei|v[ls]se\d")
_ONE_LANE = re.compile(
    r"v?(pinsr|pextr|insertps|extractps|mov[hl]p[sd] .*\()"
    r"|(ld1|st1|[su]?mov|ins|v(ld1|st1|mov)\.\w+) .*\[\d+\]"
)
_SPILL = re.compile(r"\b(Spill|Reload)\b")
_DIVISION_OR_CALL = re.compile(r"(i?div[bwlq]?|[su]div|callq?|blx?) (?!.*(\.poll|mem(cpy|set)))")
_ONE_FLOAT = re.compile(
    r"(?!v?p|v?mov|vbroad)\w+s[sd] |f(?!mov)\w+ [hsd]\d|f(?!mv)\w+\.[hsd] |"
    r"v(?!mov)\w+\.f\d+ s\d"
)
_COMPARISON = re.compile(r"cmp|test|tst|cmn|subs|kortest|v?ptest")
_VECTOR_REGISTER = re.compile(r"(?:%[xyz]mm|\b[vqdsh]|\bf(?=[ast]))([ast]?\d+)\b")
# These take about four cycles, where an integer sum or a move takes one or none.
_TAKES_LONG = re.compile(
    r"v?(add|sub|mul|div|min|max)[ps][sdh] |vfn?m|v?pmul|v?pdp|vdp"
    r"|f(add|sub|n?mul|div|min|max|n?m[las])|[su]+(dot|mmla|mlal)|ml[as] |v(add|sub|mul|ml[as])\.f"
    r"|vf(add|sub|mul|div)\."
)
_ADDS_TO_RESULT = re.compile(r"vfn?m|vp?dp|fml[as]|[su]+(dot|mmla|mlal)|v?ml[as]")
_LATENCY, _UNITS, _ISSUE_WIDTH = 4, 2, 4  # of most processors, roughly
_MOST_NAMED = 2


class Finding(NamedTuple):
    """`places` are those of the instructions to blame, among the loop's own lines."""

    kind: str
    cause: str
    advice: str
    places: list[int]


def findings(hot: CountedLoop, region: Region, target: il.Target) -> list[Finding]:
    """What is wrong with a loop, the costliest kinds first."""
    lines = ["" if is_label(line) else line for line in hot.loop.own_lines]
    spills = [x for x, line in enumerate(hot.loop.own_lines) if _SPILL.search(line.notes)]
    chains = _chains(lines, target) if hot.loop.depth and not spills else ()
    is_scalar = all(x.dtype.lanes == 1 for x in region.nodes(tir.Expr))
    return [
        *_lane_by_lane(lines, region),
        *_slow_instructions(lines),
        *_spills(spills, len(hot.code), target),
        *chains,
        *_bounds_checks(hot, region),
        *(_strides(region) if is_scalar else ()),
        *(_scalar_arithmetic(lines, region, target) if is_scalar else ()),
    ]


def _matching(pattern: re.Pattern[str], lines: list[str]) -> list[int]:
    return [place for place, line in enumerate(lines) if pattern.match(line)]


def _named(accesses: Iterable[tir.Load | tir.Store]) -> str:
    names = list(dict.fromkeys(access.buffer.name for access in accesses))
    return " and ".join(names) if len(names) <= _MOST_NAMED else f"{names[0]} and others"


def _is_scattered(access: tir.Load | tir.Store) -> bool:
    if all(index.dtype.lanes == 1 for index in access.indices):
        return False
    *rows, last = access.indices
    is_run = isinstance(last, tir.Ramp) and arith.can_prove(last.stride == 1)
    return not is_run or any(row.dtype.lanes > 1 for row in rows)


def _lane_by_lane(lines: list[str], region: Region) -> Iterator[Finding]:
    gathers, moves = _matching(_GATHER, lines), _matching(_ONE_LANE, lines)
    accesses = region.nodes(tir.Load | tir.Store)
    scattered = list(filter(_is_scattered, accesses))
    masked = [x for x in accesses if x.predicate is not None]
    if not (gathers or moves) or not (scattered or masked):
        return
    kind = "gather" if gathers else "lane by lane"
    if not scattered:
        cause = f"This target cannot mask an access to {_named(masked)}, so each lane is a branch."
        advice = 'Pad the array so that no test is needed, or split with tail="peel".'
        yield Finding(kind, cause, advice, gathers + moves)
        return
    parts = [part for x in scattered for index in x.indices for part in expressions_in(index)]
    wide = [part for part in parts if part.dtype.lanes > 1]
    if any(isinstance(part, tir.Load) for part in wide):
        advice = "The index is data. Compute the value, or keep a small table in a vector."
    elif any(isinstance(x, tir.Min | tir.Max | tir.Select | tir.FloorMod) for x in wide):
        advice = "The index wraps or is clamped. Pad the array, or give its edge a loop of its own."
    else:
        advice = "Vectorize the loop that runs along the last axis, or repack the array so it does."
    cause = f"The lanes of {_named(scattered)} are not adjacent in memory, so each is moved alone."
    yield Finding(kind, cause, advice, gathers + moves)


def _slow_instructions(lines: list[str]) -> Iterator[Finding]:
    if places := _matching(_DIVISION_OR_CALL, lines):
        cause = "An integer division or a call takes ten cycles or more, and does one element."
        advice = "Divide by a constant. Vectorize a maths function, to get its form without a call."
        yield Finding("division or call", cause, advice, places)


def _spills(places: list[int], length: int, target: il.Target) -> Iterator[Finding]:
    if len(places) > length / 16:  # a few reloads hide behind the arithmetic
        cause = f"The registers ran out, so {len(places)} of the instructions use the stack."
        advice = (
            f"Make the tile smaller, or unroll less. Totals and operands together must fit in "
            f"{target.vector_registers} vectors of {target.vector_bits} bits."
        )
        yield Finding("spill", cause, advice, places)


def _registers(line: str, target: il.Target) -> tuple[str | None, list[str]]:
    """The vector register that an instruction writes, and those that it reads."""
    mnemonic, _, rest = line.partition(" ")
    operands = re.split(r",\s*(?![^(\[]*[)\]])", rest)
    if target.arch == "x86":
        operands.reverse()
    result, *others = (_VECTOR_REGISTER.findall(operand) for operand in operands)
    read = [register for operand in others for register in operand]
    if not result or re.match(r"v?st", mnemonic):
        return None, []
    if mnemonic.startswith(("ld", "vld")) or ("xor" in mnemonic and len({*read, *result}) == 1):
        return result[0], []
    has_two_operands = target.arch == "x86" and not mnemonic.startswith(("v", "mov"))
    return result[0], read + result if has_two_operands or _ADDS_TO_RESULT.match(line) else read


def _chains(lines: list[str], target: il.Target) -> Iterator[Finding]:
    """Follow each register through a turn, and see which slow steps lead back to itself."""
    paths: dict[str, dict[str, list[int]]] = {}  # by register, and then by where its value began
    for place, line in enumerate(lines):
        written, read = _registers(line, target)
        step = [place] if _TAKES_LONG.match(line) else []
        reaching = [item for x in read for item in paths.get(x, {x: []}).items()]
        if written is not None:
            longest_last = sorted(reaching, key=lambda item: len(item[1]))
            paths[written] = {origin: path + step for origin, path in longest_last}
    chains = [path[register] for register, path in paths.items() if path.get(register)]
    waiting = _LATENCY * max(map(len, chains), default=0)
    working = max(len(_matching(_TAKES_LONG, lines)) / _UNITS, sum(map(bool, lines)) / _ISSUE_WIDTH)
    if waiting > 1.25 * working:
        totals = "one running total" if len(chains) == 1 else f"{len(chains)} running totals"
        cause = f"With only {totals}, each turn waits for the last."
        advice = (
            f"Keep about {_LATENCY * _UNITS} vectors of totals: compute several outputs at once, "
            "or split the reduction and rfactor it."
        )
        yield Finding("chain", cause, advice, [place for path in chains for place in path])


def _bounds_checks(hot: CountedLoop, region: Region) -> Iterator[Finding]:
    lines = hot.loop.own_lines
    labels = {line[:-1] for line in hot.loop.lines if is_label(line)}
    exits = [x for x, line in enumerate(lines) if is_jump(line) and line.split()[-1] not in labels]
    checks = region.nodes(tir.Require)
    if checks and exits:
        tests = [place - 1 for place in exits if _COMPARISON.match(lines[place - 1])]
        cause = f'Each turn has a test, which would stop it with "{checks[0].message}".'
        advice = (
            "Bring the index into range with min and max, or with & or %, so that no test is "
            "needed. checked=False drops the tests, and the safety."
        )
        yield Finding("bounds check", cause, advice, tests + exits)


def _strides(region: Region) -> Iterator[Finding]:
    if not isinstance(region.loop, tir.For):
        return
    var = region.loop.loop_var
    down = [
        access
        for access in region.nodes(tir.Load | tir.Store)
        if any(var in row.variables for row in access.indices[:-1])
        and var not in access.indices[-1].variables
        and not arith.can_prove(access.buffer.shape[-1] * access.buffer.dtype.total_bits < 512)
    ]
    if down:
        cause = f"The loop walks down a column of {_named(down)}: a cache line for each element."
        advice = "Reorder the loops, so that the innermost runs along the last axis."
        yield Finding("stride", cause, advice, [])


def _scalar_arithmetic(lines: list[str], region: Region, target: il.Target) -> Iterator[Finding]:
    work = [place for place, line in enumerate(lines) if line and is_arithmetic(line)]
    floats = _matching(_ONE_FLOAT, lines)
    stores = region.nodes(tir.Store)
    if region.loop is None or not stores:
        return
    if not any(is_vector_work(lines[place]) for place in work):  # LLVM may have been asked to
        dtype = stores[0].value.dtype
        lanes = target.vector_bits // dtype.bits
        cause = f"It works on one {dtype} at a time, and a vector holds {lanes}."
        advice = "Vectorize a loop that runs along the last axis."
        if isinstance(region.loop, tir.For) and all(
            region.loop.loop_var not in index.variables for x in stores for index in x.indices
        ):
            advice += " To vectorize a reduction itself, split it and rfactor the inner part."
        yield Finding("scalar", cause, advice, floats)
