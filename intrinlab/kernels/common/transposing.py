"""Transposes a batch of matrices, which takes images between NCHW and NHWC."""

from __future__ import annotations

import intrinlab as il
from intrinlab import te, tir


def interleave(rows: list[tir.Expr]) -> list[tir.Expr]:
    """Return the first lane of each row, then the second of each, and so on, in as many vectors.

    The number of rows is a power of two. Zipping the first half of them with the second, once for
    each doubling, does it. A CPU zips only within blocks of 128 bits, so a longer row is first
    dealt out among its blocks.
    """
    count, lanes, block = len(rows), rows[0].dtype.lanes, 128 // rows[0].dtype.bits
    share = block // count
    dealt = [
        (turn * (lanes // block) + which) * share + i
        for which in range(lanes // block)
        for turn in range(count)
        for i in range(share)
    ]
    halves = [
        tuple(
            start + half + i + lanes * row
            for start in range(0, lanes, block)
            for i in range(block // 2)
            for row in (0, 1)
        )
        for half in (0, block // 2)
    ]
    rows = [row[dealt] for row in rows]
    for _ in range(count.bit_length() - 1):
        pairs = zip(rows[: count // 2], rows[count // 2 :], strict=True)
        rows = [tir.Shuffle(pair, half) for pair in pairs for half in halves]
    return rows


@il.cached
def build_transpose(dtype: str, target: il.Target, engine: str) -> il.Kernel:
    """Return `kernel(x, out)`, for `(batch, rows, columns)` and `(batch, columns, rows)`."""
    batch, rows, columns = map(te.size_var, ["batch", "rows", "columns"])
    x = tir.decl_buffer((batch, rows, columns), dtype, "x")
    out = tir.decl_buffer((batch, columns, rows), dtype, "out")
    side = 128 // x.dtype.bits
    vector = x.dtype.with_lanes(side)
    ib = tir.ir_builder.create()

    def transpose_square(matrix: tir.Expr, row: tir.Expr, column: tir.Expr) -> None:
        square = [x.vload([matrix, row + i, column], vector) for i in range(side)]
        for i, values in enumerate(interleave([ib.let("row", each) for each in square])):
            ib.emit(out.vstore([matrix, column + i, row], values))

    with ib.for_range(0, batch, "matrix") as matrix:
        with (
            ib.if_scope((rows >= side) & (columns >= side)),
            ib.for_range(0, (rows + (side - 1)) // side) as i,
            ib.for_range(0, (columns + (side - 1)) // side) as j,
        ):  # the last square overlaps the one before it
            transpose_square(
                matrix, tir.min(i * side, rows - side), tir.min(j * side, columns - side)
            )
        with ib.else_scope(), ib.for_range(0, rows) as i, ib.for_range(0, columns) as j:
            ib.buffer_ptr(out)[matrix, j, i] = x[matrix, i, j]
    return il.build(ib.get(), [x, out], target, "transpose", engine=engine, checked=False)
