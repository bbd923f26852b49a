"""Finished kernels: arrays in, NumPy arrays out. Each is written with `te` and `tir`."""

from intrinlab.kernels import logic, microkernels
from intrinlab.kernels.bitserial.layers import bitserial_conv2d, bitserial_matmul
from intrinlab.kernels.bitserial.planes import PackedBits, bitpack
from intrinlab.kernels.blocks.formats import quantize_blocks
from intrinlab.kernels.blocks.packing import PackedBlocks, pack_blocks
from intrinlab.kernels.blocks.product import matmul_blocks
from intrinlab.kernels.detection.pixel_grouping import pixel_group
from intrinlab.kernels.detection.pixel_inputs import PixelGroups
from intrinlab.kernels.detection.suppression import nms
from intrinlab.kernels.detection.valid_counts import get_valid_counts
from intrinlab.kernels.int8.fixed_point import q_multiply_shift_neon
from intrinlab.kernels.int8.layers import conv2d_int8, matmul_int8
from intrinlab.kernels.int8.packing import PackedWeights, pack_weights
from intrinlab.kernels.int8.quantization import Requantize, quantize_multiplier, requantize
from intrinlab.kernels.sorting.scores import sort_scores, top_k
from intrinlab.kernels.vector_math import exp, log

__all__ = [  # noqa: RUF022
    "matmul_int8", "conv2d_int8", "pack_weights", "PackedWeights",
    "quantize_multiplier", "requantize", "Requantize", "q_multiply_shift_neon",
    "quantize_blocks", "pack_blocks", "matmul_blocks", "PackedBlocks",
    "bitpack", "bitserial_matmul", "bitserial_conv2d", "PackedBits",
    "sort_scores", "top_k", "pixel_group", "PixelGroups",
    "get_valid_counts", "nms", "exp", "log", "logic", "microkernels",
]  # fmt: skip
