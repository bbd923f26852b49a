"""Writes expressions as LLVM instructions."""

from __future__ import annotations

from typing import Any

from intrinlab import isa, tir
from intrinlab.backends.llvm import arithmetic
from intrinlab.backends.llvm.tiles import TileWriter, is_about_tiles
from intrinlab.backends.llvm.writer import (
    FunctionWriter,
    Value,
    c_parameter_type,
    constant,
    lane_numbers,
    memory_type_of,
    pad,
    padded,
    type_of,
    vector_of,
)  # fmt: skip
from intrinlab.tir import Buffer, Expr, Var
from intrinlab.tir.buffer import Access
from intrinlab.tir.op import ExternFunction, Primitive, Subroutine
from intrinlab.tir.operators import constant_value

_MOST_LANES_PICKED_IN_LINE = 16  # LLVM may turn these into one shuffle


class ExpressionWriter:
    """`values` holds each variable's value and each buffer's address. Accesses must be flat."""

    def __init__(self, declarations: dict[str, str] | None = None, fast_math: bool = False) -> None:
        self.out = FunctionWriter()
        self.values: dict[Var | Buffer, Value] = {}
        self.declarations = {} if declarations is None else declarations
        self.fast_math = fast_math
        self._known: dict[Expr, Value] = {}
        self._memory_is_stable = True
        self._tiles = TileWriter(self.out, self.value)

    def require(self, condition: Value, message: str) -> None:
        """Stop the function with `message` unless `condition` holds."""
        raise NotImplementedError

    def call_outside(self, result: str, name: str, *args: Value, suffix: str = "") -> Value:
        """Call a function that is not in this module, and declare it by the types of `args`."""
        types = ", ".join(arg.type for arg in args)
        self.declarations.setdefault(name, f"declare {result} @{name}({types})")
        return self.out.call(result, f"@{name}", *args, suffix=suffix)

    def forget_values(self, changes_memory: bool = False) -> None:
        """Start a statement. Within one, an expression that occurs twice is written once."""
        self._known = {}
        self._memory_is_stable = not changes_memory

    def value(self, expr: Expr) -> Value:
        if expr in self._known:
            return self._known[expr]
        result = self._write(expr)
        if not expr.has_effects and (self._memory_is_stable or not expr.reads_memory):
            self._known[expr] = result
        return result

    def _write(self, expr: Expr) -> Value:
        out = self.out
        dtype = expr.dtype
        if (number := constant_value(expr)) is not None:
            return constant(dtype, number.item())
        match expr:
            case Var():
                return self.values[expr]
            case tir.Binary(a, b):
                return arithmetic.binary(out, expr, self.value(a), self.value(b), self.fast_math)
            case tir.Not(a):
                return out.binary("xor", self.value(a), constant(dtype, -1))
            case tir.Cast(_, source):
                return arithmetic.cast(out, self.value(source), source.dtype, dtype)
            case tir.Reinterpret(_, source):
                return out.convert("bitcast", self.value(source), type_of(dtype))
            case tir.Select(condition, yes, no):
                return out.select(self.value(condition), self.value(yes), self.value(no))
            case tir.Conditional():
                return self._conditional(expr)
            case tir.Broadcast(element, lanes):
                return self._broadcast(self.value(element), lanes)
            case tir.Ramp(base, stride, lanes):
                first, step = (self._broadcast(self.value(x), lanes) for x in (base, stride))
                turns = lane_numbers(type_of(base.dtype), (i % 2**dtype.bits for i in range(lanes)))
                return out.binary("add", first, out.binary("mul", step, turns))
            case tir.Shuffle():
                return self._shuffle(expr)
            case tir.Permute():
                return self._permute(expr)
            case tir.Let(var, bound, body):
                self.values[var] = self.value(bound)
                self._known = {e: v for e, v in self._known.items() if var not in e.variables}
                return self.value(body)
            case tir.Require(condition, message, result):
                self.require(self.value(condition), message)
                return self.value(result)
            case tir.Load():
                return self._load(expr)
            case tir.AddressOf():
                return self._address(expr)[0]
        assert isinstance(expr, tir.Call), expr
        return self._call(expr)

    def _conditional(self, choice: tir.Conditional) -> Value:
        out = self.out
        labels = (out.label("then"), out.label("else"))
        end = out.label("chosen")
        arrivals = []
        out.branch(self.value(choice.condition), *labels)
        before = self._known
        for label, arm in zip(labels, (choice.true_value, choice.false_value), strict=True):
            out.start(label)
            self._known = dict(before)  # what one arm computes does not exist outside it
            arrivals.append(f"[{self.value(arm).name}, %{out.block}]")
            out.jump(end)
        self._known = before
        out.start(end)
        result = type_of(choice.dtype)
        return out.value(result, f"phi {result} {', '.join(arrivals)}")

    def _from_lanes(self, elements: list[Value]) -> Value:
        vector = Value(f"<{padded(len(elements))} x {elements[0].type}>", "poison")
        for lane, element in enumerate(pad(elements)):
            vector = self.out.value(vector.type, f"insertelement {vector}, {element}, i32 {lane}")
        return vector

    def _pick(self, element: str, a: Value, b: Value | None, lanes: Any) -> Value:
        order = lane_numbers("i32", lanes)
        other = b or Value(a.type, "poison")
        return self.out.value(
            order.type.replace("i32", element), f"shufflevector {a}, {other}, {order}"
        )

    def _broadcast(self, element: Value, lanes: int) -> Value:
        # LLVM knows a broadcast best in this form, from a vector that already has all the lanes.
        wide = vector_of(element.type, lanes)
        first = self.out.value(wide, f"insertelement {wide} poison, {element}, i32 0")
        return self._pick(element.type, first, None, [0] * lanes)

    def _shuffle(self, shuffle: tir.Shuffle) -> Value:
        element = type_of(shuffle.dtype.scalar)
        parts = [(self.value(vector), vector.dtype.lanes) for vector in shuffle.vectors]
        if all(lanes == 1 for _, lanes in parts):
            parts = [(self._from_lanes([value for value, _ in parts]), len(parts))]
        else:
            parts = [(value if n > 1 else self._from_lanes([value]), n) for value, n in parts]
        joined, count = parts[0]
        for part, lanes in parts[1:]:  # shufflevector takes two vectors of one length
            width = padded(max(count, lanes))
            a = self._pick(element, joined, None, (min(i, count - 1) for i in range(width)))
            b = self._pick(element, part, None, (min(i, lanes - 1) for i in range(width)))
            joined = self._pick(element, a, b, [*range(count), *range(width, width + lanes)])
            count += lanes
        if len(shuffle.indices) == 1:
            return self.out.value(element, f"extractelement {joined}, i32 {shuffle.indices[0]}")
        return self._pick(element, joined, None, shuffle.indices)

    def _permute(self, permute: tir.Permute) -> Value:
        table = self.value(permute.vector)
        size = permute.vector.dtype.lanes
        if size == 1:
            table = self._from_lanes([table])
        element = type_of(permute.dtype.scalar)
        lanes = permute.dtype.lanes
        picked = []
        # LLVM 22 can leave junk in the high half of a 64-bit position, and use it as an address.
        positions = self.value((permute.index.astype("int64") % size).astype("int16"))
        if lanes > _MOST_LANES_PICKED_IN_LINE:
            return self._permute_in_a_loop(table, positions, permute)
        for lane in range(lanes):
            position = positions
            if lanes > 1:
                position = self.out.value("i16", f"extractelement {positions}, i32 {lane}")
            picked.append(self.out.value(element, f"extractelement {table}, {position}"))
        return self._from_lanes(picked) if lanes > 1 else picked[0]

    def _permute_in_a_loop(self, table: Value, positions: Value, permute: tir.Permute) -> Value:
        """Go through memory: written out lane by lane, a few of these compile for a minute."""
        out = self.out
        dtype = permute.dtype
        element = memory_type_of(dtype.scalar)
        stored = memory_type_of(dtype)
        table = out.convert("zext", table, table.type.replace("i1>", "i8>"))
        source, places = out.slot(table.type, "table"), out.slot(positions.type, "positions")
        result = out.slot(stored, "picked")
        counter = out.slot("i64", "lane")
        for value, slot in [(table, source), (positions, places), (Value("i64", "0"), counter)]:
            out.do(f"store {value}, {slot}, align 8")
        head, end = out.label("pick"), out.label("end_pick")
        out.jump(head)
        out.start(head)
        lane = out.load("i64", counter)
        position = out.convert("zext", out.load("i16", out.field("i16", places, lane)), "i64")
        picked = out.load(element, out.field(element, source, position))
        out.do(f"store {picked}, {out.field(element, result, lane)}")
        out.do(f"store {out.binary('add', lane, 1)}, {counter}")
        out.branch(out.compare("icmp ult", lane, padded(dtype.lanes) - 1), head, end)
        out.start(end)
        lanes = out.value(stored, f"load {stored}, {result}, align 8")
        return out.convert("trunc", lanes, type_of(dtype))

    def _address(self, access: Access) -> tuple[Value, bool]:
        """Return the address of adjacent lanes and True, or one address a lane and False."""
        (index,) = access.indices
        if isinstance(index, tir.Ramp) and constant_value(index.stride) == 1:
            index = index.base
        element = memory_type_of(access.buffer.dtype.scalar)
        lanes = index.dtype.lanes
        text = f"getelementptr {element}, {self.values[access.buffer]}, {self.value(index)}"
        return self.out.value(vector_of("ptr", lanes), text), lanes == 1

    def _mask(self, predicate: Expr | None, lanes: int) -> Value:
        real = lane_numbers("i1", (int(lane < lanes) for lane in range(padded(lanes))))
        return real if predicate is None else self.out.binary("and", self.value(predicate), real)

    def _load(self, load: tir.Load) -> Value:
        dtype = load.dtype
        stored = memory_type_of(load.dtype)
        address, adjacent = self._address(load)
        align = f"align {dtype.bits // 8}"
        if adjacent and load.predicate is None and padded(dtype.lanes) == dtype.lanes:
            value = self.out.value(stored, f"load {stored}, {address}, {align}")
        else:
            value = self.out.call(
                stored,
                "@llvm.masked.load" if adjacent else "@llvm.masked.gather",
                f"{address.type} {align} {address.name}",
                self._mask(load.predicate, dtype.lanes),
                f"{stored} zeroinitializer",
            )
        if dtype.kind == "bool":
            return self.out.compare("icmp ne", value, Value(stored, "zeroinitializer"))
        return value

    def store(self, store: tir.Store) -> None:
        dtype = store.value.dtype
        value = self.out.convert("zext", self.value(store.value), memory_type_of(dtype))
        address, adjacent = self._address(store)
        align = f"align {dtype.bits // 8}"
        if adjacent and store.predicate is None and padded(dtype.lanes) == dtype.lanes:
            self.out.do(f"store {value}, {address}, {align}")
        else:
            function = "@llvm.masked.store" if adjacent else "@llvm.masked.scatter"
            mask = self._mask(store.predicate, dtype.lanes)
            self.out.call("void", function, value, f"{address.type} {align} {address.name}", mask)

    def _call(self, call: tir.Call) -> Value:
        op = call.op
        result = type_of(call.dtype)
        if isinstance(op, isa.Instruction) and op.llvm_form:
            return self.value(op.llvm_form(*call.args))
        if is_about_tiles(op):
            return self._tiles.call(call)
        args = [self.value(arg) for arg in call.args]
        if isinstance(op, ExternFunction):
            types = [c_parameter_type(arg.dtype) for arg in call.args]
            typed = [Value(kind, arg.name) for kind, arg in zip(types, args, strict=True)]
            # It may be a user's function that only shares its name with one that LLVM knows.
            return self.call_outside(result, op.name, *typed, suffix=" nobuiltin")
        if isinstance(op, Primitive) and op.name == "atomicrmw":
            opcode = "fadd" if call.dtype.is_float else "add"
            return self.out.value(result, f"atomicrmw {opcode} {args[0]}, {args[1]} seq_cst")
        if isinstance(op, Primitive):
            bits = self.out.convert("bitcast", args[0], f"i{call.args[0].dtype.lanes}")
            return self.out.convert("zext", bits, result)
        if isinstance(op, Subroutine):
            slots = [
                self.out.slot(kind, "", align=64) for kind in (*(x.type for x in args), result)
            ]
            for arg, slot in zip(args, slots, strict=False):
                self.out.do(f"store {arg}, {slot}, align 64")
            self.out.call("i32", f"@{op.name}", *slots)
            return self.out.value(result, f"load {result}, {slots[-1]}, align 64")
        # LLVM declares its own intrinsics, and picks the overload from the operands' types.
        name = op.llvm_name if isinstance(op, isa.Instruction) else op.name
        return self.out.call(result, f"@{name}", *args)
