"""Transposes a batch of matrices, which takes images between NCHW and NHWC."""

from __future__ import annotations

import intrinlab as il
from intrinlab import te, tir


@il.cached
def build_transpose(dtype: str, target: il.Target, engine: str) -> il.Kernel:
    """Return `kernel(x, out)`, for `(batch, rows, columns)` and `(batch, columns, rows)`."""
    batch, rows, columns = map(te.size_var, ["batch", "rows", "columns"])
    x = tir.decl_buffer((batch, rows, columns), dtype, "x")
    out = tir.decl_buffer((batch, columns, rows), dtype, "out")
    side = 128 // x.dtype.bits  # every CPU interleaves 128 bits in one instruction
    vector = x.dtype.with_lanes(side)
    in_turns = [lane + side * which for lane in range(side) for which in (0, 1)]
    ib = tir.ir_builder.create()

    def transpose_square(matrix: tir.Expr, row: tir.Expr, column: tir.Expr) -> None:
        """Interleaving the upper half with the lower, log2(side) times, transposes a square."""
        square = [ib.let("row", x.vload([matrix, row + i, column], vector)) for i in range(side)]
        for _ in range(side.bit_length() - 1):
            square = [
                ib.let("mixed", tir.Shuffle((square[i], square[i + side // 2]), tuple(half)))
                for i in range(side // 2)
                for half in (in_turns[:side], in_turns[side:])
            ]
        for i, values in enumerate(square):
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
