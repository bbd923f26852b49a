"""Tables of the lowering rules that fired, and of what this CPU has."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

import intrinlab as il
from intrinlab import isa, tir
from intrinlab.support.views import View, table
from intrinlab.viz.listings import lowered_of

ARCHITECTURE_NAMES: dict[str | None, str] = {"aarch64": "AArch64", "arm": "ARMv7", "cuda": "GPU"}


def rules(lowered: il.Lowered | il.Kernel) -> View:
    """A table of the intrinsic calls in `lowered`: the rule that fired, the losers, the result.

    >>> x = te.placeholder((64,), name="x")
    >>> y = te.compute(x.shape, lambda i: tir.sqrt(x[i]), "y")
    >>> s = te.create_schedule(y.op)
    >>> viz.rules(il.lower(s, [x, y]))
    Lowering rules for the target native
    call        dtype    declined  fired  ...
    sqrt(x[i])  float32  ...
    """
    lowered = lowered_of("lowered", lowered)
    rows = [
        {
            "call": _brief(choice.call),
            "dtype": str(choice.call.dtype),
            "declined": _names(choice.declined),
            "fired": _names([choice.fired]),
            "outranked": _names(choice.outranked),
            "result": _brief(choice.result),
        }
        for choice in lowered.rules
    ]
    opening = "Lowering rules" if rows else "No lowering rule fired"
    return table(f"{opening} for the target {lowered.target}", rows)


def _brief(value: tir.Expr) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _names(found: Iterable[il.Rule]) -> str:
    def describe(rule: il.Rule) -> str:
        rank = "built in" if rule.built_in else f"level {rule.level}"
        return f"{rule.name} ({rule.target}, {rank})"

    return "; ".join(map(describe, found)) or "-"


def machine() -> View:
    """A table of this CPU, the targets that it runs natively, and the instructions that it has.

    >>> "widest vector" in viz.machine()
    True
    """
    native = il.Target("native")
    here = [name for name in il.Target.NAMES if il.Target(name).runs_here]
    declared = [each for each in isa.instructions() if not each.ptx]
    present = {each.mnemonic for each in declared if native.supports(each)}
    facts = {
        "widest vector": f"{native.vector_bits} bits",
        "threads for parallel loops": str(il.get_num_threads()),
        "targets run natively": ", ".join(["native", "generic", *here]),
        "targets run portably": ", ".join(name for name in il.Target.NAMES if name not in here),
        "instructions it has": ", ".join(sorted(present)),
    }
    absent: dict[str, set[str]] = {}
    for each in declared:
        if each.mnemonic not in present:
            absent.setdefault(each.arch or native.arch, set()).add(each.mnemonic)
    for arch in sorted(absent, key=lambda arch: (arch != native.arch, arch)):
        name = ARCHITECTURE_NAMES.get(arch, arch)
        facts[f"{name} ones it emulates"] = ", ".join(sorted(absent[arch]))
    rows = [
        {"CPU": label if number == 0 else "", f"{native.cpu} ({native.arch})": line}
        for label, fact in facts.items()
        for number, line in enumerate(textwrap.wrap(fact or "none", 72, break_on_hyphens=False))
    ]
    return table("This machine", rows)
