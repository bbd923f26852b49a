"""The geometry of a convolution, which is a matrix product whose rows are windows of an image.

A window is not copied. It is a few *runs* of adjacent pixels in the padded image, so a table of
where each window starts and one of where its runs lie are all that a kernel needs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.errors import check_integer

Pair = tuple[int, int]

SLACK = 64  # elements after the last pixel, since a run is read in whole steps
_LEAST = {"stride": 1, "padding": 0, "dilation": 1}
_MOST_PADDED_ELEMENTS = 2**32  # the tables are uint32


def as_pair(name: str, value: Any) -> Sequence[Any]:
    """Return a value for the height and one for the width. `Windows.of` checks them."""
    if type(value) is int or not (
        isinstance(value, (tuple, list)) or math.prod(np.shape(value)) != 1
    ):
        return value, value
    if len(value) != 2:
        raise il.ArgumentValueError(
            f"{name} must be one integer, or a pair for height and width, not {value!r}"
        )
    return value


class Windows(NamedTuple):
    """`image` is the shape of an NHWC array, and `size` the filter's height and width."""

    image: tuple[int, ...]
    size: tuple[int, ...]
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    by_pixel: bool = False  # whether each pixel of a window is a run of its own

    @staticmethod
    def of(image: tuple[int, ...], weights: tuple[int, ...], *steps: Any) -> Windows:
        """`steps` are the two strides, the two paddings and the two dilations."""
        if len(weights) != 4 or 0 in weights[:2]:
            raise il.ArgumentValueError(
                f"w must have shape (height, width, inputs, outputs), not {weights}"
            )
        if len(image) != 4 or image[3] != weights[2]:
            raise il.ArgumentValueError(
                f"x must have shape (batch, height, width, {weights[2]}) to match w of shape "
                f"{weights}, not {image}"
            )
        stride, padding, dilation = (
            (check_integer(name, y, least, 2**31 - 1), check_integer(name, x, least, 2**31 - 1))
            for (name, least), y, x in zip(_LEAST.items(), steps[::2], steps[1::2], strict=True)
        )
        return Windows(image, weights[:2], stride, padding, dilation)

    @property
    def padded(self) -> tuple[int, int, int]:
        batch, height, width, _ = self.image
        return batch, height + 2 * self.padding[0], width + 2 * self.padding[1]

    @property
    def positions(self) -> tuple[int, ...]:
        """The output's batch, height and width."""
        batch, *sides = self.padded
        spans = [(self.size[i] - 1) * self.dilation[i] + 1 for i in range(2)]
        if sides[0] < spans[0] or sides[1] < spans[1]:
            raise il.ArgumentValueError(
                f"w spans {spans[0]} × {spans[1]} pixels, but x with its padding has only "
                f"{sides[0]} × {sides[1]}"
            )
        if math.prod(self.padded) * max(self.image[3], 1) > _MOST_PADDED_ELEMENTS:
            raise il.ArgumentValueError("with its padding, x is over the limit of 2**32 elements")
        return batch, *((sides[i] - spans[i]) // self.stride[i] + 1 for i in range(2))

    @property
    def runs(self) -> int:
        """A filter's row is one run, unless it is cut into its pixels."""
        return self.size[0] * (self.size[1] if self.by_pixel or self.dilation[1] > 1 else 1)

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Where in the padded image each window starts, and where each run does in a window."""
        _, height, width = self.padded

        def grid(counts: tuple[int, ...], steps: Pair) -> np.ndarray:
            image, y, x = np.indices(counts, np.int64, sparse=True)
            pixels = (image * height + y * steps[0]) * width + x * steps[1]
            return (pixels * self.image[3]).astype(np.uint32).ravel()

        runs = (1, self.size[0], self.runs // self.size[0])
        return grid(self.positions, self.stride), grid(runs, self.dilation)


def move_sign(value: tir.Expr, dtype: str) -> tir.Expr:
    """Convert a byte. Flipping its top bit moves it by 128 into the other sign's range."""
    flips = dtype not in (value.dtype, "int16")
    return (value.astype("uint8") ^ 128 if flips else value).astype(dtype)


@il.cached
def _build_padding(source: str, dtype: str, target: il.Target, engine: str) -> il.Kernel:
    images, height, width, top, left, size = map(
        te.size_var, ["images", "height", "width", "top", "left", "size"]
    )
    x = tir.decl_buffer((images, height, width), source, "x")
    fill = te.var("fill", source)
    ib = tir.ir_builder.create()
    out = ib.buffer_ptr(tir.decl_buffer((size,), dtype, "padded"))
    rows, row = height + 2 * top, width + 2 * left
    lanes = target.vector_bits // tir.as_dtype(dtype).bits

    def copy(start: tir.Expr, count: tir.Expr, value: Any) -> None:
        """The last vector overlaps the one before it, since AVX2 and NEON cannot mask bytes."""
        with ib.if_scope(count >= lanes), ib.for_range(0, (count + (lanes - 1)) // lanes) as i:
            first = tir.min(i * lanes, count - lanes)
            with ib.for_range(0, lanes, "lane", kind="vectorize") as lane:
                out[start + first + lane] = move_sign(value(first + lane), dtype)
        with ib.else_scope(), ib.for_range(0, count) as i:
            out[start + i] = move_sign(value(i), dtype)

    with ib.for_range(0, images, "image") as image:
        start = image * rows * row + top * row + left
        copy(image * rows * row, top * row + left, lambda _: fill)
        with ib.for_range(0, height, "y") as y:
            copy(start + y * row, width, lambda i: x[image, y, i])
            borders = tir.select(y + 1 < height, 2 * left, left)  # right, and the next row's left
            copy(start + y * row + width, borders, lambda _: fill)
        copy(start + height * row - left, top * row, lambda _: fill)
    copy(images * rows * row, size - images * rows * row, lambda _: fill)
    return il.build(ib.get(), [x, out.buffer, top, left, fill], target, "pad", engine=engine)


def make_padder(
    windows: Windows, fill: int, source: str, dtype: str, target: il.Target, engine: str
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives images a border of `fill`, in one flat array of `dtype`."""
    images, height, width, pixel = windows.image
    top, left = windows.padding
    allocation = math.prod(windows.padded) * pixel + SLACK, np.dtype(dtype)
    kernel = _build_padding(source, dtype, target, engine)

    def pad(x: np.ndarray) -> np.ndarray:
        padded = np.empty(*allocation)
        kernel(x.reshape(images, height, width * pixel), padded, top, left * pixel, fill)
        return padded

    return pad
