"""Each family on each engine: its share of the long run's seeds, and its count in `make test`."""

from types import ModuleType
from typing import NamedTuple

from fuzz import (
    barriers,
    chains,
    computations,
    expressions,
    extremes,
    indices,
    instructions,
    intrinsics,
    launches,
    loops,
    matrices,
    reductions,
    scans,
    tensor_cores,
    totals,
    warps,
)


class Row(NamedTuple):
    family: ModuleType
    engine: str
    weight: int
    count: int

    @property
    def name(self):
        return self.family.__name__.removeprefix("fuzz.")


MIX = [
    Row(launches, "opencl-quick", 170, 60),
    Row(launches, "opencl", 8, 5),
    Row(launches, "gpu-interpreter", 75, 200),
    Row(launches, "llvm", 15, 15),
    Row(launches, "nvrtc", 8, 5),
    Row(chains, "interpreter", 210, 120),
    Row(chains, "llvm", 100, 50),
    Row(chains, "c", 3, 5),
    Row(computations, "interpreter", 25, 40),
    Row(computations, "llvm", 15, 30),
    Row(computations, "portable", 2, 6),
    Row(computations, "assembled", 2, 2),
    Row(computations, "c", 2, 6),
    Row(computations, "emulator", 2, 8),
    Row(totals, "interpreter", 80, 40),
    Row(totals, "llvm", 40, 20),
    Row(totals, "gpu-interpreter", 30, 25),
    Row(totals, "opencl-quick", 40, 10),
    Row(totals, "nvrtc", 2, 3),
    Row(reductions, "interpreter", 20, 15),
    Row(reductions, "llvm", 15, 12),
    Row(reductions, "c", 1, 3),
    Row(reductions, "gpu-interpreter", 10, 10),
    Row(reductions, "gpu-portable", 8, 6),
    Row(reductions, "opencl-quick", 8, 4),
    Row(scans, "interpreter", 12, 10),
    Row(scans, "llvm", 8, 6),
    Row(scans, "gpu-interpreter", 5, 5),
    Row(scans, "gpu-portable", 4, 4),
    Row(scans, "opencl-quick", 4, 3),
    Row(intrinsics, "interpreter", 70, 60),
    Row(intrinsics, "llvm", 50, 30),
    Row(instructions, "interpreter", 30, 20),
    Row(instructions, "llvm", 25, 20),
    Row(instructions, "portable", 5, 8),
    Row(instructions, "emulator", 5, 8),
    Row(matrices, "interpreter", 15, 10),
    Row(matrices, "portable", 5, 3),
    Row(extremes, "llvm", 60, 60),
    Row(extremes, "interpreter", 10, 10),
    Row(extremes, "opencl-quick", 20, 8),
    Row(extremes, "c", 2, 4),
    Row(loops, "llvm", 50, 120),
    Row(loops, "interpreter", 30, 120),
    Row(barriers, "opencl", 5, 15),
    Row(barriers, "llvm", 3, 8),
    Row(barriers, "gpu-interpreter", 3, 15),
    Row(warps, "gpu-interpreter", 6, 10),
    Row(warps, "gpu-portable", 6, 5),
    Row(warps, "opencl-quick", 6, 4),
    Row(warps, "nvrtc", 2, 2),
    Row(tensor_cores, "gpu-interpreter", 3, 2),
    Row(tensor_cores, "opencl-quick", 2, 1),
    Row(expressions, "interpreter", 10, 60),
    Row(expressions, "llvm", 10, 40),
    Row(expressions, "portable", 2, 8),
    Row(expressions, "assembled", 2, 3),
    Row(expressions, "c", 3, 12),
    Row(expressions, "emulator", 4, 15),
    Row(expressions, "opencl", 1, 5),
    Row(indices, "", 50, 250),
]
# Without those that are written by hand with the builder, or are bare expressions.
SCHEDULED = {row.name for row in MIX} - {"loops", "barriers", "warps", "expressions", "indices"}
