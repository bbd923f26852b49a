"""Runs the emulator engine's AArch64 code under qemu-user, which has what Unicorn lacks."""

import contextlib
import shutil
import struct
import subprocess
from unittest import mock

import numpy as np
import pytest
from support import TOOLS_ARE_REQUIRED

import intrinlab as il
from intrinlab import tir
from intrinlab.backends.abi import symbol_of
from intrinlab.backends.llvm.writer import constant
from intrinlab.runtime.emulator import linker, runner
from intrinlab.runtime.kernel import Runner
from intrinlab.support.caching import forget_kernels
from intrinlab.targets.machine import Module

QEMU = shutil.which("qemu-aarch64")
needs_qemu = pytest.mark.skipif(not (QEMU or TOOLS_ARE_REQUIRED), reason="there is no qemu-user")

ARRAYS = 0x80000
HEAP_BYTES = 2**24
# mov x8, #64 (write); svc 0; mov x0, x3; mov x8, #93 (exit); svc 0
WRITE_AND_EXIT = [0xD2800808, 0xD4000001, 0xAA0303E0, 0xD2800BA8, 0xD4000001]
START = """
@finish = hidden constant [5 x i32] [{words}], align 4
@heap = hidden global i64 {heap}
declare i32 @{symbol}({types})
define void @start() {{
  %status = call i32 @{symbol}({args})
  call void @finish(i64 1, i64 {arrays}, i64 {size}, i32 %status)
  unreachable
}}
define ptr @malloc(i64 %size) nobuiltin {{
  %block = load i64, ptr @heap
  %next = add i64 %block, %size
  store i64 %next, ptr @heap
  %address = inttoptr i64 %block to ptr
  ret ptr %address
}}
define void @free(ptr %block) nobuiltin {{ ret void }}
define ptr @memset(ptr %to, i8 %value, i64 %size) nobuiltin {{
  call void @llvm.memset.inline(ptr %to, i8 %value, i64 %size, i1 true)
  ret ptr %to
}}
define ptr @memcpy(ptr %to, ptr %from, i64 %size) nobuiltin {{
  call void @llvm.memcpy.inline(ptr %to, ptr %from, i64 %size, i1 true)
  ret ptr %to
}}
"""


def _executable(content, entry):
    """A static ELF file of one segment, which may be read, written and run."""
    page = 4096
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<HHIQQQIHHHHHH", 2, 183, 1, entry, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    sizes = len(content), len(content) + HEAP_BYTES
    header += struct.pack("<IIQQQQQQ", 1, 7, page, linker.BASE, linker.BASE, *sizes, page)
    return header.ljust(page, b"\0") + content


def _run(path, function, code, machine, values):
    memory, args, outputs = bytearray(), [], []
    for param, value in zip((*function.params, *function.sizes), values, strict=True):
        if not isinstance(param, tir.Buffer):
            args.append(str(constant(param.dtype, value)))
            continue
        args.append(f"ptr inttoptr (i64 {ARRAYS + len(memory)} to ptr)")
        if param in function.outputs:
            outputs.append((value, len(memory)))
        memory += value.tobytes() + bytes(-value.nbytes % 64)
    start = START.format(
        words=", ".join(f"i32 {word}" for word in WRITE_AND_EXIT), heap=ARRAYS + len(memory),
        symbol=symbol_of(function), types=", ".join(arg.split()[0] for arg in args),
        args=", ".join(args), arrays=ARRAYS, size=len(memory),
    )  # fmt: skip
    image = linker.link([code, Module(start, machine).object_code()], {})
    content = image.content.ljust(ARRAYS - linker.BASE, b"\0") + memory
    path.write_bytes(_executable(content, image.symbols["start"]))
    path.chmod(0o755)
    after = subprocess.run([QEMU, "-cpu", "max", path], capture_output=True, check=True).stdout
    for array, offset in outputs:
        array.reshape(-1)[:] = np.frombuffer(after, array.dtype, array.size, offset)


@contextlib.contextmanager
def in_place_of_unicorn(folder):
    def make_runner(function, code, machine, *_):
        return Runner(lambda values: _run(folder / "kernel", function, code, machine, values))

    forget_kernels()
    with (
        mock.patch.object(runner, "EmulatorRunner", make_runner),
        mock.patch.object(il.Target, "emulates", lambda *_: True),
    ):
        yield
    forget_kernels()
