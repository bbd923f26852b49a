"""The ways in which a random program is built, and which errors count as refusing it."""

import re
from unittest import mock

import intrinlab as il

# The keywords for `build` that each engine is tried with.
ENGINES = {
    "interpreter": [{"engine": "interpreter"}],
    "llvm": [{"target": target} for target in ("native", "generic", "x86-avx2")],
    "portable": [{"target": x, "engine": "portable"} for x in ("x86-vnni", "arm64-dot")],
    "assembled": [
        {"target": x, "engine": "portable", "asm": True} for x in ("riscv64-v", "wasm32-simd")
    ],
    "c": [{"target": "c"}],
    "emulator": [{"target": x, "engine": "emulator"} for x in ("arm64-dot", "armv7-neon")],
    "opencl": [{"target": "opencl", "engine": "native"}],
    "opencl-quick": [{"target": "opencl", "engine": "native", "quick": True}],
    "gpu-interpreter": [{"target": x, "engine": "interpreter"} for x in ("cuda", "opencl")],
    "gpu-portable": [{"target": x, "engine": "portable"} for x in ("cuda", "opencl")],
    "nvrtc": [
        {"target": x, "engine": "interpreter", "ptx": True} for x in ("cuda", "cuda -arch=sm_90")
    ],
}

_DECLARATIONS = """
size_t __attribute__((overloadable, const)) get_group_id(uint);
size_t __attribute__((overloadable, const)) get_local_id(uint);
void __attribute__((overloadable, convergent)) barrier(uint);
"""
# An error that passes on another compiler's complaint means that our source was wrong.
_NOT_A_REFUSAL = re.compile(r"^[^\n]* failed:\n|^LLVM cannot compile this kernel")


class Refused(Exception):
    """A program that the compiler refuses, as it may, does not count."""


class TooLong(Refused):
    """Nor does one that would run for too long."""


def _without_header_or_optimizer():
    """PoCL spends three quarters of a build in reading OpenCL's header and in optimizing."""
    import pyopencl as cl

    class Program(cl.Program):
        def __init__(self, context, source):
            super().__init__(context, _DECLARATIONS + source)
            self.whole = context, source

        def build(self, options, **keywords):
            options = [*options, "-cl-opt-disable"]
            try:
                return super().build([*options, "-D_OPENCL_H_"], **keywords)
            except cl.Error:  # it calls more of the header's functions than those above
                super().__init__(*self.whole)
                return super().build(options, **keywords)

    return mock.patch.object(cl, "Program", Program)


def _build(program, args, quick=False, ptx=False, asm=False, **keywords):
    if quick:
        with _without_header_or_optimizer():
            return il.build(program, args, **keywords)
    kernel = il.build(program, args, **keywords)
    if ptx:
        assert ".entry" in kernel.get_source("asm")
    if asm:
        assert f"{kernel.name}:" in kernel.get_source("asm")
    return kernel


def build(program, args, way, refusals=""):
    """Raise `Refused` for an error that matches `refusals`. If that is None, it must build."""
    try:
        return _build(program, args, **way)
    except (il.ScheduleError, il.CompileError) as error:
        if refusals is None or _NOT_A_REFUSAL.search(str(error)):
            raise
        if re.search(refusals, str(error)):
            raise Refused(error) from None
        raise
