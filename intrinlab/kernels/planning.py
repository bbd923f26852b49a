"""What a matmul and a convolution settle from types and shapes, once for repeated calls."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import intrinlab as il
from intrinlab.errors import check_choice, check_integer, check_type
from intrinlab.kernels.borders import visible_runs
from intrinlab.kernels.packing import RANGES, Layout, PackedWeights, Visible
from intrinlab.kernels.product import build_product
from intrinlab.kernels.quantization import Requantize, Variant
from intrinlab.kernels.routes import Route, Summary, choose_route
from intrinlab.kernels.tiling import prefetch_bytes, task_size
from intrinlab.kernels.windows import Windows

Shape = tuple[int, ...]
Settings = tuple[int, Variant | None, int, str | il.Target, str]  # see `settings`


class Plan(NamedTuple):
    kernel: il.Kernel
    route: Route
    layout: Layout
    visible: Visible
    scalars: tuple[int, ...]
    room_for_bias: tuple[int, int]
    dtype: np.dtype[Any]  # of the result

    def operands(self, weights: PackedWeights, requantize: Requantize | None) -> tuple[Any, ...]:
        """The kernel's arguments after its output, its rows and the bias."""
        common = weights._panels(self.layout), weights._column_sums(self.visible), *self.scalars
        if requantize is None:
            return common
        return common + requantize._for_channels(weights.shape[-1]) + requantize._scalars

    def checked_bias(self, bias: Any, columns: int) -> np.ndarray | None:
        if bias is None:
            return None
        values, (low, high) = il.as_array("bias", bias, np.int32), self.room_for_bias
        if values.shape != (columns,):
            raise il.ArgumentValueError(f"bias must have shape {(columns,)}, not {values.shape}")
        if columns and (values.item(values.argmin()) < low or values.item(values.argmax()) > high):
            raise il.ArgumentValueError(
                f"bias could overflow int32 when it is added to the products: for this K it must "
                f"lie between {low} and {high}"
            )
        return values


def settings(zero_point: Any, requantize: Any, target: Any, engine: Any) -> Settings:
    """Make the arguments that both products take fit for a cache's key. `make_plan` checks them."""
    if type(zero_point) is not int:
        zero_point = check_integer("input_zero_point", zero_point, -128, 255)
    if not type(target) is type(engine) is str:
        target = il.Target(target)
        check_choice("engine", engine, il.ENGINES)
    if requantize is not None:
        check_type("requantize", requantize, Requantize, "a kernels.Requantize")
    return zero_point, requantize and requantize._variant, il.get_num_threads(), target, engine


def make_plan(
    rows: int,
    windows: Windows | None,
    a_dtype: str,
    weights: Summary,
    saturating: bool,
    how: Settings,
) -> Plan:
    """Without `windows`, the rows are those of a matrix."""
    zero_point, requantize, threads, target, engine = how
    check_integer("input_zero_point", zero_point, *RANGES[a_dtype])
    check_choice("engine", engine, il.ENGINES)
    target = il.Target(target)
    depth, columns, b_dtype, _ = weights
    if saturating and (a_dtype, b_dtype) != ("uint8", "int8"):
        raise il.ArgumentTypeError(
            f"saturating=True needs a of uint8 and b of int8, not {a_dtype} and {b_dtype}"
        )
    room = _room_for_bias(depth, a_dtype, b_dtype, zero_point)
    route = choose_route(target, weights, saturating)
    data_dtype = route.data_dtype(b_dtype)
    if data_dtype not in (a_dtype, "int16"):  # the data is moved by 128
        zero_point += 128 if a_dtype == "int8" else -128
    reading = "staged" if data_dtype != a_dtype or depth % route.depth else "direct"
    runs, visible = 1, np.ones((1, 1), bool)
    if windows is not None:  # padding converts the image
        a_dtype, reading, runs, visible = data_dtype, "windows", windows.runs, visible_runs(windows)
    kernel = build_product(a_dtype, b_dtype, reading, route, requantize, target, engine)
    row_bytes = depth * np.dtype(data_dtype).itemsize
    tile_bytes = route.rows * row_bytes // (windows.size[0] if windows else 1)  # windows overlap
    counts = -(-rows // route.rows), -(-columns // route.columns)
    task = task_size(*counts, tile_bytes, max(rows, 16) * depth * columns, threads)
    dtype = np.dtype(requantize.dtype if requantize else "int32")
    layout = runs, route.depth, route.columns
    scalars = zero_point, *task, prefetch_bytes(rows) // (route.depth * route.columns)
    return Plan(kernel, route, layout, tuple(map(bytes, visible)), scalars, room, dtype)


def _room_for_bias(depth: int, a_dtype: str, b_dtype: str, zero_point: int) -> tuple[int, int]:
    """Return the range of what can be added to any sum of products without overflow."""
    products = [(x - zero_point) * w for x in RANGES[a_dtype] for w in RANGES[b_dtype]]
    low, high = min(products), max(products)
    limit = min((2**31 - 1) // max(high, 1), 2**31 // max(-low, 1))
    if depth > limit:
        raise il.ArgumentValueError(
            f"K = {depth} could overflow int32: for {a_dtype} times {b_dtype} with "
            f"input_zero_point {zero_point}, K may be at most {limit}"
        )
    return -(2**31) - depth * low, 2**31 - 1 - depth * high
