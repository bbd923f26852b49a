"""An emulator of Ascend's sort instructions and vector cores, in NumPy.

It follows the vendor's documents and source. None of it was compared with a device.
"""

from intrinlab.ascend.chips import CHIPS, Chip
from intrinlab.ascend.core import Core, launch
from intrinlab.ascend.grouping import pixel_group, tile_pixels
from intrinlab.ascend.memory import Tensor
from intrinlab.ascend.pictures import draw_buffer, draw_layouts, draw_merges, draw_records
from intrinlab.ascend.pixel_worker import PixelWorker
from intrinlab.ascend.queues import Queue
from intrinlab.ascend.streaming import sort, top_k
from intrinlab.ascend.trace import Step, Trace
from intrinlab.ascend.words import decode_word, encode_word

__all__ = [  # noqa: RUF022
    "Core", "Tensor", "Queue", "launch", "CHIPS", "Chip",
    "Trace", "Step", "encode_word", "decode_word",
    "sort", "top_k", "pixel_group", "PixelWorker", "tile_pixels",
    "draw_layouts", "draw_records", "draw_buffer", "draw_merges",
]  # fmt: skip
