"""How a score and its index lie in memory, and the order in which scores are sorted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

PROPOSAL_FIELDS = ("x1", "y1", "x2", "y2", "score", "label")


class RecordLayout(NamedTuple):
    """One kind of record, measured in elements of the score's dtype."""

    family: str
    dtype: str
    width: int
    score_field: int
    index_fields: tuple[int, ...]  # where Sort puts the 32 bits of an index, low bits first
    block: int  # how many records one repeat sorts

    @property
    def nbytes(self) -> int:
        return self.width * np.dtype(self.dtype).itemsize


_TABLE = (
    RecordLayout("packed", "float16", width=4, score_field=0, index_fields=(2, 3), block=32),
    RecordLayout("packed", "float32", width=2, score_field=0, index_fields=(1,), block=32),
    RecordLayout("proposal", "float16", width=8, score_field=4, index_fields=(1, 5), block=16),
    RecordLayout("proposal", "float32", width=8, score_field=4, index_fields=(5,), block=16),
)
LAYOUTS = {(layout.family, layout.dtype): layout for layout in _TABLE}


def sort_keys(scores: np.ndarray) -> np.ndarray:
    """Integers that are smallest for the score that comes first.

    The two zeros tie. A NaN lies just beyond the infinity of its own sign.
    """
    bits = scores.view(f"i{scores.itemsize}")
    infinity = np.array(np.inf, scores.dtype).view(bits.dtype)
    magnitude = np.minimum(bits & np.iinfo(bits.dtype).max, infinity + 1)
    sign = bits >> (8 * bits.itemsize - 1)  # 0 or -1
    return sign - (magnitude ^ sign)
