"""How OpenCL and CUDA spell what C does not have."""

from __future__ import annotations

from typing import NamedTuple


class Dialect(NamedTuple):
    preamble: str
    kernel: str
    helper: str
    pointer: str  # to an array in the device's memory
    restrict: str
    shared: str
    spaces: tuple[str, str]  # before a pointer's type: to the device's memory, and to a block's
    vector: str  # of a type and its parts
    barrier: str
    numbers: dict[str, str]  # of the block or the thread, by tag


def _integers(word: str) -> str:
    types = {8: "char", 16: "short", 32: "int", 64: word}
    lines = [
        f"typedef signed {x} int{n}_t; typedef unsigned {x} uint{n}_t;" for n, x in types.items()
    ]
    return "\n".join(lines)


DIALECTS = {
    "opencl": Dialect(
        preamble="#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n"
        + _integers("long"),
        kernel="__kernel void",
        helper="static inline",
        pointer="__global {} *",
        restrict="restrict ",
        shared="__local",
        spaces=("__global ", "__local "),
        vector="({})({})",
        barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
        numbers={
            f"{level}Idx.{axis}": f"get_{name}_id({number})"
            for level, name in (("block", "group"), ("thread", "local"))
            for number, axis in enumerate("xyz")
        },
    ),
    "cuda": Dialect(
        preamble=_integers("long long"),
        # Without the bound, a thread may get more registers than a whole block can have.
        kernel='extern "C" __global__ void __launch_bounds__({threads})',
        helper="static __device__ inline",
        pointer="{} *",
        restrict="__restrict__ ",
        shared="__shared__",
        spaces=("", ""),
        vector="make_{}({})",
        barrier="__syncthreads()",
        numbers={f"{x}Idx.{axis}": f"{x}Idx.{axis}" for x in ("block", "thread") for axis in "xyz"},
    ),
}
