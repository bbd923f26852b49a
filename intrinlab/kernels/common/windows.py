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
from intrinlab.errors import check_choice, check_integer

SLACK = 64  # elements after the last pixel, since a run is read in whole steps
_MOST_PADDED_ELEMENTS = 2**32  # the tables are uint32


def _is_one(value: Any) -> bool:
    return not isinstance(value, (tuple, list)) and math.prod(np.shape(value)) == 1


def as_pair(name: str, value: Any) -> Sequence[Any]:
    """Return a value for the height and one for the width. `Windows.of` checks them."""
    if type(value) is int or _is_one(value):
        return value, value
    if len(value) != 2:
        raise il.ArgumentValueError(
            f"{name} must be one integer, or a pair for height and width, not {value!r}"
        )
    return value


def as_sides(padding: Any) -> Sequence[Any]:
    """Return a padding for the top, left, bottom and right. `Windows.of` checks them."""
    if type(padding) in (int, str) or _is_one(padding):
        return padding, padding, padding, padding
    if len(padding) not in (2, 4):
        raise il.ArgumentValueError(
            "padding must be one integer, a pair for height and width, (top, left, bottom, right) "
            f'or "same", not {padding!r}'
        )
    return padding if len(padding) == 4 else (*padding, *padding)


def _checked(name: str, values: Sequence[Any], least: int) -> tuple[int, ...]:
    return tuple(check_integer(name, value, least, 2**31 - 1) for value in values)


class Windows(NamedTuple):
    """`image` is the shape of an NHWC array, and `size` the filter's height and width."""

    image: tuple[int, ...]
    size: tuple[int, ...]
    stride: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (0, 0, 0, 0)  # top, left, bottom, right
    dilation: tuple[int, ...] = (1, 1)
    by_pixel: bool = False  # whether each pixel of a window is a run of its own

    @staticmethod
    def of(
        image: tuple[int, ...], weights: tuple[int, ...], *steps: Any, groups: int = 1
    ) -> Windows:
        """`steps` are the two strides, the four paddings and the two dilations."""
        if len(weights) != 4 or 0 in weights[:2]:
            raise il.ArgumentValueError(
                f"w must have shape (height, width, inputs, outputs), not {weights}"
            )
        if len(image) != 4 or image[3] != weights[2] * groups:
            raise il.ArgumentValueError(
                f"x must have shape (batch, height, width, {weights[2] * groups}) to match w of "
                f"shape {weights}, not {image}"
            )
        stride, dilation = _checked("stride", steps[:2], 1), _checked("dilation", steps[6:], 1)
        windows = Windows(image, weights[:2], stride, dilation=dilation)
        if all(isinstance(side, str) for side in steps[2:6]):
            check_choice("padding", steps[2], ["same"])
            return windows._replace(padding=windows._same_padding())
        return windows._replace(padding=_checked("padding", steps[2:6], 0))

    def _same_padding(self) -> tuple[int, ...]:
        """Enough for a window to start at every stride. The odd pixel goes after the image."""
        height, width = (
            max(0, (side - 1) // stride * stride + span - side)
            for side, stride, span in zip(self.image[1:3], self.stride, self.spans, strict=True)
        )
        return height // 2, width // 2, height - height // 2, width - width // 2

    @property
    def spans(self) -> list[int]:
        """A window's height and width in the image."""
        return [(self.size[i] - 1) * self.dilation[i] + 1 for i in range(2)]

    @property
    def padded(self) -> tuple[int, int, int]:
        batch, height, width, _ = self.image
        top, left, bottom, right = self.padding
        return batch, top + height + bottom, left + width + right

    @property
    def positions(self) -> tuple[int, ...]:
        """The output's batch, height and width."""
        batch, *sides = self.padded
        spans = self.spans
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

        def grid(counts: tuple[int, ...], steps: tuple[int, ...]) -> np.ndarray:
            image, y, x = np.indices(counts, np.int64, sparse=True)
            pixels = (image * height + y * steps[0]) * width + x * steps[1]
            return (pixels * self.image[3]).astype(np.uint32).ravel()

        runs = (1, self.size[0], self.runs // self.size[0])
        return grid(self.positions, self.stride), grid(runs, self.dilation)


def move_sign(value: tir.Expr, dtype: str) -> tir.Expr:
    """Convert a byte. Flipping its top bit moves it by 128 into the other sign's range."""
    flips = dtype not in (value.dtype.scalar, "int16")
    return (value.astype("uint8") ^ 128 if flips else value).astype(dtype)


@il.cached
def _build_padding(source: str, dtype: str, target: il.Target, engine: str) -> il.Kernel:
    images, height, width, size = map(te.size_var, ["images", "height", "width", "size"])
    top, left, bottom, right = sides = [te.size_var(x) for x in ("top", "left", "bottom", "right")]
    x = tir.decl_buffer((images, height, width), source, "x")
    fill = te.var("fill", source)
    ib = tir.ir_builder.create()
    out = ib.buffer_ptr(tir.decl_buffer((size,), dtype, "padded"))
    rows, row = top + height + bottom, left + width + right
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
        copy(image * rows * row, top * row + tir.select(height > 0, left, 0), lambda _: fill)
        with ib.for_range(0, height, "y") as y:
            copy(start + y * row, width, lambda i: x[image, y, i])
            borders = right + tir.select(y + 1 < height, left, 0)  # and the next row's left
            copy(start + y * row + width, borders, lambda _: fill)
        copy(start + height * row - left, bottom * row, lambda _: fill)
    copy(images * rows * row, size - images * rows * row, lambda _: fill)
    return il.build(ib.get(), [x, out.buffer, *sides, fill], target, "pad", engine=engine)


def make_padder(
    windows: Windows, fill: int, source: str, dtype: str, target: il.Target, engine: str
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives images a border of `fill`, in one flat array of `dtype`."""
    images, height, width, pixel = windows.image
    top, left, bottom, right = windows.padding
    scalars = top, left * pixel, bottom, right * pixel, fill
    allocation = math.prod(windows.padded) * pixel + SLACK, np.dtype(dtype)
    kernel = _build_padding(source, dtype, target, engine)

    def pad(x: np.ndarray) -> np.ndarray:
        padded = np.empty(*allocation)
        kernel(x.reshape(images, height, width * pixel), padded, *scalars)
        return padded

    return pad
