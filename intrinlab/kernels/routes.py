"""Chooses the microkernel and the register tile for an 8-bit dot product on a target."""

from __future__ import annotations

from typing import NamedTuple

import intrinlab as il
from intrinlab import isa, te
from intrinlab.kernels import microkernels

_NARROWEST_PANEL = 16


class Summary(NamedTuple):
    """What the choice depends on. `pairs_fit` says that `pmaddubsw` cannot saturate on them."""

    depth: int
    columns: int
    dtype: str
    pairs_fit: bool


class Route(NamedTuple):
    """`rows` × `columns` totals stay in registers, and each step takes `depth` values of k."""

    instruction: str | None
    bits: int
    depth: int
    rows: int
    columns: int

    def data_dtype(self, weight_dtype: str) -> str:
        """What the microkernel multiplies weights by. x86 wants opposite signs, and Arm equal."""
        if self.instruction in ("pmaddwd", None):
            return "int16"
        if self.instruction in ("vpdpbusd", "pmaddubsw"):
            return "uint8" if weight_dtype == "int8" else "int8"
        return weight_dtype

    def microkernel(self, weight_dtype: str) -> te.TensorIntrin | None:
        unsigned = weight_dtype == "uint8"
        match self.instruction:
            case "vpdpbusd":
                return microkernels.dot_16x4_u8_i8_i32_vnni(self.bits, swap_signs=unsigned)
            case "pmaddubsw":
                return microkernels.dot_16x4_u8_i8_i32_saturating(self.bits, swap_signs=unsigned)
            case "pmaddwd":
                return microkernels.dot_16x2_i16_i8_i32(self.bits, unsigned_weights=unsigned)
            case "sdot" if unsigned:
                return microkernels.dot_4x4_u8_u8_i32_udot()
            case "sdot":
                return microkernels.dot_4x4_i8_i8_i32_sdot()
            case "smull_s8":
                return microkernels.dot_4x2_i8_i8_i32_neon("aarch64", unsigned=unsigned)
            case "vmull_s8":
                return microkernels.dot_4x2_i8_i8_i32_neon("arm", unsigned=unsigned)
        return None


# Fastest first. A tile leaves registers for one row of weights, the data, and temporaries.
_ROUTES = [
    Route("vpdpbusd", 512, 4, 6, 64),
    Route("vpdpbusd", 256, 4, 6, 16),
    Route("pmaddubsw", 512, 4, 6, 64),
    Route("pmaddwd", 512, 2, 6, 64),
    Route("pmaddubsw", 256, 4, 5, 16),
    Route("pmaddwd", 256, 2, 5, 16),
    Route("pmaddubsw", 128, 4, 2, 16),
    Route("pmaddwd", 128, 2, 2, 16),
    Route("sdot", 128, 4, 6, 16),
    Route("smull_s8", 128, 2, 5, 16),
    Route("vmull_s8", 128, 2, 2, 16),
]
_PLAIN_VECTORS = Route(None, 128, 1, 4, 16)


def choose_route(target: il.Target, weights: Summary, saturating: bool) -> Route:
    """Return the fastest route that is exact for these weights, or else the saturating one."""
    for route in _ROUTES:
        saturates = route.instruction == "pmaddubsw"
        allowed = saturates if saturating else weights.pairs_fit or not saturates
        instruction = isa.lookup(f"{route.instruction}_{route.bits}")
        if allowed and instruction is not None and target.supports(instruction):
            is_narrow = weights.columns <= _NARROWEST_PANEL
            return route._replace(columns=_NARROWEST_PANEL) if is_narrow else route
    if saturating:
        raise il.ArgumentValueError(
            f"saturating=True needs pmaddubsw, which the target {target} lacks: "
            'use an x86 target such as "x86-avx2"'
        )
    return _PLAIN_VECTORS
