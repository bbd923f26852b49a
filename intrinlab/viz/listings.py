"""Highlighted code, and what a pass or a schedule changed in it."""

from __future__ import annotations

import difflib
from html import escape
from typing import Any

import intrinlab as il
from intrinlab import tir
from intrinlab.errors import check_choice, check_type
from intrinlab.support.extras import require
from intrinlab.support.views import View, join, note
from intrinlab.viz.display import GREEN, RED, code_block, tinted

# Mid tones, which stand out from both white and black.
_TOKEN_COLOURS = {
    "Keyword": "#a45fe0", "Name.Builtin": "#2b86d9", "Name.Function": "#2b86d9",
    "Literal.Number": "#c96f14", "Literal.String": "#2f9649", "Comment": "#858585",
}  # fmt: skip
_TINTS = {"+": GREEN, "-": RED}

_Program = il.Lowered | il.Kernel | tir.Function


def source(thing: il.Lowered | il.Kernel | tir.Function | tir.Stmt | tir.Expr) -> View:
    """A view of highlighted code: the loop IR of `thing` or, for a kernel, its LLVM IR or C.

    >>> viz.source(te.var("n") + 1)
    n + 1
    """
    kinds = il.Lowered | il.Kernel | tir.Function | tir.Stmt | tir.Expr
    check_type("thing", thing, kinds, "what il.lower or il.build returns, or a piece of IR")
    text = thing.get_source() if isinstance(thing, il.Kernel) else repr(thing)
    language = thing.target.kind if isinstance(thing, il.Kernel) else "python"
    try:
        lexer = require("pygments.lexers").get_lexer_by_name(language.replace("opencl", "c"))
    except il.Error as missing:  # IR shows itself through here, also with only the core installed
        return View(text, code_block(escape(text)) + note(f"For colours, {missing}.").html)
    to_token = require("pygments.token").string_to_tokentype
    styles = {to_token(name): colour for name, colour in _TOKEN_COLOURS.items()}
    style = type("MidTones", (require("pygments.style").Style,), {"styles": styles})
    formatter = require("pygments.formatters").HtmlFormatter(
        style=style, noclasses=True, nowrap=True
    )
    return View(text, code_block(require("pygments").highlight(text, lexer, formatter).rstrip()))


def lowered_of(name: str, thing: Any) -> il.Lowered:
    check_type(name, thing, il.Lowered | il.Kernel, "what il.lower or il.build returns")
    return thing.lowered if isinstance(thing, il.Kernel) else thing


def diff(lowered: _Program, step: str | _Program | None = None) -> View:
    """A view of what each pass changed in `lowered`, or of what the pass named `step` did.

    Each change names the function that made it. `diff(before, after)` compares the final IR of
    two programs instead, or two steps such as `lowered["loops"]`.

    >>> x = te.placeholder((64,), name="x")
    >>> y = te.compute(x.shape, lambda i: tir.sqrt(x[i]), "y")
    >>> s = te.create_schedule(y.op)
    >>> s[y].vectorize(y.op.axis[0])
    >>> viz.diff(il.lower(s, [x, y]), "vectorize")
    == vectorize == by intrinlab.passes.vectorize.vectorize
    ...
    + ...sqrt(x[ramp(0, 1, 64)])
    """
    check_type("step", step, str | _Program | None, "a pass's name, or a program")
    if isinstance(step, _Program):
        return _changes("before → after", _text("lowered", lowered), _text("step", step))

    before = lowered_of("lowered", lowered)
    if step is not None:
        check_choice("step", step, [each.name for each in before.steps])
    views, idle = [], []
    old = ""  # the first step makes the loops, so all of it is new
    for each in before.steps:
        new = repr(each.function)
        if step is None and old == new:
            idle.append(each.name)
        elif step in (None, each.name):
            views.append(_changes(each.name, old, new, _maker(each.run)))
        old = new
    if idle:
        views.append(note(f"Changed nothing: {', '.join(idle)}"))
    return join(views)


def _text(name: str, program: _Program) -> str:
    return repr(program if isinstance(program, tir.Function) else lowered_of(name, program))


def _maker(run: Any) -> str:
    function = run if hasattr(run, "__name__") else type(run)
    return f"by {function.__module__}.{function.__name__}".replace("__main__.", "")


def _changes(title: str, old: str, new: str, maker: str = "") -> View:
    if old == new:
        return note(f"{title}: no change")
    hunks = list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))
    # The first three lines are headers; a later "@@" stands for lines left out.
    lines = ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in hunks[3:]]
    markup = []
    for line in lines:
        shown = escape(line, quote=False)
        markup.append(tinted(shown, _TINTS[line[0]]) if line[0] in _TINTS else shown)
    heading = View(
        f"== {title} == {maker}".rstrip(), f"<div><b>{escape(title)}</b> {escape(maker)}</div>"
    )
    return join([heading, View("\n".join(lines), code_block("\n".join(markup)))], "\n")
