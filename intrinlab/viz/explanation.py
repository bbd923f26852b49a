"""`explain`: what a kernel's hot loop spends its time on, and how far that is from the limit."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

import intrinlab as il
from intrinlab import tir
from intrinlab.errors import check_type
from intrinlab.support.views import View, join, note
from intrinlab.viz import roofline
from intrinlab.viz.display import AMBER, GREEN, as_view, code_block
from intrinlab.viz.hot_loop import CountedLoop, counted_loops, listing
from intrinlab.viz.port_pressure import Estimate, estimate
from intrinlab.viz.slow_spots import Finding, findings
from intrinlab.viz.turn_counts import Region, regions

_WIDTH, _BAR_WIDTH = 100, 24
_MOST_PORTS = 6


@dataclass(frozen=True, repr=False)
class Explanation(View):
    """`findings` are by kind. There is no `roofline` or `estimate` where the text says why not."""

    findings: dict[str, Finding]
    roofline: roofline.Roofline | None
    estimate: Estimate | None
    assembly: str


def explain(kernel: il.Kernel, *args: Any, measure: bool = True) -> Explanation:
    """Mark what costs time in `kernel`'s hot loop, say what to change, and place it on a roofline.

    It is timed on copies of `args`, or on made-up arrays, unless `measure` is false. If llvm-mca is
    installed, that estimates the cycles of a turn, for any processor. The view has `.findings` by
    kind, `.roofline`, `.estimate`, and the whole `.assembly` as text.

    >>> x = te.placeholder((4096,), name="x")
    >>> k = te.reduce_axis((0, 4096), "k")
    >>> total = te.compute((1,), lambda _: te.sum(x[k], k), "total")
    >>> kernel = il.build(te.create_schedule(total.op), [x, total])
    >>> list(viz.explain(kernel, measure=False).findings)
    ['chain', 'scalar']
    """
    check_type("kernel", kernel, il.Kernel, "what il.build returns")
    check_type("measure", measure, bool, "True or False")
    target = kernel.target
    if target.kind != "llvm" or target.arch == "wasm32":  # another compiler has the last word
        raise il.ArgumentValueError(
            f"kernel is for {target}, and explain reads only what LLVM compiles for a CPU: "
            'build it for a target such as "native"'
        )
    function = kernel.lowered.function
    held = _copies(kernel, args) if args else None
    if held is None and measure and kernel.engine == "native":
        held = roofline.made_up_arguments(kernel)
    sizes = _sizes(function, held) if held else {}
    counted = regions(function, sizes)
    hot = _hottest(counted_loops(kernel, sizes))
    region = hot.region or max(counted, key=lambda region: region.turns)
    found = findings(hot, region, target)
    tags = {place: finding.kind for finding in reversed(found) for place in finding.places}

    length = f"{len(hot.code):,} instructions{' a turn' if hot.loop.depth else ''}"
    title = f"{kernel.name}, for {target} ({target.cpu}), spends most in {region.name}: {length}."
    views = [_paragraph(title), *map(_advice, found)]
    if not found:
        views.append(_box("Nothing stands out", "in this loop.", GREEN))
    views.append(listing(hot.loop.own_lines, tags))
    cycles = estimate(hot.loop.own_lines, target)
    views.append(_paragraph(cycles) if isinstance(cycles, str) else _pressure(cycles, target))
    placed = _place(kernel, held, counted) if measure else None
    if isinstance(placed, str):
        views.append(_paragraph(f"Not timed: {placed}."))
    elif placed is not None:
        at = "".join(f", {var.name} = {size}" for var, size in sizes.items())
        source = "" if args else f" It ran on made-up arrays{at}."
        views += [_paragraph(placed.describe() + source), View("", as_view(placed.plot()).html)]
    view = join(views, "\n")
    return Explanation(
        view.text.rstrip(),
        view.html,
        {finding.kind: finding for finding in found},
        placed if isinstance(placed, roofline.Roofline) else None,
        cycles if isinstance(cycles, Estimate) else None,
        kernel.get_source("asm"),
    )


def _hottest(loops: Sequence[CountedLoop]) -> CountedLoop:
    """The loop that runs the most instructions, or the whole if there is no loop."""
    *real, whole = loops
    return max(real, key=lambda loop: loop.turns * len(loop.code), default=whole)


def _copies(kernel: il.Kernel, args: Sequence[Any]) -> list[Any]:
    params = kernel.lowered.function.params
    if len(args) != len(params):
        raise il.ArgumentTypeError(
            f"args must be none, or the {len(params)} of {kernel.signature}, not {len(args)}"
        )
    held = list(args)
    for place, param in enumerate(params):
        if isinstance(param, tir.Buffer):
            array = il.as_array(param.name, args[place], param.dtype.numpy)
            # An array keeps its alignment, which can matter to the speed.
            memory = il.aligned_empty(array.nbytes + 64, "uint8")[array.ctypes.data % 64 :]
            held[place] = memory[: array.nbytes].view(array.dtype).reshape(array.shape)
            held[place][...] = array
    return held


def _sizes(function: tir.Function, args: Sequence[Any]) -> dict[tir.Var, int]:
    sizes: dict[tir.Var, int] = {}
    for param, arg in zip(function.params, args, strict=True):
        if isinstance(param, tir.Buffer):
            lengths = zip(param.shape, arg.shape, strict=False)
            sizes |= {size: length for size, length in lengths if isinstance(size, tir.Var)}
        elif param.dtype == "int64" and isinstance(arg, int | np.integer):
            sizes[param] = int(arg)
    return sizes


def _place(
    kernel: il.Kernel, args: Sequence[Any] | None, counted: Sequence[Region]
) -> roofline.Roofline | str:
    """Return the kernel's roofline, or the reason why it has none."""
    if kernel.engine != "native":
        return f"the engine is {kernel.engine}, whose speed says nothing of {kernel.target}"
    if any(region.is_guessed for region in counted):
        return "data decides how long a loop runs, so its work cannot be counted"
    if args is None:
        return "it is unchecked or large, so it is run only on arguments that you pass"
    try:
        kernel(*args)
    except il.KernelError as error:
        return f"it stops on these arguments ({error}). Pass others after the kernel"
    operations = roofline.count_operations(counted)
    if not operations or not any(np.size(arg) for arg in args if isinstance(arg, np.ndarray)):
        return "it does no arithmetic on arrays, so it has no place on a roofline"
    return roofline.measure(kernel, args, operations)


