"""Prints IR as Python-like text."""

from __future__ import annotations

import itertools
import keyword
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from intrinlab.support.limits import deep_recursion
from intrinlab.tir import expr as nodes
from intrinlab.tir import stmt as stmts
from intrinlab.tir.buffer import Access, AddressOf, Buffer, Load
from intrinlab.tir.launch import Launch, nest
from intrinlab.tir.node import Expr, Node, Stmt
from intrinlab.tir.op import ExternFunction, LLVMIntrinsic
from intrinlab.tir.vector import Broadcast, Permute, Ramp, Shuffle

if TYPE_CHECKING:
    from intrinlab.tir.function import Function

_LEVELS = ["if", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / // %", "~"]
_PRECEDENCE = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
_ATOM = len(_LEVELS)
# Shared subexpressions print once for each use, which can take exponential space.
_MAX_NODES_PER_LINE = 20_000


class Names:
    """Gives each variable and buffer its own identifier, as close to its name as possible."""

    def __init__(self, reserved: Iterable[str] = keyword.kwlist, flags: int = 0) -> None:
        self._names: dict[Any, str] = {}
        self._taken = set(reserved)
        self._flags = flags

    def fresh(self, hint: str) -> str:
        hint = "".join(c if f"_{c}".isidentifier() else "_" for c in hint)
        stem = re.sub(r"\W|^(?=\d)", "_", hint, flags=self._flags) or "_"
        name = stem
        count = 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name

    def __getitem__(self, named: Any) -> str:
        if named not in self._names:
            self._names[named] = self.fresh(named.name)
        return self._names[named]

    def forget(self, named: Any) -> None:
        """Give `named` a new identifier the next time that it is asked for."""
        self._names.pop(named, None)

    def release(self, named: Any) -> None:
        """Free an identifier whose scope has ended, so that sibling loops can both be `i`."""
        self._taken.discard(self._names.pop(named, ""))


class _Printer:
    def __init__(self, marked: Node | None = None) -> None:
        self.names = Names()
        self.lines: list[str] = []
        self.marked = marked
        self.mask: Expr | None = None  # that of the `with mask` block being printed
        self.budget = _MAX_NODES_PER_LINE

    def expr(self, node: Expr, at_least: int = 0) -> str:
        self.budget -= 1
        if self.budget < 0:
            return "..."
        text, level = self._operator(node) or (self._atom(node), _ATOM)
        return text if level >= at_least else f"({text})"

    def _list(self, items: Iterable[Expr]) -> str:
        return ", ".join([self.expr(item) for item in items])

    def _operator(self, node: Expr) -> tuple[str, int] | None:
        match node:
            case nodes.Binary(a, b) if node.symbol in _PRECEDENCE:
                level = _PRECEDENCE[node.symbol]
                if node.symbol in ("<<", ">>"):  # few readers know that + binds tighter
                    left, right = (self.expr(x, _PRECEDENCE["*"]) for x in (a, b))
                    return f"{left} {node.symbol} {right}", level
                left = self.expr(a, level + isinstance(node, nodes.Compare))
                return f"{left} {node.symbol} {self.expr(b, level + 1)}", level
            case nodes.Not(a):
                return f"~{self.expr(a, _PRECEDENCE['~'])}", _PRECEDENCE["~"]
            case nodes.Conditional(condition, yes, no):
                return f"{self.expr(yes, 1)} if {self.expr(condition, 1)} else {self.expr(no)}", 0
        return None

    def _atom(self, node: Expr) -> str:
        match node:
            case nodes.Var():
                return self.names[node]
            case nodes.IntImm(dtype, value):
                return str(bool(value) if dtype == "bool" else value)
            case nodes.FloatImm(dtype, value):
                return str(dtype.numpy.type(value))
            case nodes.Cast(dtype, value):
                return f"{dtype}({self.expr(value)})"
            case nodes.Reinterpret(dtype, value):
                return f"reinterpret({dtype}, {self.expr(value)})"
            case Broadcast(value, lanes):
                return f"broadcast({self.expr(value)}, {lanes})"
            case Ramp(base, stride, lanes):
                return f"ramp({self._list([base, stride])}, {lanes})"
            case Shuffle():
                return self._shuffle(node)
            case Permute(vector, index):
                return f"{self.expr(vector, _ATOM)}[{self.expr(index)}]"
            case nodes.Let(var, value, body):
                return f"let({self.names[var]} := {self._list([value, body])})"
            case nodes.Require(condition, _, value):
                return f"require({self._list([condition, value])})"
            case Load():
                return self._place(node, node.predicate)
            case AddressOf():
                return f"address_of({self._place(node, None)})"
            case nodes.Call(_, ExternFunction(name) | LLVMIntrinsic(name), args):
                return f"{name}({self._list(args)})"
            case nodes.Call(_, op, args):
                return f"{Names(()).fresh(op.name.removeprefix('tir.'))}({self._list(args)})"
        return f"{type(node).__name__.lower()}({self._list(node.children)})"  # type: ignore[arg-type]

    def _shuffle(self, node: Shuffle) -> str:
        first = node.indices[0]
        count = len(node.indices)
        in_order = node.indices == tuple(range(first, first + count))
        if len(node.vectors) == 1 and in_order:
            key = first if count == 1 else f"{first}:{first + count}"
            return f"{self.expr(node.vectors[0], _ATOM)}[{key}]"
        if in_order and count == sum(vector.dtype.lanes for vector in node.vectors):
            return f"concat({self._list(node.vectors)})"
        return f"shuffle({self._list(node.vectors)}, {list(node.indices)})"

    def _place(self, access: Access, predicate: Expr | None) -> str:
        flat = ".flat" if access.flat and len(access.buffer.array_shape) != 1 else ""
        place = f"{self.names[access.buffer]}{flat}[{self._list(access.indices) or '()'}]"
        if predicate is None or predicate is self.mask:
            return place
        if isinstance(predicate, nodes.And) and predicate.a is self.mask:
            predicate = predicate.b
        return f"{place}.where({self.expr(predicate)})"

    def declaration(self, param: Buffer | nodes.Var) -> str:
        if isinstance(param, nodes.Var):
            return f"{self.names[param]}: {param.dtype}"
        return f"{self.names[param]}: {param.dtype}[{self._list(param.shape) or '()'}]"

    def block(self, body: Stmt, indent: int) -> None:
        count = len(self.lines)
        self.stmt(body, indent)
        if len(self.lines) == count:
            self.lines.append("    " * indent + "pass")

    def stmt(self, node: Stmt, indent: int) -> None:
        def line(text: str) -> None:
            mark = "  # <-- here" if node is self.marked else ""
            self.lines.append("    " * indent + text + mark)
            self.budget = _MAX_NODES_PER_LINE

        match node:
            case stmts.Store(predicate=mask) if mask is not None and mask is not self.mask:
                self._masked([node], mask, indent)
            case stmts.Store(buffer, value, indices, mask, flat):
                adds = isinstance(value, nodes.Add) and value.a is Load(buffer, indices, mask, flat)
                right = f"+= {self.expr(value.children[1])}" if adds else f"= {self.expr(value)}"  # type: ignore[arg-type]
                line(f"{self._place(node, mask)} {right}")
            case stmts.For(var, start, extent, kind, body):
                from_zero = isinstance(start, nodes.IntImm) and start.value == 0
                bounds = self._list([extent] if from_zero else [start, _end(start, extent)])
                tag = f"{node.thread!r}, " if node.thread else ""
                line(f"for {self.names[var]} in {kind.value}({tag}{bounds}):")
                self.block(body, indent + 1)
                self.names.release(var)
            case Launch(loops, body):
                self.stmt(nest(loops, body), indent)
            case stmts.While(condition, body):
                line(f"while {self.expr(condition)}:")
                self.block(body, indent + 1)
            case stmts.IfThenElse(condition, then_case, else_case):
                line(f"if {self.expr(condition)}:")
                self.block(then_case, indent + 1)
                if else_case is not None:
                    line("else:")
                    self.block(else_case, indent + 1)
            case stmts.LetStmt(var, value, body):
                line(f"{self.names[var]} = {self.expr(value)}")
                self.stmt(body, indent)
            case stmts.Allocate(buffer, body):
                scope = "'shared'" if buffer.scope == "shared" else ""
                line(f"{self.declaration(buffer)} = allocate({scope})")
                self.stmt(body, indent)
            case stmts.SeqStmt(seq):
                for _, run in itertools.groupby(seq, lambda s: id(getattr(s, "predicate", None))):
                    self._masked(alike := list(run), getattr(alike[0], "predicate", None), indent)
            case stmts.Evaluate(value):
                line(self.expr(value))
            case stmts.Assert(condition, message):
                line(f"assert {self.expr(condition)}, {message!r}")
            case stmts.AttrStmt(subject, key, value, body):
                about = [getattr(item, "name", item) for item in (subject, value)]
                listed = ", ".join(repr(item) for item in about if item is not None)
                line(f"with {Names(()).fresh(key)}({listed}):")
                self.block(body, indent + 1)
            case stmts.Break():
                line("break")

    def _masked(self, stores: list[Stmt], mask: Expr | None, indent: int) -> None:
        """Print statements under the mask that they share, which their loads also use."""
        if mask is not None:
            self.lines.append("    " * indent + f"with mask({self.expr(mask)}):")
        for store in stores:
            self.mask = mask
            self.stmt(store, indent if mask is None else indent + 1)
        self.mask = None


def _end(start: Expr, extent: Expr) -> Expr:
    return extent.a if isinstance(extent, nodes.Sub) and extent.b is start else start + extent


@deep_recursion()
def format_node(node: Node, marked: Node | None = None) -> str:
    """Return `node` as text, with a comment that points at the statement `marked`."""
    printer = _Printer(marked)
    if isinstance(node, Expr):
        return printer.expr(node)
    assert isinstance(node, Stmt)
    printer.block(node, 0)
    return "\n".join(printer.lines)


def format_declaration(param: Buffer | nodes.Var) -> str:
    return _Printer().declaration(param)


@deep_recursion()
def format_function(function: Function) -> str:
    printer = _Printer()
    params = ", ".join(printer.declaration(param) for param in function.params)
    printer.lines.append(f"def {Names().fresh(function.name)}({params}):")
    printer.block(function.body, 1)
    return "\n".join(printer.lines)


def excerpt(node: Node, marked: Node | None = None, limit: int = 14) -> str:
    """Return the first lines of `node`, indented to stand inside an error message."""
    lines = format_node(node, marked).splitlines()
    shown = [text if len(text) <= 160 else f"{text[:157]}..." for text in lines[:limit]]
    if len(lines) > limit:
        shown.append("...")
    return "\n".join(f"    {text}" for text in shown)
