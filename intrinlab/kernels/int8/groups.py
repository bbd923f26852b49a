"""Makes a grouped convolution an ordinary one, in which a panel reads only part of each pixel.

A panel's columns belong to a few neighbouring groups. It reads the input channels of all of those,
and a column has zeros for the channels that are not its own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from intrinlab.kernels.int8.packing import PackedWeights


def first_groups(outputs: int, groups: int, columns: int) -> tuple[np.ndarray, int]:
    """Return the first group that each panel of `columns` reads, and how many they all read."""
    starts, each = np.arange(0, outputs, columns), max(1, outputs // groups)
    first, last = starts // each, (np.minimum(starts + columns, outputs) - 1) // each
    count = int((last - first).max(initial=0)) + 1
    return np.minimum(first, groups - count), count


def lay_out_groups(weights: PackedWeights, groups: int, *layout: Any) -> tuple[np.ndarray, ...]:
    """What `weights._lay_out(*layout)` gives for one group."""
    height, width, inputs, outputs = weights.shape
    _, _, columns, _ = layout
    first, count = first_groups(outputs, groups, columns)
    n = np.arange(outputs)
    spread = np.zeros((height, width, count, inputs, outputs), weights.dtype)
    by_output = np.moveaxis(weights._matrix().reshape(weights.shape), 3, 0)
    spread[:, :, n // max(1, outputs // groups) - first[n // columns], :, n] = by_output
    spread = spread.reshape(height, width, count * inputs, outputs)
    weights._operands[groups, *layout] = PackedWeights("w", spread, None)._lay_out(*layout)
    return weights._operands[groups, *layout]
