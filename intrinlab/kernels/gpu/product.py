"""The 8-bit product's kernels for a GPU: on tensor cores, or else with `dp4a` or its meaning.

A block of four warps takes a square of the result. It walks along K in steps of 64, which go
through shared memory, and fetches the next step into registers while it multiplies this one.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.kernels.common.loops import argument, variable
from intrinlab.kernels.gpu.threads import WARP, a_thread_each, ceil_div
from intrinlab.kernels.int8.quantization import Scaling, scalar_parameters
from intrinlab.kernels.microkernels.dot import declared
from intrinlab.tir import Expr
from intrinlab.tir.ir_builder import BufferPtr, IRBuilder

PIECE = 16  # the bytes that a thread moves at once
STEP = 64
PANEL = 128  # the weights' columns are padded to a multiple of this
_PIECES = STEP // PIECE
_ROW = STEP + PIECE  # padded, so that eight rows start in different banks
_WARPS = 4
_THREADS = _WARPS * WARP

# The row and the column of a total in its block's square, and its indices among those held.
Place = tuple[Expr, Expr, tuple[Expr, Expr]]


def instruction_for(target: il.Target, a_dtype: str, b_dtype: str) -> isa.Instruction:
    signs = "_".join("s8" if dtype == "int8" else "u8" for dtype in (a_dtype, b_dtype))
    tensor_cores = (declared(f"mma_{shape}_{signs}") for shape in ("m16n8k32", "m8n8k16"))
    return next(filter(target.supports, tensor_cores), declared(f"dp4a_{signs}"))


@il.cached
def build_product(
    a_dtype: str, b_dtype: str, scaling: Scaling | None, target: il.Target, engine: str
) -> il.Kernel:
    """`a` has rows of whole pieces, and `weights` and `column_sums` come from `build_packer`."""
    instruction = instruction_for(target, a_dtype, b_dtype)
    side = 128 if instruction.threads > 1 else 64
    stages = 1 if target.generation == 75 else 2  # two would leave room for only one block there
    M, N, pieces, steps, padded = map(te.size_var, ["M", "N", "pieces", "steps", "padded"])
    ib = tir.ir_builder.create()
    args: list[Any] = []
    out = argument(ib, args, "out", (M, N), scaling.dtype if scaling else "int32")
    a = argument(ib, args, "a", (M, pieces), f"{a_dtype}x{PIECE}")
    weights = argument(ib, args, "weights", (steps, padded, _PIECES), f"{b_dtype}x{PIECE}")
    column_sums, bias = (argument(ib, args, x, (N,), "int32") for x in ("column_sums", "bias"))
    args.append(zero_point := te.var("zero_point", "int32"))
    scales = [argument(ib, args, x, (N,), "int32") for x in ("multipliers", "shifts") if scaling]
    scalars = scalar_parameters() if scaling else []

    block, warp = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.y")
    ib.scope_attr(block, "thread_extent", ceil_div(M, side) * ceil_div(N, side))
    ib.scope_attr(warp, "thread_extent", _WARPS)
    top = block // ceil_div(N, side) * side
    left = block % ceil_div(N, side) * side

    # Past an edge, `a` repeats itself. Those rows are not stored, and the weights there are zero.
    def piece_of_a(step: Expr, row: Expr, piece: Expr) -> Expr:
        return a[tir.min(top + row, M - 1), tir.min(step * _PIECES + piece, pieces - 1)]

    def piece_of_b(step: Expr, row: Expr, piece: Expr) -> Expr:
        return weights[step, left + row, piece]

    both = [
        _Staged(ib, "a", a_dtype, piece_of_a, (stages, side, _ROW), warp),
        _Staged(ib, "b", b_dtype, piece_of_b, (stages, side, _ROW), warp),
    ]
    kind = _TensorCores if instruction.threads > 1 else _DotProducts
    totals = kind(ib, instruction, warp, target)
    for operand in both:
        operand.fetch(tir.const(0, "int64"))
    with ib.for_range(0, steps, "step") as step:
        for operand in both:
            operand.share(step % stages)
        ib.emit(tir.barrier())
        for operand in both:
            operand.fetch(tir.min(step + 1, steps - 1))
        totals.multiply(both[0].shared, both[1].shared, step % stages)
        if stages == 1:
            ib.emit(tir.barrier())
    # The arithmetic is outside the guard, so that a column's settings are loaded only once.
    with totals.each() as (_, column, place):
        n = tir.min(left + column, N - 1)
        # (a - z) @ b is a @ b - z * (the column sums of b).
        value = totals.held[place] + (bias[n] - zero_point * column_sums[n])
        if scaling:
            value = scaling.apply(value, *(each[n] for each in scales), *scalars)
        totals.held[place] = value.astype("int32")
    with totals.each() as (row, column, place):
        m, n = top + row, left + column
        with ib.if_scope(m < M), ib.if_scope(n < N):
            out[m, n] = totals.held[place].astype(out.dtype)
    # The wrapper has checked all that the indices depend on.
    program = ib.get(), [*args, *scalars]
    return il.build(*program, target, "matmul_int8", engine=engine, checked=False)


@contextlib.contextmanager
def _each_thread(ib: IRBuilder, warp: Expr) -> Iterator[Expr]:
    """Give a thread its number in the block. Outside this, the code is a whole warp's."""
    with ib.new_scope():
        ib.scope_attr(thread := te.thread_axis("threadIdx.x"), "thread_extent", WARP)
        yield warp * WARP + thread


