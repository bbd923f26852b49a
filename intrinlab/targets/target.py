"""Targets: what a kernel is compiled for, and whether this machine can run it."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import re
from collections.abc import Collection, Iterator
from typing import Any

from intrinlab.errors import ArgumentTypeError, ArgumentValueError, Error, check_type
from intrinlab.support.above import ask_above
from intrinlab.support.limits import MAX_THREADS
from intrinlab.support.locks import cached_property
from intrinlab.targets import child
from intrinlab.targets.architectures import Architecture, architecture_of, triple_for
from intrinlab.targets.machine import Machine, features_present, host
from intrinlab.targets.options import parse_options
from intrinlab.targets.permission import may_use_amx

_THREADS_PER_BLOCK = {"opencl": 256, "cuda": 1024}
_OLDEST_GPU = 75  # the oldest that NVRTC 13 compiles for
# The most shared memory that a block can ask for, by CUDA generation. Every one has 48 KiB.
_SHARED_KIB = {
    70: 96, 72: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 101: 227, 103: 227,
    110: 227, 120: 99, 121: 99,
}  # fmt: skip
_ICELAKE = "+avx512vnni,+avx512vbmi,+avx512vbmi2,+avx512bitalg,+avx512vpopcntdq,+avx512ifma,+gfni"
_AMX = "+avx512bf16,+amx-tile,+amx-int8,+amx-bf16"

# Name: architecture, CPU, added features, and the CPU to tune for. Each lists what its chip
# computes with and none of its system features, so that other makers' chips can run it too.
NAMED_TARGETS = {
    "x86-avx2": ("x86", "x86-64-v3", "+pclmul", "haswell"),
    "x86-avxvnni": ("x86", "x86-64-v3", "+aes,+pclmul,+gfni,+avxvnni", "alderlake"),
    "x86-avx512": ("x86", "x86-64-v4", "+aes,+pclmul", "skylake-avx512"),
    "x86-vnni": ("x86", "x86-64-v4", "+aes,+pclmul,+avx512vnni", "cascadelake"),
    "x86-icelake": ("x86", "x86-64-v4", f"+vaes,+vpclmulqdq,{_ICELAKE}", "icelake-server"),
    "x86-amx": ("x86", "x86-64-v4", f"+vaes,+vpclmulqdq,{_ICELAKE},{_AMX}", "sapphirerapids"),
    "arm64-neon": ("aarch64", "generic", "+neon", "cortex-a72"),
    "arm64-dot": ("aarch64", "generic", "+neon,+dotprod", "neoverse-n1"),
    "arm64-i8mm": ("aarch64", "generic", "+neon,+dotprod,+i8mm,+bf16", "neoverse-n2"),
    "armv7-neon": ("arm", "generic", "+neon", "cortex-a15"),
    "riscv64-v": ("riscv64", "generic-rv64", "+m,+a,+f,+d,+c,+v,+zba,+zbb,+zbs", "generic-rv64"),
    "wasm32-simd": ("wasm32", "generic", "+simd128", "generic"),
}

_current: contextvars.ContextVar[Target] = contextvars.ContextVar("target")


@contextlib.contextmanager
def compiling_for(target: Target) -> Iterator[None]:
    token = _current.set(target)
    try:
        yield
    finally:
        _current.reset(token)


class Target:
    """What a kernel is compiled for. Wherever a target is wanted, its `name` will do.

    That is "native" for this CPU, "generic" for its architecture's baseline, a CPU from
    `Target.NAMES`, "llvm -mtriple=... -mcpu=... -mattr=..." for any that LLVM knows, or a source
    language: "c", "opencl" or "cuda". "cuda -arch=sm_80" names a generation of GPUs. Code for
    another machine can still be built and read.

    >>> cpu = il.Target("x86-avx2")
    >>> cpu.arch, cpu.vector_bits, cpu.vector_registers
    ('x86', 256, 16)
    """

    NAMES = tuple(NAMED_TARGETS)

    name: str
    kind: str  # "llvm", "c", "opencl" or "cuda"
    arch: str  # "x86", "aarch64", "arm", ...
    architecture: Architecture
    machine: Machine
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
        """The target being compiled for. A lowering rule or a pass may ask.

        >>> C = te.compute((4,), lambda i: i, "C")
        >>> passes = [lambda loops: print(il.Target.current()) or loops]
        >>> _ = il.lower(te.create_schedule(C.op), [C], target="c", passes=passes)
        c
        """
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
        general = self.kind, "default"
        return (f"llvm.{self.arch}", *general) if self.kind == "llvm" else general

    @property
    def is_gpu(self) -> bool:
        """Whether its kernels are launched as blocks of threads."""
        return self.kind in _THREADS_PER_BLOCK

    @property
    def max_num_threads(self) -> int:
        """The most threads that one parallel loop can use, or on a GPU one block."""
        return MAX_THREADS if self.kind == "llvm" else _THREADS_PER_BLOCK.get(self.kind, 1)

    @cached_property
    def generation(self) -> int:
        """80 for "cuda -arch=sm_80". Plain "cuda" has this machine's, or else 75, and others 0."""
        if self.name == "cuda":
            return ask_above("find a device", "cuda").generation if self.runs_here else _OLDEST_GPU
        return int(self.name.rpartition("_")[2]) if self.kind == "cuda" else 0

    @cached_property
    def max_shared_bytes(self) -> int:
        """The most shared memory that one block can have. A CPU allows what any CUDA GPU does."""
        if self.name in _THREADS_PER_BLOCK and self.runs_here:
            return ask_above("find a device", self.kind).shared_bytes
        if self.kind == "cuda":
            return 1024 * _SHARED_KIB.get(self.generation, 48)
        return 1024 * (32 if self.kind == "opencl" else max(_SHARED_KIB.values()))

    @property
    def vector_bits(self) -> int:
        """The width of the widest vector register."""
        return self._vectors[0]

    @property
    def vector_registers(self) -> int:
        """How many of those there are."""
        return self._vectors[1]

    @property
    def tile_registers(self) -> int:
        """How many registers it has that hold a whole matrix, as AMX's do."""
        feature, count = self.architecture.tiles
        return count if self.offers(feature) else 0

    @cached_property
    def _vectors(self) -> tuple[int, int]:
        return next(x for feature, x in self.architecture.vectors.items() if self.offers(feature))

    def offers(self, feature: str | None) -> bool:
        """Like `has`, for a feature of the architecture's record: "" is always, and None never."""
        return feature == "" or (feature is not None and self.has(feature))

    def has(self, feature: str) -> bool:
        """Whether the processor has `feature`, by LLVM's name for it, or for a GPU as in "sm_80".

        >>> il.Target("x86-vnni").has("avx512vnni")
        True
        """
        check_type("feature", feature, str, "a string")
        if self.is_gpu:
            wanted = re.fullmatch(r"sm_([1-9][0-9]{1,2})", feature)
            return wanted is not None and self.generation >= int(wanted[1])
        if feature.startswith("zvl") and not self.has("zve32x"):
            return False  # LLVM aborts if asked about the width of RISC-V vectors that are absent
        if feature not in self._features:
            known = _is_known_feature(feature, self.machine.triple)
            self._features[feature] = known and bool(features_present(self.machine, [feature]))
        return self._features[feature]

    def supports(self, instruction: Any) -> bool:
        """Whether the processor has `instruction`, such as one from `isa.lookup`.

        >>> il.Target("arm64-dot").supports(isa.lookup("vpdpbusd_128"))
        False
        """
        if not hasattr(instruction, "needs"):
            found = type(instruction).__name__
            raise ArgumentTypeError(f"instruction must be one as from isa.lookup, not {found}")
        kind = "cuda" if instruction.arch == "cuda" else "llvm"
        if self.kind != kind or instruction.arch not in (None, self.arch):
            return False
        return any(all(map(self.has, features)) for features in instruction.needs)

    @cached_property
    def runs_here(self) -> bool:
        """Whether this CPU has every feature that the target has, or there is such a GPU."""
        if self.is_gpu:
            device = ask_above("find a device", self.kind)
            is_any = self.name == self.kind
            return device is not None and (is_any or device.generation >= self.generation)
        if self.machine == host() or self.name in ("generic", "c"):
            return True
        links_here = self.machine.triple == host().triple
        return links_here and not features_missing_here(self.required_features)

    @cached_property
    def required_features(self) -> list[str]:
        """What code for a target of this machine's architecture may use."""
        if self.architecture.host_lists_all_features:
            return sorted(features_present(self.machine, _listed_features(host())))
        if self.machine.cpu == "generic":
            return [name for name, on in _listed_features(self.machine).items() if on]
        return sorted(features_present(self.machine, child.catalogue(host().triple).features))

    @property
    def can_be_emulated(self) -> bool:
        return self.kind == "llvm" and self.architecture.has_emulator

    def emulates(self, instruction: Any) -> bool:
        """Whether the engine "emulator" can run `instruction` for this target.

        >>> il.Target("arm64-i8mm").emulates(isa.lookup("smmla_128"))
        False
        """
        known = set(self.architecture.emulated_features.split())
        return self.can_be_emulated and any(known.issuperset(x) for x in instruction.needs)

    @property
    def is_custom(self) -> bool:
        """Whether it was spelled out with LLVM's options, rather than named."""
        return self.name.startswith("llvm ")

    def __repr__(self) -> str:
        return f"Target({self.name!r})"

    def __str__(self) -> str:
        return self.name


