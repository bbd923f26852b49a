"""All that the compiler knows about each architecture, in one record."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field

from intrinlab.targets.machine import host, pointer_bits


@dataclass(frozen=True, eq=False)
class Architecture:
    """A feature is LLVM's name for it, or "" for what every processor has."""

    name: str
    triple: str  # under Linux, or for a machine that has no system
    spelled: str  # a pattern for how triples start
    family: str = ""  # the word after "llvm." in its intrinsics' names, if that is not its own name
    pointer_bits: int = 64
    baseline_cpu: str = "generic"
    # By the feature that brings them, best first: a vector register's bits, and how many there are.
    vectors: dict[str, tuple[int, int]] = field(default_factory=lambda: {"": (128, 16)})
    masked_access: dict[int, str] = field(default_factory=dict)  # by the element's bits
    fused_multiply_add: str | None = None
    flushes_subnormals: bool = False  # in its vectors
    tiles: tuple[str | None, int] = (None, 0)  # the feature for tile registers, and their number
    has_emulator: bool = False
    is_well_tried: bool = False  # else LLVM first compiles in a child process, in case it aborts
    emulated_features: str = ""  # those that Unicorn's processor runs
    host_lists_all_features: bool = False  # even those it lacks; elsewhere LLVM must be asked
    needs_half_helpers: bool = False  # LLVM may call functions that only a C compiler brings
    compiles_half: bool = True
    function_attributes: str = ""
    rare_calls: str = "ccc"  # the calling convention that leaves the caller most of its registers
    # The instruction to spin on, and how many of them take about a tenth of a millisecond.
    pause: tuple[str, int] = ("", 100_000)
    rich_targets: tuple[str, ...] = ()  # to suggest for an intrinsic that the target lacks


_ALL = [
    Architecture(
        "x86",
        "x86_64-unknown-linux-gnu",
        "x86_64",
        baseline_cpu="x86-64",
        vectors={"avx512f": (512, 32), "avx": (256, 16), "": (128, 16)},
        masked_access={8: "avx512bw", 16: "avx512bw", 32: "avx2", 64: "avx2"},
        fused_multiply_add="fma",
        is_well_tried=True,
        tiles=("amx-tile", 8),
        host_lists_all_features=True,
        needs_half_helpers=True,
        # Without these widths, LLVM splits 512-bit vectors in two on most CPUs.
        function_attributes='"min-legal-vector-width"="512" "prefer-vector-width"="512" '
        '"tune-cpu"="{cpu}"',
        rare_calls="preserve_mostcc",
        pause=("call void @llvm.x86.sse2.pause()", 4000),
        rich_targets=("x86-icelake", "llvm -mcpu=diamondrapids"),
    ),
    Architecture(
        "aarch64",
        "aarch64-unknown-linux-gnu",
        "aarch64|arm64",
        vectors={"": (128, 32)},
        fused_multiply_add="",
        has_emulator=True,
        is_well_tried=True,
        rare_calls="preserve_mostcc",
        emulated_features="neon fp-armv8 dotprod rdm fullfp16 fp16fml complxnum jsconv fptoint crc "
        "aes sha2 sha3 sm4 crypto v8a v8.1a v8.2a v8.3a",
        pause=("call void @llvm.aarch64.isb(i32 15)", 10_000),
        rich_targets=("arm64-neon", "arm64-dot", "llvm -mcpu=neoverse-v2"),
    ),
    Architecture(
        "arm",
        "armv7-unknown-linux-gnueabihf",
        "(arm|thumb).*",
        pointer_bits=32,
        flushes_subnormals=True,
        has_emulator=True,
        is_well_tried=True,
        emulated_features="neon vfp3 vfp4 fp16 dsp dotprod crc aes sha2",
        rich_targets=("armv7-neon",),
    ),
    Architecture(
        "riscv64",
        "riscv64-unknown-linux-gnu",
        "riscv64",
        family="riscv",
        baseline_cpu="generic-rv64",
        vectors={f"zvl{bits}b": (bits, 32) for bits in (4096, 2048, 1024, 512, 256)}
        | {"": (128, 32)},
        masked_access=dict.fromkeys((8, 16, 32, 64), "v"),
        fused_multiply_add="d",
        rich_targets=("riscv64-v",),
    ),
    Architecture(
        "wasm32",
        "wasm32-unknown-unknown",
        "wasm32",
        family="wasm",
        pointer_bits=32,
        compiles_half=False,  # LLVM 22 can loop for ever on a vector of them
        rich_targets=("wasm32-simd", "llvm -mtriple=wasm32-unknown-unknown -mattr=+relaxed-simd"),
    ),
]
ARCHITECTURES = {each.name: each for each in _ALL}


@functools.cache
def architecture_of(triple: str) -> Architecture:
    """Of one that has no record here, LLVM can still tell how wide its pointers are."""
    name = triple.split("-")[0]
    known = next((each for each in _ALL if re.fullmatch(each.spelled, name)), None)
    return known or Architecture(name, triple, name, "", pointer_bits(triple), baseline_cpu="")


def architecture_named_in(llvm_name: str) -> str | None:
    """The architecture that an intrinsic belongs to, if it has a record here."""
    families = {f"llvm.{each.family or each.name}": each.name for each in _ALL}
    return families.get(".".join(llvm_name.split(".")[:2]))


def triple_for(name: str) -> str:
    if name == architecture_of(host().triple).name:
        return host().triple
    return ARCHITECTURES[name].triple if name in ARCHITECTURES else f"{name}-unknown-unknown"


def same_system(a: str, b: str) -> bool:
    """Whether two triples differ at most in their vendor and their system's version."""

    def essentials(triple: str) -> list[str]:
        parts = [part for part in triple.split("-")[1:] if part not in ("unknown", "pc", "conda")]
        return [architecture_of(triple).name, *(part.rstrip("0123456789.") for part in parts)]

    return essentials(a) == essentials(b)
