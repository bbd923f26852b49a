"""Checks on entry, before anything is written, the accesses that depend only on sizes.

    for i in range(n):    ->  assert n < m, "index `i + 1` is out of bounds for A, of size m"
        B[i] = A[i + 1]       for i in range(n): ...

If the sizes are constants that break the rule, the program is refused.
"""

from __future__ import annotations

from intrinlab import tir
from intrinlab.arith.accesses import out_of_bounds_message, size_conditions
from intrinlab.arith.scopes import function_scope
from intrinlab.errors import CompileError
from intrinlab.tir.printer import excerpt
from intrinlab.tir.stmt import sequence


def check_sizes(function: tir.Function, accesses: tir.Stmt) -> tir.Function:
    """Put in front of `function` the checks that the loops in `accesses` need."""
    checks: dict[tir.Expr, str] = {}
    for access, axis, loops, holds in size_conditions(accesses, function):
        message = out_of_bounds_message(access, axis)
        if function_scope(function).decide(holds) is False:
            raise CompileError(f"{message}\n{excerpt(loops[0] if loops else access)}")
        checks.setdefault(holds, message)
    asserts = [tir.Assert(condition, message) for condition, message in checks.items()]
    return function.with_body(sequence([*asserts, function.body])) if asserts else function