def features_missing_here(features: Collection[str]) -> list[str]:
    return [
        feature
        for feature in features
        if not (Target("native").has(feature) or may_use_amx(feature))
    ]


def _listed_features(machine: Machine) -> dict[str, bool]:
    return {item[1:]: item[0] == "+" for item in machine.features.split(",") if item}


def _is_known_feature(feature: str, triple: str) -> bool:
    """LLVM ignores a feature that it does not know, which would pass for having it."""
    arch = architecture_of(triple).name
    named = {
        f[1:] for a, _, added, _ in NAMED_TARGETS.values() if a == arch for f in added.split(",")
    }
    if feature in named or (triple == host().triple and feature in _listed_features(host())):
        return True
    return feature in child.catalogue(triple).features


def _make(name: str, machine: Machine, tune: str = "", kind: str = "llvm") -> Target:
    target = object.__new__(Target)
    target.name = name
    target.kind = kind
    target.machine = machine
    target.architecture = architecture_of(machine.triple)
    target.arch = target.architecture.name
    target._tune = tune or machine.cpu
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
        cpu = architecture_of(host().triple).baseline_cpu or "generic"
        return _make(name, Machine(host().triple, cpu, ""), kind="c" if name == "c" else "llvm")
    if name in _THREADS_PER_BLOCK:
        return _make(name, Machine(name, name, ""), kind=name)
    if name.startswith("cuda "):
        if not re.fullmatch(r"cuda -arch=sm_([5-9][0-9]|1[0-9][0-9])", name):
            raise ArgumentValueError(
                f"target {name!r} must be 'cuda', or name a generation from sm_50 on, as in "
                "'cuda -arch=sm_80'"
            )
        return _make(name, Machine("cuda", name.partition("=")[2], ""), kind="cuda")
    if name in NAMED_TARGETS:
        arch, cpu, features, tune = NAMED_TARGETS[name]
        return _make(name, Machine(triple_for(arch), cpu, features), tune)
    if name.startswith("llvm "):
        return _make(name, parse_options(name))
    raise ArgumentValueError(
        f"unknown target {name!r}: use one of native, generic, {', '.join(NAMED_TARGETS)}, c, "
        "opencl, cuda, 'cuda -arch=sm_80', or 'llvm -mtriple=... -mcpu=... -mattr=...'"
    )
