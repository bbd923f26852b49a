"""Writes expressions as C.

A vector's text is that of one lane, in terms of the variable `lane`. It is stored in an array only
where lanes meet each other, or where it is used more than once.
"""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterator

from intrinlab import tir
from intrinlab.arith.simplifier import Simplifier
from intrinlab.backends.c import helpers
from intrinlab.backends.c.helpers import CNames, literal, type_of
from intrinlab.errors import CompileError
from intrinlab.tir import DType, Expr
from intrinlab.tir.buffer import Access
from intrinlab.tir.op import ExternFunction
from intrinlab.tir.operators import constant_value
from intrinlab.tir.rewrite import walk

_HELPER_NAMES = {
    "+": "add", "-": "sub", "*": "mul", "//": "floordiv", "%": "floormod", "<<": "shl", ">>": "shr",
    "min": "min", "max": "max",
}  # fmt: skip
_LONGEST_TEXT = 160


def pointer_name(name: str) -> str:
    """The global through which C calls a function that `externs=` supplies."""
    return f"il_extern_{name}"


def _wrapped(text: str) -> str:
    """`text` as an operand: in brackets, unless it is a name, a call or an element."""
    outline = text
    while (shorter := re.sub(r"\([^()\[\]]*\)|\[[^()\[\]]*\]", "", outline)) != outline:
        outline = shorter
    return text if re.fullmatch(r"[\w.]*", outline) else f"({text})"