def _paragraph(text: str) -> View:
    return View(textwrap.fill(text, _WIDTH), note(text).html)


def _box(heading: str, text: str, colour: str) -> View:
    style = f"margin:4px 0;padding:4px 8px;background:{colour}"
    # The class stops Jupyter from reading a name with dollar signs as mathematics.
    opening = f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">'
    plain = textwrap.fill(f"* {heading} {text}", _WIDTH, subsequent_indent="  ")
    return View(plain, f"{opening}<b>{escape(heading)}</b> {escape(text)}</div>")


def _advice(finding: Finding) -> View:
    return _box(f"{finding.kind.capitalize()}.", f"{finding.cause} {finding.advice}", AMBER)


def _pressure(cycles: Estimate, target: il.Target) -> View:
    caption = (
        f"An estimate by llvm-mca for {target.cpu}, with all data in the nearest cache: "
        f"{cycles.cycles:.1f} cycles a turn. The busiest ports work for this many of them:"
    )
    busiest = sorted(cycles.ports.items(), key=lambda item: -item[1])[:_MOST_PORTS]
    width = max((len(name) for name, _ in busiest), default=0)
    rows = []
    for name, busy in busiest:
        filled = min(_BAR_WIDTH, round(_BAR_WIDTH * busy / cycles.cycles))
        rows.append(f"  {name:<{width}} {busy:6.1f}  {('█' * filled).ljust(_BAR_WIDTH, '·')}")
    bars = "\n".join(rows)
    return join([_paragraph(caption), View(bars, code_block(escape(bars)))], "\n")
