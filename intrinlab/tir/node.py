"""What all IR nodes share: children, summaries of what they contain, and Python's operators."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import weakref
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, dataclass_transform

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError
from intrinlab.support.limits import MAX_EXPRESSION_DEPTH
from intrinlab.support.locks import module_lock
from intrinlab.tir.dtype import DType
from intrinlab.tir.indexable import Indexable

if TYPE_CHECKING:
    from intrinlab.tir.expr import Var

serials = itertools.count()
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Node] = weakref.WeakValueDictionary()
_intern_lock = module_lock()


@dataclass_transform(eq_default=False, frozen_default=True)
class _NodeType(type):
    """Makes each node class a frozen dataclass, and equal expressions one object.

    Because `i + 1` built twice is the same object, `is` compares structure and expressions work
    as dictionary keys, while `==` stays free to build IR.
    """

    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)  # type: ignore[arg-type]

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        is_pair = len(args) == 2 and isinstance(args[0], Node) and isinstance(args[1], Node)
        if is_pair and (known := _interned.get((cls, *args))) is not None:  # most are sums
            return known
        node = super().__call__(*args, **kwargs)
        node._check()
        node._summarize()
        key = node._identity()
        if key is None:
            return node
        with _intern_lock:
            return _interned.setdefault(key, node)


@functools.cache
def field_names(cls: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls))


class _Summary:
    """Facts about a node and everything under it, worked out once when it is built."""

    children: tuple[Node, ...]
    variables: frozenset[Var]  # those used and not defined inside
    reads_memory: bool
    has_effects: bool
    depth: int
    branches: int  # how many `Conditional`s it has, if what is used twice is written out twice
    serial: int  # order of creation, for a stable sort


class Node(_Summary, metaclass=_NodeType):
    """An expression or a statement. Nodes are immutable, and check their types when built."""

    # The field that names a variable which this node defines for its `body`.
    defines: ClassVar[str] = ""

    def _check(self) -> None:
        """Validate the fields and bring them to their canonical form."""

    def _set(self, **values: Any) -> None:
        self.__dict__.update(values)

    def _identity(self) -> tuple[Any, ...] | None:
        """What makes two nodes the same, or None if each one is its own."""
        return None

    def _summarize(self) -> None:
        children: list[Node] = []
        for name in field_names(type(self)):
            value = getattr(self, name)
            if name != self.defines:
                items = value if isinstance(value, tuple) else (value,)
                children += items if items and isinstance(items[0], Node) else ()
        variables: frozenset[Var] = frozenset()
        reads_memory = has_effects = False
        depth = branches = 0
        for child in children:
            is_body = self.defines and child is children[-1]
            variables |= (
                child.variables - {getattr(self, self.defines)} if is_body else child.variables
            )
            reads_memory |= child.reads_memory
            has_effects |= child.has_effects
            depth = max(depth, child.depth)
            branches += child.branches
        self._set(children=tuple(children), variables=variables, depth=depth + 1, branches=branches)
        self._set(reads_memory=reads_memory, has_effects=has_effects, serial=next(serials))
        if self.depth > MAX_EXPRESSION_DEPTH:
            raise ArgumentValueError(
                f"the program is nested more than {MAX_EXPRESSION_DEPTH} levels deep: "
                "use a reduction or a loop instead of one long expression"
            )

    def same_as(self, other: object) -> bool:
        """The same as `self is other`."""
        return self is other

    def __repr__(self) -> str:
        return tir.printer.format_node(self)


class Stmt(Node):
    """Something that runs: a store, a loop, a branch."""


class _Typed:
    dtype: DType


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: Expr, other: Any) -> Expr:
        if isinstance(other, Indexable) and name in ("add", "subtract", "multiply", "divide"):
            return NotImplemented  # a tensor knows whether this is arithmetic on all of it
        build = getattr(tir.operators, name)
        return build(other, self) if reflected else build(self, other)

    return method


class Expr(Node, _Typed):
    """A typed scalar or vector value. Python's operators, `==` included, build more of them.

    >>> x = te.var("x", "int32") + 1
    >>> type(x).__name__, x.dtype, x.children
    ('Add', 'int32', (x, 1))
    """

    __iter__ = None

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return tir.numpy_calls.call_ufunc(ufunc, method, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return tir.numpy_calls.call_function(function, args, options)

    def _identity(self) -> tuple[Any, ...] | None:
        if self.has_effects:
            return None
        return (type(self), *[getattr(self, name) for name in field_names(type(self))])

    __hash__ = object.__hash__

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("floormod"), _operator("floormod", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("shift_left"), _operator("shift_left", True)
    __rshift__, __rrshift__ = _operator("shift_right"), _operator("shift_right", True)
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __getitem__ = _operator("select_lanes")

    def equal(self, other: Any) -> Expr:
        """The same as `self == other`.

        >>> te.var("i").equal(0)
        i == 0
        """
        return tir.operators.equal(self, other)

    def astype(self, dtype: Any) -> Expr:
        """Convert each lane to `dtype`. A scalar converted to a vector dtype is broadcast.

        >>> te.var("x", "int8x16").astype("int32").dtype
        'int32x16'
        """
        return tir.operators.cast(self, dtype)

    def __pos__(self) -> Expr:
        return self

    def __neg__(self) -> Expr:
        return tir.operators.negate(self)

    def __invert__(self) -> Expr:
        return tir.operators.invert(self)

    def __abs__(self) -> Expr:
        return tir.maths.abs(self)

    def __bool__(self) -> bool:
        self._refuse_python_value(
            "true or false",
            "use tir.all, tir.any and tir.if_then_else instead of `and`, `or` and `if`, "
            "tir.min and tir.max instead of Python's, and `is` to compare two nodes",
        )

    def __index__(self) -> int:
        self._refuse_python_value("an integer", "loop with ib.for_range or te.reduce_axis instead")

    def __float__(self) -> float:
        self._refuse_python_value("a number", "use tir.exp for math.exp, and astype for float")

    def _refuse_python_value(self, wanted: str, advice: str) -> NoReturn:
        raise ArgumentTypeError(
            f"`{self}` has no value until the kernel runs, so Python cannot use it as {wanted}: "
            f"{advice}"
        )
