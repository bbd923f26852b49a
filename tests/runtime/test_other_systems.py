"""What other systems need, checked on this one: Windows, Macs, Colab and old GPUs."""

import io
import shutil
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import (
    assert_same,
    elementwise,
    needs_c_compiler,
    needs_nvrtc,
    run_in_child,
    vector_add,
)

import intrinlab as il
from intrinlab import te, tir
from intrinlab.backends.llvm.statements import write_module
from intrinlab.passes.flatten import flatten
from intrinlab.runtime import c_compiler, externs, interrupts, shim, threads
from intrinlab.runtime.binding import Signature
from intrinlab.runtime.emulator import processor
from intrinlab.runtime.gpu import devices
from intrinlab.targets import machine as llvm_machine
from intrinlab.targets.machine import Machine, Module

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
    return write_module(flatten(scaling(target)), target, False, True, polls=True)[0]


# For each: its LLVM IR for a machine, and a function that it defines or calls.
PARTS = {
    "kernel": (kernel_source, b"il_kernel_parallel_for"),
    "shim": (lambda _: shim._ShimWriter(Signature.of(scaling("native"))).source(), b"SaveThread"),
    "pool": (threads.pool_source, b"PyThread_start_new_thread"),
    "interrupts": (interrupts.interrupts_source, b"PyErr_CheckSignals"),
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


@pytest.mark.parametrize(
    ("listed", "expected"),
    [("fp asimd", set()), ("asimd asimddp", {"dotprod"}), ("asimddp i8mm", {"dotprod", "i8mm"})],
)
def test_an_arm_chip_with_no_name_has_what_linux_lists(listed, expected, monkeypatch):
    cpuinfo = f"Features\t: {listed}\nCPU implementer\t: 0x61\nCPU part\t: 0x000\n"
    as_in_docker_on_a_mac = SimpleNamespace(
        get_process_triple=lambda: "aarch64-unknown-linux-gnu",
        get_host_cpu_name=lambda: "generic",
        get_host_cpu_features=lambda: SimpleNamespace(flatten=lambda: "+neon,-sve"),
    )
    with monkeypatch.context() as patch:
        patch.setattr(llvm_machine, "llvm", as_in_docker_on_a_mac)
        patch.setattr(llvm_machine, "open", lambda _: io.StringIO(cpuinfo), raising=False)
        machine = llvm_machine.this_cpu.__wrapped__()
    assert llvm_machine.features_present(machine, ["dotprod", "i8mm"]) == expected


def test_the_functions_that_windows_has_only_in_a_header(monkeypatch):
    monkeypatch.setattr(externs, "address_in_process", lambda name: None)
    x, y, n = np.float32([-3, 5e30, 0.1]), np.float32([4, 12e30, 0]), np.int32([2, -200, -140])

    def run(name, *arrays):
        return elementwise(lambda *args: tir.call_pure_extern("float32", name, *args), *arrays)

    assert_same(run("fabsf", x), np.abs(x))
    assert_same(run("ldexpf", x, n), np.ldexp(x, n))
    np.testing.assert_allclose(run("hypotf", x, y), [5, 13e30, 0.1], 1e-6)
    power = tir.decl_buffer((1,), "int32")
    call = tir.call_extern("float32", "frexpf", tir.const(48, "float32"), power.access_ptr("w"))
    il.build(tir.Evaluate(call), [power])(out := np.zeros(1, "int32"))
    assert out == 6


@pytest.mark.parametrize(
    ("system", "setting", "words"),
    [("win32", r"C:\mingw\bin\gcc.exe -m64", [r"C:\mingw\bin\gcc.exe", "-m64"]),
     ("win32", r'"C:\Program Files\gcc.exe" -m64', [r"C:\Program Files\gcc.exe", "-m64"]),
     ("win32", "", ["gcc"]), ("linux", " ", ["cc"]),
     ("linux", r"/my\ tools/gcc -DA=#", ["/my tools/gcc", "-DA=#"])],
)  # fmt: skip
def test_the_words_of_cc(system, setting, words, monkeypatch):
    monkeypatch.setattr(c_compiler, "sys", SimpleNamespace(platform=system))
    monkeypatch.setenv("CC", setting)
    assert c_compiler._compiler() == words


def test_a_malformed_cc_is_named(monkeypatch):
    monkeypatch.setenv("CC", '"gcc')
    with pytest.raises(il.CompileError, match="CC is malformed"):
        vector_add(target="c")


@needs_c_compiler
@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_a_compiler_that_names_its_output_as_mingw_does(tmp_path, monkeypatch):
    mingw = tmp_path / r"Program Files\gcc"
    mingw.write_text(f"""#!/bin/sh
        {shutil.which("cc")} "$@" || exit
        for output; do :; done
        case $output in *.*) ;; *) mv $output $output.exe ;; esac
    """)
    mingw.chmod(0o755)
    monkeypatch.setenv("CC", str(mingw))
    vector_add(target="c")([1, 2], [3, 4], out := np.zeros(2, "float32"))
    assert out.tolist() == [4, 6]


@needs_nvrtc
@pytest.mark.parametrize(
    ("driver", "nvrtc", "gpu", "reason"),
    [(12, 13, 75, r"the driver is older than CUDA 13.*==12"),
     (13, 13, 70, r"is sm_70, and NVRTC 13 compiles for sm_75 to sm_90.*==12"),
     (13, 12, 120, "is sm_120.*upgrade NVRTC"), (13, 12, 70, None), (13, 13, 75, None)],
)  # fmt: skip
def test_a_gpu_is_used_only_if_the_tools_suit_it(driver, nvrtc, gpu, reason, monkeypatch):
    from intrinlab.runtime.gpu import cuda

    archs = {12: [50, 70, 75, 90], 13: [75, 90]}[nvrtc]
    version = {"COMPUTE_CAPABILITY_MAJOR": gpu // 10, "COMPUTE_CAPABILITY_MINOR": gpu % 10}
    monkeypatch.setattr(cuda, "_attribute", lambda _, name: version[name])
    monkeypatch.setattr(cuda, "CUDADevice", lambda *_: "the device")
    monkeypatch.setattr(cuda.driver, "cuInit", lambda _: (0,))
    monkeypatch.setattr(cuda.driver, "cuDeviceGet", lambda _: (0, 0))
    monkeypatch.setattr(cuda.driver, "cuDriverGetVersion", lambda: (0, 1000 * driver + 40))
    monkeypatch.setattr(cuda.nvrtc, "nvrtcVersion", lambda: (0, nvrtc, 8))
    monkeypatch.setattr(cuda.nvrtc, "nvrtcGetSupportedArchs", lambda: (0, archs))
    monkeypatch.setattr(devices, "_open", devices._open.__wrapped__)
    monkeypatch.setattr(devices, "_opened", [])
    assert devices.find_device("cuda") == (None if reason else "the device")
    if reason:
        monkeypatch.setitem(vars(il.Target("cuda")), "runs_here", False)
        A = te.placeholder((1,))
        B = te.compute((1,), lambda i: A[i])
        s = te.create_schedule(B.op)
        s[B].bind(B.op.axis[0], te.thread_axis("threadIdx.x"))
        with pytest.warns(UserWarning, match=f"no cuda device here .*{reason}"):
            assert il.build(s, [A, B], "cuda").engine == "interpreter"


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


@pytest.mark.parametrize("name", ["arm.txt", "windows.txt"])
def test_the_tests_that_are_listed_for_a_system_exist(name):
    root = Path(__file__).parents[2]
    for line in (root / "tests" / "systems" / name).read_text().splitlines():
        file, _, test = line.partition("[")[0].partition("::")
        assert f"def {test}" in (root / file).read_text("utf-8"), line
