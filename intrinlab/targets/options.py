"""Reads a target that is spelled out as "llvm -mtriple=... -mcpu=... -mattr=..."."""

from __future__ import annotations

import difflib
from collections.abc import Collection

from intrinlab.errors import ArgumentValueError
from intrinlab.targets import child
from intrinlab.targets.architectures import ARCHITECTURES, architecture_of, same_system, triple_for
from intrinlab.targets.machine import Machine, host


def parse_options(name: str) -> Machine:
    options = {}
    for word in name.split()[1:]:
        key, _, value = word.partition("=")
        if key not in ("-mtriple", "-mcpu", "-mattr") or not value:
            raise ArgumentValueError(
                f"target {name!r} has the option {word!r}: expected -mtriple=, -mcpu= or -mattr="
            )
        options[key] = value
    cpu = options.get("-mcpu")
    features = options.get("-mattr", "")
    triples = [host().triple, *map(triple_for, ARCHITECTURES)] if cpu else [host().triple]
    if "-mtriple" in options:
        triples = [options["-mtriple"]]
        if not child.catalogue(triples[0]).cpus:
            raise ArgumentValueError(
                f"target {name!r}: LLVM cannot compile for the triple {triples[0]!r}; "
                f"expected one like {', '.join(x.triple for x in ARCHITECTURES.values())}"
            )
        if same_system(triples[0], host().triple):
            triples = [host().triple]
    triple = next((t for t in triples if cpu is None or cpu in child.catalogue(t).cpus), None)
    if triple is None:
        known = {known for t in triples for known in child.catalogue(t).cpus}
        raise ArgumentValueError(f"target {name!r}: {unknown_name('-mcpu', str(cpu), known)}")
    for item in filter(None, features.split(",")):
        known_features = child.catalogue(triple).features
        if item[0] not in "+-":
            raise ArgumentValueError(f"target {name!r}: write +{item} or -{item} in -mattr")
        if item[1:] not in known_features:
            problem = unknown_name("-mattr feature", item[1:], known_features)
            raise ArgumentValueError(f"target {name!r}: {problem}")
    machine = Machine(triple, cpu or architecture_of(triple).baseline_cpu, features)
    source = "define void @f() { ret void }"
    outcome = child.ask("compile_source", source=source, target=machine, run=None)
    if not outcome.survived or outcome.answer:
        reason = (outcome.answer or outcome.stderr).strip().partition("\n")[0]
        raise ArgumentValueError(f"target {name!r}: LLVM cannot compile for it: {reason}")
    return machine


def known_architecture(name: str | None) -> str:
    """Our name for an architecture that LLVM can compile for, as in the first word of a triple."""
    if name in ARCHITECTURES:
        return str(name)
    if name and name.isidentifier() and child.catalogue(triple_for(name)).cpus:
        return architecture_of(triple_for(name)).name
    raise ArgumentValueError(
        f"arch must be one of {', '.join(map(repr, ARCHITECTURES))}, or another that this LLVM can "
        f"compile for, such as 'riscv32', not {name!r}"
    )


def unknown_name(what: str, name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known, n=4, cutoff=0.4) or sorted(known)[:4]
    return f"LLVM knows no {what} {name!r}; expected one such as {', '.join(close)}"
