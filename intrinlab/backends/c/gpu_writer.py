"""What makes C quick on a GPU: 32-bit indices, wide accesses, arrays in registers, and PTX."""

from __future__ import annotations

import json
from typing import Any

from intrinlab import tir
from intrinlab.arith.simplifier import Simplifier
from intrinlab.backends.c.dialects import DIALECTS
from intrinlab.backends.c.helpers import CNames, memory_type_of
from intrinlab.backends.c.indices import Indices
from intrinlab.backends.c.statements import StatementWriter
from intrinlab.errors import CompileError
from intrinlab.passes.warps.registers import Assembly
from intrinlab.tir import DType, Expr, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.launch import Launch, has_barrier, has_warp_call
from intrinlab.tir.operators import constant_value
from intrinlab.tir.rewrite import allocated_buffers, find, rebuild, rewrite

_INT32 = tir.as_dtype("int32")
_WORD_TYPES = {16: "uint4", 8: "uint2", 4: "uint32_t"}  # by their bytes
_CONSTRAINTS = {"float32": "f", "float64": "d", "int64": "l", "uint64": "l", "uint16": "h"}
_MOST_BYTES_IN_REGISTERS = 1024
_MOST_TURNS_UNROLLED = 256


class GPUWriter(StatementWriter):
    """Unless `assuming`, the code suits any sizes. Buffers start at multiples of 16 bytes."""

    must_go_on = False  # after a failed check, when it may touch only the first of any elements

    def __init__(
        self, symbol: str, names: CNames, scope: Simplifier, root: Launch, language: str,
        assuming: bool,
    ) -> None:  # fmt: skip
        super().__init__(symbol, names, scope, ())
        self.language = language
        self.dialect = DIALECTS[language]
        self.indices = Indices([x for x in root.variables if assuming and scope.is_index(x)])
        self.private = {x for x in allocated_buffers(root) if x.scope != "shared"}
        self._lane_by_lane: set[Any] = set()  # the masked accesses of a ragged edge

    # Indices

    def declared_dtype(self, var: Var) -> DType:
        return _INT32 if self.indices.fits_int32(var) else var.dtype

    def parameter(self, var: Var) -> str:
        """Declare a scalar argument, and if it fits in 32 bits, a copy for the code to use."""
        name = self.names[var]
        if self.indices.fits_int32(var):
            self.variable(_INT32, name, f"il_wide_{name}")
            name = f"il_wide_{name}"
        return f"{memory_type_of(var.dtype)} {name}"

    def note_definition(self, var: Var, value: Expr) -> None:
        self.indices.define(var, value)

    def _arithmetic(self, node: tir.Binary) -> str:
        if not (node.dtype == "int64" and self.scope.is_index(node)):
            return super()._arithmetic(node)
        divisor = int(node.b) if isinstance(node.b, tir.IntImm) else 0
        if node.symbol in ("//", "%") and 0 < divisor < 2**31 and divisor.bit_count() == 1:
            step = f">> {divisor.bit_length() - 1}" if node.symbol == "//" else f"& {divisor - 1}"
            return f"({self.operand(node.a)} {step})"
        fits = self.indices.fits_int32
        if not isinstance(node, tir.Add | tir.Sub | tir.Mul):
            dtype = _INT32 if fits(node) and fits(node.a) and fits(node.b) else node.dtype
            return self._binary(node.symbol, dtype, self.value(node.a), self.value(node.b))
        if fits(node):
            return super()._arithmetic(node)
        return f"(int64_t){self.operand(node.a)} {node.symbol} {self.operand(node.b)}"

    # Loops

    def note_loop(self, loop: tir.For, start: Expr) -> None:
        self.indices.define_loop(loop.loop_var, start, loop.extent)
        is_short = self._turns_unrolled(loop) <= _MOST_TURNS_UNROLLED
        if self.language == "cuda" and self._gains_by_unrolling(loop) and is_short:
            self.line("#pragma unroll")

    def _gains_by_unrolling(self, loop: tir.For) -> bool:
        """A thread's own array can be registers only if all of its indices become constants.

        And the loads for one turn's warp instructions can then start during the turn before.
        """
        if not isinstance(loop.extent, tir.IntImm):
            return False
        return (has_warp_call(loop) and not has_barrier(loop)) or any(
            loop.loop_var in access.offset.variables
            and int(access.buffer.size) * access.buffer.dtype.bits <= 8 * _MOST_BYTES_IN_REGISTERS
            for access in find(loop.body, Access)
            if access.buffer in self.private
        )

    def _turns_unrolled(self, stmt: Any) -> int:
        inside = [self._turns_unrolled(x) for x in stmt.children if isinstance(x, tir.Stmt)]
        is_unrolled = isinstance(stmt, tir.For) and self._gains_by_unrolling(stmt)
        return max(inside, default=1) * (int(stmt.extent) if is_unrolled else 1)

    # Wide loads and stores

    def _width(self, access: Any) -> int | None:
        """The bytes that one instruction can move of `access`, if that is several elements."""
        (index,) = access.indices
        dtype = access.buffer.dtype
        if not (isinstance(index, tir.Ramp) and constant_value(index.stride) == 1):
            return None
        if access.buffer in self.private or access in self._lane_by_lane or self.must_go_on:
            return None
        if (dtype.kind == "bool" and isinstance(access, tir.Load)) or (
            access.predicate is not None and _all(access.predicate) is None
        ):
            return None
        size = dtype.bits // 8
        widths = (n for n in _WORD_TYPES if n > size and index.lanes * size % n == 0)
        return next((n for n in widths if self.indices.is_multiple(index.base, n // size)), None)

    def _pieces(self, access: Any, width: int, array: str, qualifier: str) -> list[Any]:
        """Each piece of memory, with the words of `array` that it matches."""
        (index,) = access.indices
        start = f"&{self.element(access.buffer, self.value(index.base))}"
        space = self.dialect.spaces[access.buffer.scope == "shared"]
        pointer = f"(({space}{qualifier}{_WORD_TYPES[width]} *){start})"
        words = width // 4
        count = index.lanes * access.buffer.dtype.bits // 8 // width
        return [
            (f"{pointer}[{n}]", [f"{array}[{n * words + word}]" for word in range(words)])
            for n in range(count)
        ]

    def _write(self, expr: Expr) -> str:
        load = expr.value if isinstance(expr, tir.Reinterpret) else expr
        if not isinstance(load, tir.Load) or (width := self._width(load)) is None:
            return super()._write(expr)
        words = Var("words", _as_words(load).dtype)
        if load.predicate is not None:
            is_all_or_none = isinstance(load.predicate, tir.Broadcast)
            rest = tir.const(0, words.dtype) if is_all_or_none else _as_words(load)
            whole = _as_words(rebuild(load, predicate=None))
            self._lane_by_lane.add(load)
            choice = tir.Conditional(_all(load.predicate), whole, rest)  # type: ignore[arg-type]
            self.variable(words.dtype, self.names[words], self._conditional(choice))
            self._lane_by_lane.remove(load)
        elif words.dtype.lanes == 1:
            ((piece, _),) = self._pieces(load, width, "", "const ")
            self.variable(words.dtype, self.names[words], piece)
        else:
            self.variable(words.dtype, self.names[words])
            for piece, parts in self._pieces(load, width, self.names[words], "const "):
                fields = ["il_piece"] if width == 4 else [f"il_piece.{x}" for x in "xyzw"]
                copies = " ".join(f"{a} = {b};" for a, b in zip(parts, fields, strict=False))
                self.line(f"{{ {_WORD_TYPES[width]} il_piece = {piece}; {copies} }}")
        return super()._write(tir.reinterpret(expr.dtype, words))

    def _store(self, store: tir.Store) -> None:
        mask = store.predicate
        if (width := self._width(store)) is None:
            super()._store(store)
        elif mask is None:
            is_bool = store.value.dtype.scalar == "bool"
            value = store.value.astype("uint8") if is_bool else store.value
            array = self._array(_as_words(value))
            for piece, parts in self._pieces(store, width, array, ""):
                joined = ", ".join(parts)
                vector = self.dialect.vector.format(_WORD_TYPES[width], joined)
                self.line(f"{piece} = {joined if width == 4 else vector};")
        else:

            def unmasked(node: Any) -> Any:
                has_mask = isinstance(node, tir.Load | tir.Store) and node.predicate is mask
                return rebuild(node, predicate=None) if has_mask else None

            edge = {x for x in find(store, tir.Load | tir.Store) if x.predicate is mask}
            rest = None if isinstance(mask, tir.Broadcast) else store
            self._lane_by_lane |= edge
            self.write(tir.IfThenElse(_all(mask), rewrite(store, unmasked), rest))  # type: ignore[arg-type]
            self._lane_by_lane -= edge

    # PTX

    def assembly(self, call: tir.Call) -> str:
        op = call.op
        assert isinstance(op, Assembly)
        inputs = []
        for position, arg in enumerate(call.args):
            if position in op.immediates:
                inputs.append(f'"n"({int(arg)})')
            elif position in op.loads:
                inputs.append(f'"r"((uint32_t)__cvta_generic_to_shared({self._address(op, arg)}))')
            else:
                inputs += _registers("", self.stored(arg), arg.dtype)
        result = self.variable(call.dtype, self._temporary())
        outputs = _registers("=", result, call.dtype)
        parts = [json.dumps(op.text), ", ".join(outputs), ", ".join(inputs)]
        parts += ['"memory"'] if op.loads else []
        self.line(f"asm{'' if op.pure and not op.loads else ' volatile'}({' : '.join(parts)});")
        return result

    def _address(self, op: Assembly, arg: Expr) -> str:
        while isinstance(arg, tir.Reinterpret | tir.Require):
            if isinstance(arg, tir.Require):
                self.require(self.value(arg.condition), arg.message)
            arg = arg.value
        if isinstance(arg, tir.Load) and arg.buffer.scope == "shared" and arg.predicate is None:
            (index,) = arg.indices
            is_run = arg.dtype.lanes == 1 or (
                isinstance(index, tir.Ramp) and constant_value(index.stride) == 1
            )
            step = min(arg.dtype.lanes & -arg.dtype.lanes, 128 // arg.dtype.bits)
            if is_run and self.indices.is_multiple(index[0], step, may_assume=False):
                return f"&{self.element(arg.buffer, self.value(index[0]))}"
        raise CompileError(
            f"{op.name} reads an operand from memory itself, so that must be a load of adjacent "
            f"elements of a shared buffer, from a multiple of their number, and `{arg}` is not"
        )


def _as_words(value: Expr) -> Expr:
    return tir.reinterpret(f"uint32x{value.dtype.total_bits // 32}", value)


def _all(mask: Expr) -> Expr | None:
    """Whether every lane of a ragged edge's mask is true. None means that it is no such mask."""
    match mask:
        case tir.Broadcast(condition):
            return condition
        case tir.LT(tir.Ramp(_, tir.IntImm(_, 1)) as lanes, tir.Broadcast(limit)):
            return tir.all(lanes.base < limit, lanes.base + (lanes.lanes - 1) < limit)
        case tir.And(a, b):
            first, second = _all(a), _all(b)
            return None if first is None or second is None else first & second
    return None


def _registers(mode: str, text: str, dtype: DType) -> list[str]:
    """`text` is that of a variable, or of one lane of an array."""
    constraint = mode + _CONSTRAINTS.get(dtype.scalar, "r")
    cast = "(int64_t)" if dtype == "int64" and not mode else ""  # it may be kept in 32 bits
    lanes = [text.replace("[lane]", f"[{lane}]") for lane in range(dtype.lanes)]
    return [f'"{constraint}"({cast}{lane})' for lane in lanes]
