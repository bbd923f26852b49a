"""Finished kernels: arrays in, NumPy arrays out. Each is written with `te` and `tir`."""

from intrinlab.kernels import microkernels
from intrinlab.kernels.matmul import matmul_int8
from intrinlab.kernels.packing import PackedWeights, pack_weights
from intrinlab.kernels.vector_math import exp, log

__all__ = ["PackedWeights", "exp", "log", "matmul_int8", "microkernels", "pack_weights"]
