"""The two limits of a kernel: how fast its instructions issue, and how fast its bytes move."""

from __future__ import annotations

import functools

import numpy as np
from case import Ceiling, Setting

import intrinlab as il
from intrinlab import bench, isa, te, tir
from intrinlab.kernels import microkernels


@functools.cache
def dot_peak(target: str, seven_bits: bool = False) -> bench.Peak:
    """The quickest exact way to multiply bytes and add them up."""
    cpu = il.Target(target)
    for name in ("tdpbusd", "vpdpbusd_512", "vpdpbusd_256", "smmla_128", "sdot_128"):
        if cpu.supports(instruction := isa.lookup(name)):
            return bench.peak(instruction, cpu)
    if cpu.arch != "x86":
        return bench.peak(microkernels.dot_4x2_i8_i8_i32_neon(cpu.arch), cpu)
    if seven_bits:
        return bench.peak(microkernels.dot_16x4_u8_i8_i32_saturating(cpu.vector_bits), cpu)
    return bench.peak(microkernels.dot_16x2_i16_i8_i32(cpu.vector_bits), cpu)


def issuing(peak: bench.Peak, operations: float, setting: Setting) -> Ceiling:
    return Ceiling(peak.run, operations / peak.operations / setting.threads)


@functools.cache
def _build_stream(target: str) -> il.Kernel:
    """Each turn of the loop reads `reads` lines of 64 bytes and writes `writes`."""
    turns, reads, writes = map(te.size_var, ("turns", "reads", "writes"))
    source = tir.decl_buffer((turns, reads), "uint64x8", "source")
    sink = tir.decl_buffer((turns, writes), "uint64x8", "sink")
    ib = tir.ir_builder.create()
    with ib.for_range(0, turns, kind="parallel") as turn:
        seen = ib.allocate("uint64x8", (1,), "seen")
        seen[0] = tir.const(0, "uint64x8")
        with ib.for_range(0, reads) as line:
            seen[0] = seen[0] ^ source[turn, line]
        with ib.for_range(0, writes) as line:
            ib.buffer_ptr(sink)[turn, line] = seen[0]
    return il.build(ib.get(), [source, sink], target, "stream")


def streaming(read: int, written: int, setting: Setting) -> Ceiling:
    """Read and write that many bytes and do nothing else, in whichever cache holds them."""
    turns = max(1, max(read, written) // 16384)
    shapes = [(turns, max(1, round(size / 64 / turns)), 8) for size in (read, written)]
    source, sink = (il.aligned_empty(shape, np.uint64) for shape in shapes)
    source[...] = 1
    return Ceiling(functools.partial(_build_stream(setting.target), source, sink))