class ExpressionWriter:
    helper_qualifier = "static inline"

    def __init__(
        self, symbol: str, names: CNames, scope: Simplifier, supplied: Collection[str]
    ) -> None:
        self.symbol = symbol
        self.names = names
        self.scope = scope
        self.supplied = supplied
        self.lines: list[str] = []
        self.indent = 1
        self._temporaries = 0
        self.declarations: dict[str, str] = {}
        self._known: dict[Expr, str] = {}
        self._uses: Counter[object] = Counter()
        self._memory_is_stable = True

    def require(self, condition: str, message: str) -> None:
        raise NotImplementedError

    def line(self, text: str) -> None:
        self.lines.append("    " * self.indent + text)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{".strip())
        known, self._known = self._known, dict(self._known)
        self.indent += 1
        yield
        self.indent -= 1
        self._known = known
        self.line("}")

    def begin_statement(self, roots: list[Expr]) -> None:
        nodes = {node for root in roots for node in walk(root)}
        self._uses = Counter(child for node in nodes for child in node.children)
        self._known = {}
        self._memory_is_stable = not any(root.has_effects for root in roots)

    def each_lane(self, lanes: int, statement: str) -> None:
        loop = f"for (int64_t lane = 0; lane < {lanes}; ++lane) " if lanes > 1 else ""
        self.line(loop + statement)

    def variable(self, dtype: DType, name: str, text: str | None = None) -> str:
        """Declare `name`, set it to `text` if given, and return how to read it."""
        if dtype.lanes == 1:
            self.line(f"{type_of(dtype)} {name}{'' if text is None else f' = {text}'};")
            return name
        self.line(f"{type_of(dtype)} {name}[{dtype.lanes}];")
        if text is not None:
            self.each_lane(dtype.lanes, f"{name}[lane] = {text};")
        return f"{name}[lane]"

    def stored(self, expr: Expr, text: str | None = None) -> str:
        text = self.value(expr) if text is None else text
        is_variable = re.fullmatch(r"il_t\d+(\[lane\])?", text) or isinstance(expr, tir.Var)
        whole = expr.dtype.lanes == 1 or text.endswith("[lane]")
        return text if is_variable and whole else self.variable(expr.dtype, self._temporary(), text)

    def _temporary(self) -> str:
        self._temporaries += 1
        return f"il_t{self._temporaries}"

    def _array(self, expr: Expr) -> str:
        text = self.stored(expr)
        return text.removesuffix("[lane]") if expr.dtype.lanes > 1 else f"(&{text})"

    def value(self, expr: Expr) -> str:
        if expr in self._known:
            return self._known[expr]
        text = self._write(expr)
        unstable = expr.has_effects or (expr.reads_memory and not self._memory_is_stable)
        shared = self._uses[expr] > 1 and expr.depth > 3 and not isinstance(expr, tir.Ramp)
        if expr.dtype == "void":
            if isinstance(expr, tir.Call):
                self.line(f"{text};")
        elif unstable or shared or len(text) > _LONGEST_TEXT:
            text = self.stored(expr, text)
        if not unstable:
            self._known[expr] = text
        return text

    def operand(self, expr: Expr) -> str:
        return _wrapped(self.value(expr))

    def _helper(self, name: str, result: DType, params: str, body: str, *args: str) -> str:
        name = f"il_{name}_{result.scalar}"
        if name == self.symbol:  # the kernel may be called add_int32 too
            name += "_"
        self.declarations[name] = (
            f"{self.helper_qualifier} {type_of(result)} {name}({params}) {{ {body} }}"
        )
        return f"{name}({', '.join(args)})"

    def _binary(self, symbol: str, dtype: DType, a: str, b: str) -> str:
        params = f"{type_of(dtype)} a, {type_of(dtype)} b"
        body = helpers.binary_body(symbol, dtype)
        return self._helper(_HELPER_NAMES[symbol], dtype, params, body, a, b)

    def _write(self, expr: Expr) -> str:
        dtype = expr.dtype
        if (number := constant_value(expr)) is not None:
            return literal(dtype, number.item())
        match expr:
            case tir.Var():
                return f"{self.names[expr]}[lane]" if dtype.lanes > 1 else self.names[expr]
            case tir.Binary():
                return self._arithmetic(expr)
            case tir.Not(a):
                inverse = "!" if dtype.kind == "bool" else f"({type_of(dtype)})~"
                return inverse + self.operand(a)
            case tir.Cast(_, source) if source.dtype.is_float and dtype.is_integer:
                wide = (source.dtype.computed_in or source.dtype).scalar
                body = helpers.saturate_body(wide, dtype.scalar)
                name, param = f"saturate_{wide}_to", f"{type_of(wide)} a"
                return self._helper(name, dtype, param, body, self.value(source))
            case tir.Cast(_, source) if dtype.kind == "bool":
                return f"{self.operand(source)} != 0"
            case tir.Cast(_, source):
                return f"({type_of(dtype)}){self.operand(source)}"
            case tir.Reinterpret(_, source):
                return self._reinterpret(source, dtype)
            case tir.Select(condition, yes, no):
                return f"{self.operand(condition)} ? {self.operand(yes)} : {self.operand(no)}"
            case tir.Conditional():
                return self._conditional(expr)
            case tir.Broadcast(element):
                return self.stored(element) if element.reads_memory else self.value(element)
            case tir.Ramp(base, stride):
                if constant_value(base) == 0 and constant_value(stride) == 1:
                    return f"({type_of(dtype)})lane"
                if self.scope.is_index(base) and constant_value(stride) == 1:
                    return f"{self.value(base)} + lane"
                step = self._binary("*", dtype, self.value(stride), "lane")
                return self._binary("+", dtype, self.value(base), step)
            case tir.Shuffle():
                return self._shuffle(expr)
            case tir.Permute(vector, index):
                position = self.value(index.astype("int64") % vector.dtype.lanes)
                return f"{self._array(vector)}[{position}]"
            case tir.Let(var, bound, body):
                self.define(var, bound)
                return self.value(body)
            case tir.Require(condition, message, result):
                self.require(self.value(condition), message)
                return self.value(result)
            case tir.Load(predicate=mask):
                read = f"{self.place(expr)} != 0" if dtype.kind == "bool" else self.place(expr)
                return read if mask is None else f"{self.operand(mask)} ? {read} : 0"
            case tir.AddressOf():
                return f"(void *)&{self.place(expr)}"
        assert isinstance(expr, tir.Call), expr
        return self._call(expr)

    def define(self, var: tir.Var, value: Expr) -> None:
        text = self.value(value)
        self.names.forget(var)  # an unrolled body defines the same variable many times
        self._known = {e: known for e, known in self._known.items() if var not in e.variables}
        self.note_definition(var, value)
        self.variable(self.declared_dtype(var), self.names[var], text)
        self.scope = self.scope.with_let(var, value)

    def note_definition(self, var: tir.Var, value: Expr) -> None:
        """For a writer that may keep `var` in a narrower dtype."""

    def declared_dtype(self, var: tir.Var) -> DType:
        return var.dtype

    def place(self, access: Access) -> str:
        return self.element(access.buffer, self.value(access.indices[0]))

    def element(self, buffer: tir.Buffer, index: str) -> str:
        return f"{self.names[buffer]}[{index}]"

    def _arithmetic(self, node: tir.Binary) -> str:
        symbol = node.symbol
        dtype = node.a.dtype
        native = symbol in ("+", "-", "*", "/") and (dtype.is_float or self.scope.is_index(node))
        if symbol in _HELPER_NAMES and not native:
            return self._binary(symbol, dtype, self.value(node.a), self.value(node.b))
        left = self.operand(node.a)
        if symbol in ("+", "-") and isinstance(node.a, tir.Add | tir.Sub | tir.Mul):
            left = self.value(node.a)
        text = f"{left} {symbol} {self.operand(node.b)}"
        # C computes with a narrow float in a wider one, and rounds only where it is told to.
        return f"({type_of(dtype)})({text})" if node.dtype.computed_in else text

    def _reinterpret(self, source: Expr, dtype: DType) -> str:
        old = source.dtype
        new = dtype
        text = self.value(source)
        if old.lanes != new.lanes:
            return self._regrouped(text, old, new)
        body = self._same_bits(old, new)
        return self._helper(f"bits_of_{old.scalar}_as", new, f"{type_of(old)} a", body, text)

    def _same_bits(self, old: DType, new: DType) -> str:
        """Reading another member of a union is the way that C defines; a pointer cast is not."""
        return f"union {{ {type_of(old)} from; {type_of(new)} to; }} u = {{a}}; return u.to;"

    def _regrouped(self, text: str, old: DType, new: DType) -> str:
        name = self._temporary()
        members = f"{type_of(old)} from[{old.lanes}]; {type_of(new)} to[{new.lanes}];"
        self.line(f"union {{ {members} }} {name};")
        self.each_lane(old.lanes, f"{name}.from[{'lane' if old.lanes > 1 else 0}] = {text};")
        return f"{name}.to[{'lane' if new.lanes > 1 else 0}]"

    def _shuffle(self, shuffle: tir.Shuffle) -> str:
        elements = []
        for vector in shuffle.vectors:
            if vector.dtype.lanes == 1:
                elements.append(self.value(vector))
            else:
                array = self._array(vector)
                elements += [f"{array}[{lane}]" for lane in range(vector.dtype.lanes)]
        picked = [elements[index] for index in shuffle.indices]
        if len(picked) == 1:
            return picked[0]
        name = self._temporary()
        items = (self._initializer(shuffle.dtype, x) for x in picked)
        self.line(f"{type_of(shuffle.dtype)} {name}[{len(picked)}] = {{{', '.join(items)}}};")
        return f"{name}[lane]"

    def _initializer(self, dtype: DType, text: str) -> str:
        return text

    def _conditional(self, choice: tir.Conditional) -> str:
        condition = self.value(choice.condition)
        arms = (choice.true_value, choice.false_value)
        result = self.variable(choice.dtype, self._temporary())
        for header, arm in zip((f"if ({condition})", "else"), arms, strict=True):
            with self.block(header):
                self.each_lane(choice.dtype.lanes, f"{result} = {self.value(arm)};")
        return result

    def _call(self, call: tir.Call) -> str:
        name = call.op.name
        args = [self.value(arg) for arg in call.args]
        if name == "atomic_add" and not isinstance(call.op, ExternFunction):
            params = f"{type_of(call.dtype)} *a, {type_of(call.dtype)} b"
            return self._helper(
                name, call.dtype, params, helpers.atomic_add_body(call.dtype), *args
            )
        if isinstance(call.op, ExternFunction):
            types = ", ".join(type_of(arg.dtype) for arg in call.args) or "void"
            name = pointer_name(name) if name in self.supplied else name
            declared = f"(*{name})" if call.op.name in self.supplied else name
            text = f"{type_of(call.dtype)} {declared}({types});"
            if self.declarations.setdefault(name, text) != text:
                raise CompileError(f"{call.op.name} is called with two different signatures")
        return f"{name}({', '.join(args)})"
