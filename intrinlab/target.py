"""Targets: what a kernel is compiled for, and whether this machine can run it."""

from __future__ import annotations

import contextlib
import contextvars
import difflib
import functools
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from intrinlab.errors import ArgumentValueError, Error, check_type
from intrinlab.limits import MAX_THREADS
from intrinlab.llvm import child
from intrinlab.llvm.machine import Machine, features_present, host
from intrinlab.locks import cached_property

if TYPE_CHECKING:
    from intrinlab.isa import Instruction

_TRIPLES = {
    "x86": "x86_64-unknown-linux-gnu",
    "aarch64": "aarch64-unknown-linux-gnu",
    "arm": "armv7-unknown-linux-gnueabihf",
    "riscv64": "riscv64-unknown-linux-gnu",
}
_THREADS_PER_BLOCK = {"opencl": 256, "cuda": 1024}
_BASELINE_CPUS = {"x86": "x86-64"}
_ICELAKE = "+avx512vnni,+avx512vbmi,+avx512vbmi2,+avx512bitalg,+avx512vpopcntdq,+avx512ifma,+gfni"

# Name: architecture, CPU, added features, and the CPU to tune for. Each lists what its chip
# computes with and none of its system features, so that other makers' chips can run it too.
NAMED_TARGETS = {
    "x86-avx2": ("x86", "x86-64-v3", "+pclmul", "haswell"),
    "x86-avxvnni": ("x86", "x86-64-v3", "+aes,+pclmul,+gfni,+avxvnni", "alderlake"),
    "x86-avx512": ("x86", "x86-64-v4", "+aes,+pclmul", "skylake-avx512"),
    "x86-vnni": ("x86", "x86-64-v4", "+aes,+pclmul,+avx512vnni", "cascadelake"),
    "x86-icelake": ("x86", "x86-64-v4", f"+vaes,+vpclmulqdq,{_ICELAKE}", "icelake-server"),
    "arm64-neon": ("aarch64", "generic", "+neon", "cortex-a72"),
    "arm64-dot": ("aarch64", "generic", "+neon,+dotprod", "neoverse-n1"),
    "armv7-neon": ("arm", "generic", "+neon", "cortex-a15"),
}

_current: contextvars.ContextVar[Target] = contextvars.ContextVar("target")


@contextlib.contextmanager
def compiling_for(target: Target) -> Iterator[None]:
    token = _current.set(target)
    try:
        yield
    finally:
        _current.reset(token)


def architecture_of(triple: str) -> str:
    name = triple.split("-")[0]
    if name in ("arm64", "aarch64"):
        return "aarch64"
    return "x86" if name == "x86_64" else "arm" if name.startswith(("arm", "thumb")) else name


def triple_for(architecture: str) -> str:
    is_host = architecture == architecture_of(host().triple)
    return host().triple if is_host else _TRIPLES[architecture]


class Target:
    """A processor or a source language, made from a name such as "native" or "x86-avx2"."""

    name: str
    kind: str  # "llvm", "c", "opencl" or "cuda"
    arch: str  # "x86", "aarch64", "arm", ...
    _machine: Machine
    _tune: str
    _features: dict[str, bool]

    def __new__(cls, name: str | Target = "native") -> Target:
        if type(name) is not str:
            if isinstance(name, Target):
                return name
            check_type("target", name, str, "a name such as 'native', or an il.Target")
        return _parse(name)

    def __getnewargs__(self) -> tuple[str]:
        return (self.name,)

    @staticmethod
    def current() -> Target:
        """The target being compiled for. A lowering rule or a pass may ask."""
        if (target := _current.get(None)) is None:
            raise Error("Target.current() has an answer only while a kernel is being lowered")
        return target

    @property
    def cpu(self) -> str:
        """LLVM's name for the processor."""
        return self._tune

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys of the lowering rules that apply, most specific first."""
        return *[f"llvm.{self.arch}"] * (self.kind == "llvm"), self.kind, "default"

    @property
    def is_gpu(self) -> bool:
        """Whether its kernels are launched as blocks of threads."""
        return self.kind in _THREADS_PER_BLOCK

    @property
    def max_num_threads(self) -> int:
        """The most threads that one parallel loop can use, or on a GPU one block."""
        return MAX_THREADS if self.kind == "llvm" else _THREADS_PER_BLOCK.get(self.kind, 1)

    @property
    def vector_bits(self) -> int:
        """The width of the widest vector register."""
        if self.arch != "x86":
            return 128
        return 512 if self.has("avx512f") else 256 if self.has("avx") else 128

    def has(self, feature: str) -> bool:
        """Whether the processor has a feature, by LLVM's name for it, such as "avx512vnni"."""
        check_type("feature", feature, str, "a string")
        if self.is_gpu:
            return False
        if feature not in self._features:
            known = _is_known_feature(feature, self._machine.triple)
            self._features[feature] = known and bool(features_present(self._machine, [feature]))
        return self._features[feature]

    def supports(self, instruction: Instruction) -> bool:
        """Whether the processor has an instruction."""
        from intrinlab.isa import Instruction

        check_type("instruction", instruction, Instruction, "an instruction, as from isa.lookup")
        if self.kind != "llvm" or instruction.arch not in (None, self.arch):
            return False
        return any(all(map(self.has, features)) for features in instruction.needs)

    @cached_property
    def runs_here(self) -> bool:
        """Whether this CPU has every feature that the target has, or there is such a GPU."""
        if self.is_gpu:
            from intrinlab.runtime.devices import find_device

            return find_device(self.kind) is not None
        if self._machine == host() or self.name in ("generic", "c"):
            return True
        links_here = self._machine.triple == host().triple
        return links_here and not features_missing_here(self._required_features)

    @cached_property
    def _required_features(self) -> list[str]:
        """What code for a target of this machine's architecture may use."""
        if self.arch == "x86":  # here the host lists every feature, those it lacks included
            return sorted(features_present(self._machine, _listed_features(host())))
        if self._machine.cpu == "generic":
            return [name for name, on in _listed_features(self._machine).items() if on]
        return sorted(features_present(self._machine, child.catalogue(host().triple).features))

    @property
    def _can_be_emulated(self) -> bool:
        return self.kind == "llvm" and self.arch in ("aarch64", "arm")

    @property
    def _linux_machine(self) -> Machine:
        """The same processor under Linux, whose object files are all that the emulator reads."""
        return self._machine._replace(triple=_TRIPLES[self.arch])

    @property
    def _is_custom(self) -> bool:
        """Whether it was spelled out with LLVM's options, rather than named."""
        return self.name.startswith("llvm ")

    def __repr__(self) -> str:
        return f"Target({self.name!r})"

    def __str__(self) -> str:
        return self.name


