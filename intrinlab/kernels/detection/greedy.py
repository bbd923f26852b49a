"""The kernel behind `nms`, in the builder's IR: each box is tested against those kept so far."""

from __future__ import annotations

import numpy as np

import intrinlab as il
from intrinlab import te, tir
from intrinlab.kernels.common.loops import set_bits, variable, where
from intrinlab.kernels.detection.formulas import corners, overlap, real_for
from intrinlab.tir import Expr
from intrinlab.tir.ir_builder import BufferPtr, IRBuilder

_GROUP = 64  # kept boxes tested at a time
_NOWHERE = 2**14 - 1  # an outline that starts here is beyond every box
_HASHED = 8  # boxes at a time
_MOST_CELLS = 2**16


def _coarse(coordinates: Expr) -> Expr:
    """An int16 that never falls as a coordinate rises, and small enough to subtract another from.

    It is a float's own bits: nine of the fraction, and exponents from -12 to 19.
    """
    bits = tir.reinterpret("int32x4", coordinates.astype("float32"))
    size = tir.min(tir.max(((bits & 0x7FFFFFFF) >> 14) - ((127 - 12) << 9), 0), _NOWHERE - 1)
    return tir.select(bits < 0, -size, size).astype("int16")


def _hash(boxes: Expr, labels: Expr | int, box_format: str) -> Expr:
    """16 bits for each box, the same for most that are alike in place, size and class."""
    a, b, c, d = (boxes.astype("float32")[field::4] for field in range(4))
    # Twice the centre, and the sides.
    x, y, *sides = (a + a, b + b, c, d) if box_format == "center" else (a + c, b + d, c - a, d - b)
    words = f"uint32x{_HASHED}"
    exponent = tir.reinterpret(words, abs(sides[0]) + abs(sides[1])) & 0x7F800000
    # Adding a number this large rounds the centre to a grid about as coarse as the box.
    large = tir.reinterpret(x.dtype, exponent + (23 << 23 | 1 << 22))
    column, row = (tir.reinterpret(words, each + large) for each in (x, y))
    return (column * 0xC13FA9A9 + row * 0x91E10DA5 + labels * 0x9E3779B9) >> 16


