"""Generated code suits the systems that we cannot run, and a crowded address space on this one."""

import struct
import sys

import pytest
from support import run_in_child

import intrinlab as il
from intrinlab import te
from intrinlab.backends.llvm.statements import write_module
from intrinlab.emulator import processor
from intrinlab.llvm.machine import Machine, Module
from intrinlab.passes.flatten import flatten
from intrinlab.runtime import shim, threads
from intrinlab.runtime.binding import Signature

WINDOWS = Machine("x86_64-pc-windows-msvc", "x86-64", "")
APPLE = Machine("arm64-apple-macosx11.0.0", "apple-m1", "")
COFF_AMD64, MACH_O_ARM64 = b"\x64\x86", b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01"
ABSOLUTE_64_BITS = 1  # IMAGE_REL_AMD64_ADDR64


def scaling(target):
    n, factor = te.size_var("n"), te.var("factor", "float32")
    A = te.placeholder((n,), "float32", "A")
    B = te.compute((n,), lambda i: te.exp(A[i]) * factor + 0.5, "B")
    s = te.create_schedule(B.op)
    s[B].parallel(B.op.axis[0])
    return il.lower(s, [A, factor, B], target=target).function


def kernel_source(machine):
    target = il.Target("arm64-neon" if machine is APPLE else "x86-avx2")
    return write_module(flatten(scaling(target)), target, False, True)[0]


# For each: its LLVM IR for a machine, and a function that it defines or calls.
PARTS = {
    "kernel": (kernel_source, b"il_kernel_parallel_for"),
    "shim": (lambda _: shim._ShimWriter(Signature.of(scaling("native"))).source(), b"SaveThread"),
    "pool": (threads.pool_source, b"PyThread_start_new_thread"),
    "counter": (lambda _: processor._COUNTER, b"uc_emu_stop"),
}
each_part = pytest.mark.parametrize(("source_for", "symbol"), PARTS.values(), ids=PARTS)


def relocation_kinds(coff):
    (sections,) = struct.unpack_from("<H", coff, 2)
    for number in range(sections):
        first, _, count = struct.unpack_from("<IIH", coff, 20 + 40 * number + 24)
        yield from (struct.unpack_from("<H", coff, first + 10 * n + 8)[0] for n in range(count))


@each_part
def test_code_for_windows_loads_at_any_address(source_for, symbol):
    code = Module(source_for(WINDOWS), WINDOWS).object_code()
    assert code.startswith(COFF_AMD64) and symbol in code
    assert set(relocation_kinds(code)) == {ABSOLUTE_64_BITS}


@each_part
def test_code_for_apple_silicon(source_for, symbol):
    code = Module(source_for(APPLE), APPLE).object_code()
    assert code.startswith(MACH_O_ARM64) and symbol in code


@pytest.mark.parametrize(("machine", "spin"), [(WINDOWS, "pause"), (APPLE, "isb")])
def test_the_pool_spins_with_the_processors_own_instruction(machine, spin):
    assert spin in Module(threads.pool_source(machine), machine).assembly().split()


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on the order of Linux's mappings")
def test_a_kernel_loads_when_the_free_pages_are_gigabytes_apart():
    code = """
    import mmap

    def halve():
        A = te.placeholder((4,), "float32")
        B = te.compute((4,), lambda i: A[i] * 0.5)
        out = np.zeros(4, "float32")
        il.build(te.create_schedule(B.op), [A, B])(np.ones(4, "float32"), out)
        return out[0]

    def address(mapping):
        return np.frombuffer(mapping, "uint8").ctypes.data

    halve()
    huge = mmap.mmap(-1, 5 * 2**30, mmap.MAP_PRIVATE, mmap.PROT_READ)
    pages = [mmap.mmap(-1, mmap.PAGESIZE)]
    while address(pages[-1]) > address(huge):
        pages.append(mmap.mmap(-1, mmap.PAGESIZE))
    pages[0].close()  # now the only free page on the near side of `huge`
    print(halve())
    """
    assert run_in_child(code) == "0.5\n"
