"""Runs a user's pass, a function from a statement to a statement, and checks what it returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError
from intrinlab.passes.simplify import simplify_written
from intrinlab.tir.expr import IndependentVar
from intrinlab.tir.function import verify
from intrinlab.tir.rewrite import rebuild, replace_variables, rewrite


class UserPass:
    def __init__(self, given: Callable[[tir.Stmt], tir.Stmt]) -> None:
        self.given = given
        self.name = getattr(given, "__name__", type(given).__name__)

    def __call__(self, function: tir.Function) -> tir.Function:
        body = self.given(function.body)
        if not isinstance(body, tir.Stmt):
            raise ArgumentTypeError(
                f"the pass {self.name} must return a statement, not {type(body).__name__}"
            )
        if body is function.body:
            return function
        result = function.with_body(rewrite(body, _distrust))
        verify(result)
        return simplify_written(result)


def _distrust(loop: Any) -> tir.Stmt | None:
    """The pass may have made the turns of any loop depend on each other."""
    if not isinstance(loop, tir.For) or not isinstance(loop.loop_var, IndependentVar):
        return None
    if loop.thread:  # threads are their author's to order
        return None
    var = tir.Var(loop.loop_var.name)
    return rebuild(loop, loop_var=var, body=replace_variables(loop.body, {loop.loop_var: var}))
