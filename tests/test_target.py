"""Targets: their names, what they have, and whether they run here."""

import copy
import pickle
import platform

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__ as NUMPY_FOUND
from support import vector_add

import intrinlab as il
from intrinlab import isa

HOST = "x86" if platform.machine().lower() in ("x86_64", "amd64") else "aarch64"
# From the vendors' manuals: the architecture, the register width, and some of these features.
FEATURES = {
    "x86": {"avx2", "fma", "avxvnni", "avx512bw", "avx512vnni", "avx512vpopcntdq"},
    "aarch64": {"neon", "dotprod"},
    "arm": {"neon"},
}
CHIPS = {
    "x86-avx2": ("x86", 256, "avx2 fma"),
    "x86-avxvnni": ("x86", 256, "avx2 fma avxvnni"),
    "x86-avx512": ("x86", 512, "avx2 fma avx512bw"),
    "x86-vnni": ("x86", 512, "avx2 fma avx512bw avx512vnni"),
    "x86-icelake": ("x86", 512, "avx2 fma avx512bw avx512vnni avx512vpopcntdq"),
    "arm64-neon": ("aarch64", 128, "neon"),
    "arm64-dot": ("aarch64", 128, "neon dotprod"),
    "armv7-neon": ("arm", 128, "neon"),
    "llvm -mtriple=x86_64-linux-gnu -mcpu=nehalem": ("x86", 128, ""),
    "llvm -mcpu=cascadelake -mattr=-avx512f": ("x86", 256, "avx2 fma"),
    "llvm -mcpu=neoverse-n1": ("aarch64", 128, "neon dotprod"),
}


@pytest.mark.parametrize("name", CHIPS)
def test_a_target_has_its_chips_features(name):
    target, (arch, bits, features) = il.Target(name), CHIPS[name]
    assert (target.arch, target.vector_bits) == (arch, bits)
    assert set(filter(target.has, FEATURES[arch])) == set(features.split())
    assert not target.has("no-such-feature") and not target.has("neon" if arch == "x86" else "avx")


@pytest.mark.parametrize("name", CHIPS)
def test_every_target_runs_somehow_and_natively_only_where_it_can(name):
    target, (arch, _, features) = il.Target(name), CHIPS[name]
    f = vector_add(target=name)
    f([1, 2], [3, 4], out := np.zeros(2, "float32"))
    assert out.tolist() == [4, 6]
    assert (f.target, f.engine) == (target, "native" if target.runs_here else "portable")
    assert {"x86": "addss", "aarch64": "fadd", "arm": "vadd.f32"}[arch] in f.get_source("asm")
    if arch != HOST or not all(map(il.Target().has, features.split())):
        with pytest.raises(il.CompileError, match="cannot run code for the target"):
            vector_add(target=name, engine="native")


def test_native_agrees_with_numpys_own_detection():
    names = {"avx2": "AVX2", "avx512bw": "AVX512BW", "avx512vnni": "AVX512VNNI"}
    names = names if HOST == "x86" else {"neon": "ASIMD", "dotprod": "ASIMDDP"}
    native = il.Target()
    assert native.arch == HOST
    assert [native.has(name) for name in names] == [NUMPY_FOUND[name] for name in names.values()]
    named, needed = ("x86-avx2", "AVX2") if HOST == "x86" else ("arm64-dot", "ASIMDDP")
    assert il.Target(named).runs_here == NUMPY_FOUND[needed]
    assert all(il.Target(name).runs_here for name in ("native", "generic", "c"))
    assert not il.Target("generic").has(next(reversed(names)))


@pytest.mark.parametrize(
    ("instruction", "targets"),
    [("pmaddubsw_256", "x86-avx2 x86-avxvnni x86-avx512 x86-vnni x86-icelake"),
     ("vpdpbusd_256", "x86-avxvnni x86-vnni x86-icelake"),
     ("vpdpbusd_512", "x86-vnni x86-icelake")],
)  # fmt: skip
def test_supports_follows_every_route_to_an_instruction(instruction, targets):
    names = [name for name in (*CHIPS, "c") if not name.startswith("llvm")]
    assert [n for n in names if il.Target(n).supports(isa.lookup(instruction))] == targets.split()


def test_each_instruction_names_a_target_that_has_it():
    assert not [each for each in isa.instructions() if not il.Target(each.target).supports(each)]


def test_one_name_is_one_target():
    assert il.Target() is il.Target("llvm") is il.Target(" native ")
    for target in map(il.Target, ["x86-vnni", "llvm  -mcpu=neoverse-n1"]):
        same = il.Target(target), il.Target(str(target)), pickle.loads(pickle.dumps(target))
        assert {*same, copy.deepcopy(target)} == {target}


@pytest.mark.parametrize(
    ("name", "message"),
    [("avx2", "unknown target 'avx2': use one of .*x86-avx2"), ("", "unknown target"),
     (None, "target must be a name"), ("llvm -O3", "expected -mtriple=, -mcpu= or -mattr="),
     ("llvm -mcpu=", "expected -mtriple="), ("llvm -mcpu=haswel", "expected .*haswell"),
     ("llvm -mtriple=z80-none-none", "cannot compile for the triple"),
     ("llvm -mtriple=aarch64-linux-gnu -mcpu=haswell", "knows no -mcpu 'haswell'"),
     ("llvm -mcpu=haswell -mattr=avx2", r"write \+avx2 or -avx2"),
     ("llvm -mcpu=haswell -mattr=+avx512vni", "expected .*avx512vnni"),
     ("llvm -mtriple=x86_64-linux-gnu -mcpu=i486", "LLVM cannot compile for it")],
)  # fmt: skip
def test_a_wrong_target_says_what_was_expected(name, message):
    with pytest.raises(il.Error, match=message):
        il.Target(name)


@pytest.mark.parametrize("triple", ["wasm32-unknown-unknown", "i686-unknown-linux-gnu"])
def test_a_heap_temporary_with_32_bit_pointers(triple):
    n = il.te.size_var("n")
    T = il.te.compute((n,), lambda i: i * 3, "T")
    B = il.te.compute((n,), lambda i: T[n - 1 - i], "B")
    kernel = il.build(il.te.create_schedule(B.op), [B], f"llvm -mtriple={triple}")
    assert "@malloc(i32" in kernel.get_source() and "malloc" in kernel.get_source("asm")


@pytest.mark.parametrize(("features", "bits"), [("+v", 128), ("+v,+zvl256b", 256)])
def test_riscv_vectors_are_as_wide_as_their_features_say(features, bits):
    target = il.Target(f"llvm -mtriple=riscv64-unknown-linux-gnu -mattr={features}")
    assert (target.vector_bits, target.vector_registers) == (bits, 32)
