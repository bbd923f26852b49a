"""Makes the kernel memory-safe: an access that is not proved in bounds is checked as it runs.

B[i] = A[I[i]]  ->  B[i] = require((I[i] >= 0) & (I[i] < n), A[I[i]])
"""

from __future__ import annotations

from typing import Any

from intrinlab import tir
from intrinlab.arith.accesses import guard_accesses
from intrinlab.arith.scopes import function_scope, rewrite_in_scope
from intrinlab.arith.simplifier import Simplifier
from intrinlab.passes.lower_intrinsics import IntrinsicLowering, Tables
from intrinlab.tir.buffer import Access
from intrinlab.tir.rewrite import find
from intrinlab.tir.stmt import sequence


def check_bounds(function: tir.Function, tables: Tables) -> tir.Function:
    scope = function_scope(function)
    body = rewrite_in_scope(function.body, scope, _check_allocation)
    body = guard_accesses(body, scope, lambda access, axis: True)
    if body is function.body:
        return function
    return function.with_body(IntrinsicLowering(tables, False).lower(body))  # the checks have some


def _check_allocation(node: Any, scope: Simplifier) -> tir.Stmt | None:
    """A flat index is held against the product of the sizes, which two negative ones would pass."""
    if not isinstance(node, tir.Allocate):
        return None
    doubtful = [size >= 0 for size in node.buffer.shape if not scope.can_prove(size >= 0)]
    if len(doubtful) < 2 or not any(x.flat and x.buffer is node.buffer for x in find(node, Access)):
        return None
    message = f"a size of {node.buffer.name} is negative"
    return sequence([tir.Assert(tir.all(*doubtful), message), node])
