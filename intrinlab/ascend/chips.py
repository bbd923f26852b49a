"""The nine architectures. Everything that differs between them is in this one table."""

from __future__ import annotations

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import intrinlab as il
from intrinlab.errors import check_integer

_HALF, _BOTH = ("float16",), ("float16", "float32")


@dataclass(frozen=True)
class Chip:
    """What one architecture's vector core has. `ascend.CHIPS` holds one for each `arch`.

    `product` is its name, and `family` that of its records, "proposal" or "packed". Of the unified
    buffer's `buffer_kib`, a vector kernel can count on `vector_local_kib`. The sort and merge
    primitives take `score_dtypes`, and the composite Sort `sort_dtypes`. `has_full_sort`,
    `has_merge_result` and `has_sort32_config` say which calls and words exist. GatherMask has
    `gather_patterns` patterns, for elements of `gather_bits` bits.

    >>> ascend.CHIPS[2201].product, ascend.CHIPS[2201].family
    ('Ascend 910B', 'packed')
    """

    arch: int
    product: str
    family: str
    buffer_kib: int
    vector_local_kib: int
    score_dtypes: tuple[str, ...] = _BOTH
    sort_dtypes: tuple[str, ...] = _BOTH
    has_full_sort: bool = True
    has_merge_result: bool = True
    has_sort32_config: bool = False
    gather_patterns: int = 7
    gather_bits: tuple[int, ...] = (16, 32)

    def __str__(self) -> str:
        return f"arch {self.arch} ({self.product})"


_TABLE = (
    Chip(1001, "Ascend 910", "proposal", 256, 248, score_dtypes=_HALF, sort_dtypes=_HALF,
         has_full_sort=False, has_merge_result=False, gather_patterns=0),
    Chip(2002, "Ascend 310P", "proposal", 256, 248, gather_patterns=6),
    Chip(2201, "Ascend 910B", "packed", 192, 184),
    Chip(3002, "Ascend 310B", "packed", 248, 184),
    Chip(3003, "Kirin X90", "packed", 118, 118, sort_dtypes=_HALF),
    Chip(3102, "Ascend 610 Lite", "packed", 256, 184, score_dtypes=(), sort_dtypes=(),
         has_full_sort=False, has_merge_result=False),
    Chip(3113, "Kirin 9030", "packed", 118, 118, sort_dtypes=_HALF),
    Chip(3510, "Ascend 950", "packed", 248, 248, has_sort32_config=True, gather_bits=(8, 16, 32)),
    Chip(5102, "MC62", "packed", 248, 248),
)  # fmt: skip
CHIPS = MappingProxyType({chip.arch: chip for chip in _TABLE})


def find_chip(arch: Any) -> Chip:
    number = check_integer("arch", arch, 0, 9999)
    if number not in CHIPS:
        listed = ", ".join(map(str, CHIPS))
        raise il.ArgumentValueError(f"arch must be one of {listed}, not {number}")
    return CHIPS[number]