def _place_in_cells(
    ib: IRBuilder, boxes: tir.Buffer, classes: tir.Buffer | None, box_format: str, cells: Expr
) -> BufferPtr:
    """Each box's cell. It is only a hint, so those after the last whole vector share one."""
    n = boxes.shape[0]
    cell_of = ib.allocate("uint16", (n,), "cell_of")
    with ib.for_range(0, n // _HASHED, "vector") as vector:
        first, one = vector * _HASHED, tir.const(1, "int64")
        some = ib.let("some", ib.buffer_ptr(boxes)[tir.Ramp(4 * first, one, 4 * _HASHED)])
        indices = tir.Ramp(first, one, _HASHED)
        mixed = _hash(some, 0 if classes is None else classes[indices].astype("uint32"), box_format)
        cell_of[indices] = (mixed * cells.astype("uint32") >> 16).astype("uint16")
    with ib.for_range(n // _HASHED * _HASHED, n) as i:
        cell_of[i] = 0
    return cell_of


@il.cached
def build_greedy(
    dtype: tir.DType,
    box_format: str,
    has_classes: bool,
    has_quota: bool,
    target: il.Target,
    engine: str,
) -> il.Kernel:
    n, room = te.size_var("n"), te.size_var("room")
    most = room - 1  # the result's last element is for the count
    quota = te.var("quota", "int64")
    threshold = te.var("threshold", real_for(dtype))
    boxes = tir.decl_buffer((n, 4), dtype, "boxes")
    order, classes = (tir.decl_buffer((te.size_var(),), "int64", x) for x in ("order", "classes"))
    result = tir.decl_buffer((room,), "int64", "result")
    ib = tir.ir_builder.create()
    # Most boxes do not even touch, which 16 bits of each side are enough to see.
    outlines = ib.allocate("int16", (most // _GROUP + 1, 4, _GROUP), "outlines").buffer
    kept_classes = ib.allocate("int64", (most if has_quota else 0,), "kept_classes")
    # Boxes crowd around an object, so the kept box that last won in a cell will likely win again.
    cells = ib.let("cells", tir.min(room, _MOST_CELLS))
    suspects = ib.allocate("int64", (cells,), "suspects")
    cell_of = _place_in_cells(ib, boxes, classes if has_classes else None, box_format, cells)
    found = variable(ib, "found", 0)

    def box_at(index: Expr | int) -> Expr:
        return ib.let("box", corners(boxes, index, box_format))

    def beats(other: Expr, index: Expr, box: Expr) -> Expr:
        meet, ratio = overlap(box_at(other), box)
        wins = meet & (ratio > threshold)
        return wins & (classes[other] == classes[index]) if has_classes else wins

    def outline_of(box: Expr) -> Expr:
        # Measured from the first box, coordinates keep their detail wherever the image lies.
        origin = box_at(0)[[0, 1, 0, 1]]
        return ib.let("outline", _coarse(box - tir.select(abs(origin) < np.inf, origin, 0)))

    def find_winner(index: Expr, box: Expr, outline: Expr) -> Expr:
        """A kept box that beats this one, or else this one."""
        winner = variable(ib, "winner", index)
        with ib.for_range(0, (found[0] + (_GROUP - 1)) // _GROUP, "group") as group:
            sides = [outlines.vload([group, i, 0], f"int16x{_GROUP}") for i in range(4)]
            # Any negative gap sets the sign bit, so one comparison serves for four.
            x, y = ((outline[i + 2] - sides[i]) | (sides[i + 2] - outline[i]) for i in (0, 1))
            with set_bits(ib, tir.mask_to_bits((x | y) >= 0)) as lane:
                other = ib.let("other", result[group * _GROUP + lane])
                winner[0] = tir.select(beats(other, index, box), other, winner[0])
            with ib.if_scope(winner[0] != index):
                ib.break_loop()
        return ib.let("winner", winner[0])

    def has_room(index: Expr) -> Expr:
        label = ib.let("label", classes[index])
        taken = variable(ib, "taken", 0)
        with where(ib, found[0], lambda i: kept_classes[i] == label):
            taken[0] += 1
        kept_classes[found[0]] = label
        return taken[0] < quota

    def keep(index: Expr, outline: Expr) -> None:
        group, lane = found[0] // _GROUP, found[0] % _GROUP
        with ib.if_scope(lane == 0):
            for i in range(4):
                ib.emit(outlines.vstore([group, i, 0], tir.const(_NOWHERE, f"int16x{_GROUP}")))
        for i in range(4):
            ib.emit(outlines.vstore([group, i, lane], outline[i]))
        ib.emit(result.vstore([found[0]], index))
        found[0] += 1

    with ib.for_range(0, cells, kind="vectorize") as i:
        suspects[i] = -1
    with ib.for_range(0, order.shape[0], "rank") as rank:
        with ib.if_scope(found[0] == most):
            ib.break_loop()
        index = ib.let("index", order[rank])
        later = order[tir.min(rank + 8, order.shape[0] - 1)]
        ib.emit(tir.prefetch(tir.address_of(boxes[later, 0])))
        box = box_at(index)
        cell = ib.let("cell", cell_of[index].astype("int64"))
        suspect = ib.let("suspect", suspects[cell])
        with ib.if_scope((suspect < 0) | ~beats(tir.max(suspect, 0), index, box)):
            outline = outline_of(box)
            winner = find_winner(index, box, outline)
            with ib.if_scope(winner != index):
                suspects[cell] = winner
            with ib.else_scope(), ib.if_scope(has_room(index) if has_quota else True):
                keep(index, outline)
                suspects[cell] = index
    ib.emit(result.vstore([most], found[0]))
    args = [boxes, order, classes, result, threshold, quota]
    # The wrapper has checked the shapes, and the order comes from our own sort.
    return il.build(ib.get(), args, target, "nms", engine=engine, checked=False)