@contextlib.contextmanager
def _grid(ib: IRBuilder, rows: int, columns: int) -> Iterator[tuple[Expr, Expr]]:
    with ib.for_range(0, rows, "i") as i, ib.for_range(0, columns, "j") as j:
        yield i, j


class _Staged:
    """One operand's way from `source(step, row, piece)`, through registers, to shared memory."""

    def __init__(
        self, ib: IRBuilder, name: str, dtype: str, source: Any, shape: Any, warp: Expr
    ) -> None:
        self.ib = ib
        self.source = source
        self.warp = warp
        self.shared = ib.allocate(dtype, shape, f"{name}_tile", scope="shared")
        self.fetched = ib.allocate("uint32x4", (shape[1] * _PIECES // _THREADS,), f"next_{name}")

    @contextlib.contextmanager
    def _each_piece(self) -> Iterator[tuple[Expr, Expr, Expr]]:
        with (
            _each_thread(self.ib, self.warp) as thread,
            self.ib.for_range(0, self.fetched.shape[0], "turn") as turn,
        ):
            yield turn, turn * (_THREADS // _PIECES) + thread // _PIECES, thread % _PIECES

    def fetch(self, step: Expr) -> None:
        with self._each_piece() as (turn, row, piece):
            self.fetched[turn] = tir.reinterpret("uint32x4", self.source(step, row, piece))

    def share(self, stage: Expr) -> None:
        with self._each_piece() as (turn, row, piece):
            value = tir.reinterpret(self.shared.dtype.with_lanes(PIECE), self.fetched[turn])
            self.ib.emit(self.shared.buffer.vstore([stage, row, piece * PIECE], value))


class _TensorCores:
    """A warp has 64 × 64 totals. They are written as plain loops, which `tensorize` deals out."""

    SIDE = 64

    def __init__(self, ib: IRBuilder, mma: isa.Instruction, warp: Expr, _: il.Target) -> None:
        self.ib = ib
        self.mma = mma
        self.top = warp // 2 * self.SIDE
        self.left = warp % 2 * self.SIDE
        self.held = ib.allocate("int32", (self.SIDE, self.SIDE), "totals")
        with _grid(ib, self.SIDE, self.SIDE) as (i, j):
            self.held[i, j] = 0

    def multiply(self, a: BufferPtr, b: BufferPtr, stage: Expr) -> None:
        ib = self.ib
        with ib.new_scope():
            ib.scope_attr(self.mma, "tensorize", "update")
            with _grid(ib, self.SIDE, self.SIDE) as (i, j), ib.for_range(0, STEP, "k") as k:
                x, y = a[stage, self.top + i, k], b[stage, self.left + j, k]
                self.held[i, j] += x.astype("int32") * y.astype("int32")

    @contextlib.contextmanager
    def each(self) -> Iterator[Place]:
        with _grid(self.ib, self.SIDE, self.SIDE) as (i, j):
            yield self.top + i, self.left + j, (i, j)


class _DotProducts:
    """A thread has 8 × 4 totals, in every eighth row and every sixteenth column of 64 × 64."""

    ROWS = 8
    COLUMNS = 4

    def __init__(self, ib: IRBuilder, dp4a: isa.Instruction, warp: Expr, target: il.Target) -> None:
        self.ib = ib
        self.warp = warp
        self.dot = dp4a if target.supports(dp4a) else dp4a.expand
        self.held = ib.allocate("int32", (self.ROWS, self.COLUMNS), "totals")
        with _grid(ib, self.ROWS, self.COLUMNS) as (i, j):
            self.held[i, j] = 0

    def multiply(self, a: BufferPtr, b: BufferPtr, stage: Expr) -> None:
        ib = self.ib

        def words(tile: BufferPtr, count: int, first: Expr, apart: int) -> BufferPtr:
            held = ib.allocate("uint32x4", (count,), "words")
            with ib.for_range(0, count, "row") as row:
                place = [stage, first + row * apart, piece * PIECE]
                lanes = tile.buffer.vload(place, tile.dtype.with_lanes(PIECE))
                held[row] = tir.reinterpret("uint32x4", lanes)
            return held

        with _each_thread(ib, self.warp) as thread, ib.for_range(0, _PIECES, "piece") as piece:
            rows = words(a, self.ROWS, thread // 16, 8)
            columns = words(b, self.COLUMNS, thread % 16, 16)
            with _grid(ib, self.ROWS, self.COLUMNS) as (i, j), ib.for_range(0, 4, "word") as word:
                x = tir.reinterpret(a.dtype.with_lanes(4), rows[i, word])
                y = tir.reinterpret(b.dtype.with_lanes(4), columns[j, word])
                self.held[i, j] = self.dot(self.held[i, j], x, y)

    @contextlib.contextmanager
    def each(self) -> Iterator[Place]:
        with (
            _each_thread(self.ib, self.warp) as thread,
            _grid(self.ib, self.ROWS, self.COLUMNS) as (i, j),
        ):
            yield thread // 16 + i * 8, thread % 16 + j * 16, (i, j)


@il.cached
def build_packer(dtype: str, target: il.Target, engine: str) -> il.Kernel:
    """Lay each step of each column of `b` out as 64 adjacent bytes, and add up the columns."""
    K, N, steps, padded = map(te.size_var, ["K", "N", "steps", "padded"])
    ib = tir.ir_builder.create()
    args: list[Any] = []
    b = argument(ib, args, "b", (K, N), dtype)
    weights = argument(ib, args, "weights", (steps, padded, _PIECES), f"{dtype}x{PIECE}")
    column_sums = argument(ib, args, "column_sums", (N,), "int32")
    with a_thread_each(ib, N) as n:
        column_sums[n] = 0
    with a_thread_each(ib, steps * padded) as place:
        step, n = place // padded, place % padded
        total = variable(ib, "total", 0, "int32")
        with ib.for_range(0, _PIECES, "piece") as piece:
            held = ib.allocate(f"{dtype}x{PIECE}", (1,), "held")
            with ib.for_range(0, PIECE, "byte") as byte:
                k = step * STEP + piece * PIECE + byte
                held[0, byte] = tir.if_then_else((k < K) & (n < N), b[k, n], 0)
                total[0] += held[0, byte].astype("int32")
            weights[step, n, piece] = held[0]
        with ib.if_scope(n < N):
            ib.emit(tir.atomic_add(tir.address_of(column_sums[n]), total[0]))
    return il.build(ib.get(), args, target, "pack_weights", engine=engine, checked=False)


@il.cached
def build_padder(dtype: str, target: il.Target, engine: str) -> il.Kernel:
    """Copy rows of any length into rows of whole pieces."""
    M, K, width = map(te.size_var, ["M", "K", "width"])
    ib = tir.ir_builder.create()
    args: list[Any] = []
    a = argument(ib, args, "a", (M, K), dtype)
    padded = argument(ib, args, "padded", (M, width), dtype)
    with a_thread_each(ib, M * width) as place:
        m, k = place // width, place % width
        padded[m, k] = tir.if_then_else(k < K, a[m, k], 0)
    return il.build(ib.get(), args, target, "pad_rows", engine=engine, checked=False)
