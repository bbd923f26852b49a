"""Refuses a warp instruction that only some of a warp's threads may reach. It changes nothing.

for t in thread('threadIdx.x', 64):
    if t < 40:                       ->  CompileError: the threads of a warp may not all reach ...
        B[t] = ballot(A[t] > 0)
"""

from __future__ import annotations

import math

from intrinlab import tir
from intrinlab.passes.check_launches import refusal
from intrinlab.passes.uniformity import Uniformity
from intrinlab.tir.launch import WARP, Launch, has_warp_call, is_warp_call
from intrinlab.tir.rewrite import find, rewrite, walk
from intrinlab.tir.stmt import NOTHING


def check_warps(function: tir.Function, interpreting: bool) -> tir.Function:
    outside = rewrite(function.body, before=lambda x: NOTHING if isinstance(x, Launch) else None)
    for call in filter(is_warp_call, walk(outside)):
        raise refusal("a warp instruction must be inside a loop that is bound to threads", call)
    # The interpreter sees for itself, and says which threads parted.
    for launch in [] if interpreting else filter(has_warp_call, find(function.body, Launch)):
        count = math.prod((loop.extent for loop in launch.threads), start=tir.const(1, "int64"))
        if not isinstance(count, tir.IntImm) or count.value % WARP:
            raise refusal(
                f"a block has {count} threads, and a warp instruction needs whole warps: make "
                f"that a constant multiple of {WARP}",
                launch,
            )
        for stmt in filter(has_warp_call, Uniformity(launch, in_warps=True).parting):
            raise refusal(
                "the threads of a warp may not all reach the warp instruction in this. Let all of "
                "them make the call, and guard only the loads and stores:",
                stmt,
            )
    return function