def features_missing_here(features: Collection[str]) -> list[str]:
    return [feature for feature in features if not Target("native").has(feature)]


def _listed_features(machine: Machine) -> dict[str, bool]:
    return {item[1:]: item[0] == "+" for item in machine.features.split(",") if item}


def _is_known_feature(feature: str, triple: str) -> bool:
    """LLVM ignores a feature that it does not know, which would pass for having it."""
    arch = architecture_of(triple)
    named = {
        f[1:] for a, _, added, _ in NAMED_TARGETS.values() if a == arch for f in added.split(",")
    }
    if feature in named or (triple == host().triple and feature in _listed_features(host())):
        return True
    return feature in child.catalogue(triple).features


def _make(name: str, machine: Machine, tune: str = "", kind: str = "llvm") -> Target:
    target = object.__new__(Target)
    target.name, target.kind, target.arch = name, kind, architecture_of(machine.triple)
    target._machine, target._tune = machine, tune or machine.cpu
    target._features = _listed_features(machine) if machine == host() else {}
    return target


@functools.cache
def _parse(name: str) -> Target:
    if name != (tidy := " ".join(name.split())):
        return _parse(tidy)
    if name == "llvm":
        return _parse("native")
    if name == "native":
        return _make(name, host())
    if name in ("generic", "c"):
        cpu = _BASELINE_CPUS.get(architecture_of(host().triple), "generic")
        return _make(name, Machine(host().triple, cpu, ""), kind="c" if name == "c" else "llvm")
    if name in _THREADS_PER_BLOCK:
        return _make(name, Machine(name, name, ""), kind=name)
    if name in NAMED_TARGETS:
        arch, cpu, features, tune = NAMED_TARGETS[name]
        return _make(name, Machine(triple_for(arch), cpu, features), tune)
    if name.startswith("llvm "):
        return _make(name, _custom_machine(name))
    raise ArgumentValueError(
        f"unknown target {name!r}: use one of native, generic, {', '.join(NAMED_TARGETS)}, c, "
        "opencl, cuda, or 'llvm -mtriple=... -mcpu=... -mattr=...'"
    )


def _custom_machine(name: str) -> Machine:
    options = {}
    for word in name.split()[1:]:
        key, _, value = word.partition("=")
        if key not in ("-mtriple", "-mcpu", "-mattr") or not value:
            raise ArgumentValueError(
                f"target {name!r} has the option {word!r}: expected -mtriple=, -mcpu= or -mattr="
            )
        options[key] = value
    cpu, features = options.get("-mcpu"), options.get("-mattr", "")
    triples = [host().triple, *map(triple_for, _TRIPLES)] if cpu else [host().triple]
    if "-mtriple" in options:
        triples = [options["-mtriple"]]
        if not child.catalogue(triples[0]).cpus:
            raise ArgumentValueError(
                f"target {name!r}: LLVM cannot compile for the triple {triples[0]!r}; "
                f"expected one like {', '.join(_TRIPLES.values())}"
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
    machine = Machine(triple, cpu or _BASELINE_CPUS.get(architecture_of(triple), ""), features)
    source = "define void @f() { ret void }"
    outcome = child.ask("compile_source", source=source, target=machine, run=None)
    if not outcome.survived or outcome.answer:
        reason = (outcome.answer or outcome.stderr).strip().partition("\n")[0]
        raise ArgumentValueError(f"target {name!r}: LLVM cannot compile for it: {reason}")
    return machine


def same_system(a: str, b: str) -> bool:
    """Whether two triples differ at most in their vendor and their system's version."""

    def essentials(triple: str) -> list[str]:
        parts = [part for part in triple.split("-")[1:] if part not in ("unknown", "pc", "conda")]
        return [architecture_of(triple), *(part.rstrip("0123456789.") for part in parts)]

    return essentials(a) == essentials(b)


def unknown_name(what: str, name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, n=4, cutoff=0.4) or sorted(known)[:4]
    return f"LLVM knows no {what} {name!r}; expected one such as {', '.join(close)}"
