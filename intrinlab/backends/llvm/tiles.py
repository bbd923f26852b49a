"""AMX's tiles in LLVM IR, where they have a type of their own and every call states their shape.

LLVM can convert between tiles and vectors, but then spills totals in some loops, and aborts on
others. So a tile stays a tile from call to call, and anything else goes through the stack.

A product traps unless its three tiles are in different registers, which LLVM does not know. So each
load is marked with its role, which keeps equal loads for different roles from being merged.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from intrinlab import tir
from intrinlab.backends.llvm.writer import FunctionWriter, Value, type_of
from intrinlab.isa.operands import TILE_ROW_BYTES, TILE_ROWS, uses_tiles
from intrinlab.tir import Expr
from intrinlab.tir.op import Op, Primitive
from intrinlab.tir.rewrite import find

_TILE = "x86_amx"
_ROWS, _BYTES, _ADJACENT = f"i16 {TILE_ROWS}", f"i16 {TILE_ROW_BYTES}", f"i64 {TILE_ROW_BYTES}"
# LLVM takes these calls to touch any memory, and so would load a tile again for each of its uses.
_READS = " nounwind willreturn memory(argmem: read)"
# A product that touched none would be moved past other tiles' loads, until the registers ran out.
_COMPUTES = " nounwind willreturn memory(inaccessiblemem: readwrite)"


def is_about_tiles(op: Op) -> bool:
    return uses_tiles(op) or (isinstance(op, Primitive) and op.name.startswith("tile_"))


def holds_tiles(loop: tir.For) -> bool:
    """Whether it multiplies tiles and stores none, so that its totals stay in them."""
    ops = [call.op for call in find(loop.body, tir.Call)]
    return any(map(uses_tiles, ops)) and not any(op.name == "tile_store" for op in ops)


def _as_bytes(value: Expr) -> Any:
    """A tile has no dtype, so reinterpreting it changes nothing."""
    return _as_bytes(value.value) if isinstance(value, tir.Reinterpret) else value


class TileWriter:
    """Writes the tile instructions, and the moves that `passes/move_tiles.py` leaves."""

    def __init__(self, out: FunctionWriter, value: Callable[[Expr], Value]) -> None:
        self.out = out
        self.value = value
        self.variables: dict[Expr, Value] = {}  # by their number

    def call(self, call: tir.Call) -> Value:
        out = self.out
        if call.dtype != "void":
            slot = out.slot(type_of(call.dtype), "", align=64)
            self._store(slot, _ADJACENT, self._tile(call, "result"))
            return out.value(type_of(call.dtype), f"load {type_of(call.dtype)}, {slot}, align 64")
        *place, source = call.args
        if call.op.name == "tile_set":
            tile = self._tile(source, f"variable {place[0]}", may_share=False)
            out.do(f"store {tile}, {self._variable(*place)}")
        else:
            tile = self._tile(source, "result")
            self._store(*map(self.value, place), tile)
        return Value("void", "")

    def _tile(self, source: Expr, role: str, may_share: bool = True) -> Value:
        """Unless it `may_share` a variable's register, it gets a copy."""
        out = self.out
        source = _as_bytes(source)
        is_tile = isinstance(source, tir.Call) and is_about_tiles(source.op)
        if not is_tile or (source.op.name == "tile_get" and not may_share):
            vector = self.value(source)
            slot = out.slot(vector.type, "", align=64)
            out.do(f"store {vector}, {slot}, align 64")
            return self._load(role, slot, _ADJACENT)
        if uses_tiles(source.op):
            args = list(map(_as_bytes, source.args))
            tiles = [
                self._tile(x, f"operand {n}", x not in {*args[:n]}) for n, x in enumerate(args)
            ]
            name = f"@{source.op.llvm_name}"
            return out.call(_TILE, name, _ROWS, _BYTES, _BYTES, *tiles, suffix=_COMPUTES)
        if source.op.name == "tile_get":
            return out.load(_TILE, self._variable(*source.args))
        if source.op.name == "tile_zero":
            return out.call(_TILE, "@llvm.x86.tilezero.internal", _ROWS, _BYTES)
        return self._load(role, *map(self.value, source.args))

    def _variable(self, number: Expr) -> Value:
        if number not in self.variables:
            self.variables[number] = self.out.slot("[1024 x i8]", "tile", align=64)
        return self.variables[number]

    def _load(self, role: str, *place: object) -> Value:
        name = "@llvm.x86.tileloadd64.internal"
        return self.out.call(_TILE, name, _ROWS, _BYTES, *place, suffix=f'{_READS} "{role}"')

    def _store(self, *place_and_tile: object) -> None:
        self.out.call("void", "@llvm.x86.tilestored64.internal", _ROWS, _BYTES, *place_and_tile)
