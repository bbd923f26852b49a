"""The classic tensor intrinsics.

Each function returns a `te.TensorIntrin` for `tensorize`, which prints its operands and its code.
It is named for its shape (outputs × values of k) and its types (data, weights, out).
"""

from intrinlab.kernels.microkernels.arm import (
    dot_4x2_i8_i8_i32_neon,
    dot_4x4_i8_i8_i32_sdot,
    dot_4x4_u8_u8_i32_udot,
    popcount_8xk_u8_u8_i32_neon,
)
from intrinlab.kernels.microkernels.x86 import (
    dot_16x2_i16_i8_i32,
    dot_16x4_u8_i8_i32_exact,
    dot_16x4_u8_i8_i32_saturating,
    dot_16x4_u8_i8_i32_vnni,
    dot_128x2_u8_i8_i16_saturating,
)

__all__ = [
    "dot_4x2_i8_i8_i32_neon",
    "dot_4x4_i8_i8_i32_sdot",
    "dot_4x4_u8_u8_i32_udot",
    "dot_16x2_i16_i8_i32",
    "dot_16x4_u8_i8_i32_exact",
    "dot_16x4_u8_i8_i32_saturating",
    "dot_16x4_u8_i8_i32_vnni",
    "dot_128x2_u8_i8_i16_saturating",
    "popcount_8xk_u8_u8_i32_neon",
]
