"""Axes, and reductions over them."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from intrinlab import tir
from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_choice, check_type, warn
from intrinlab.tir import Expr, Var
from intrinlab.tir.dtype import INDEX, as_dtype
from intrinlab.tir.expr import as_index, expect
from intrinlab.tir.ir_builder import ThreadAxis
from intrinlab.tir.launch import GPU_TAGS
from intrinlab.tir.operators import adapt, as_condition, as_expr
from intrinlab.tir.rewrite import find, replace_variables

VIRTUAL_THREAD_TAGS = ("vthread", "vthread.x", "vthread.y", "vthread.z", "cthread")


class Domain(NamedTuple):
    min: Expr
    extent: Expr


class Axis(Var):
    """An index of a computation, or a loop that a schedule made of some. It is a variable.

    >>> (i,) = te.compute((8,), lambda i: i).op.axis
    >>> i.name, i.extent
    ('i', 8)
    """

    min: Any = None
    extent: Any = None  # known only for a computation's own axes
    is_reduction: bool = False

    @property
    def var(self) -> Var:
        return self

    @property
    def dom(self) -> Domain:
        return Domain(self.min, self.extent)


def reduce_axis(dom: Sequence[Any], name: str = "k") -> Axis:
    """An axis called `name` to reduce over, from `dom[0]` up to but not including `dom[1]`.

    >>> te.reduce_axis((2, 10), "k").extent
    8
    """
    if not isinstance(dom, tuple | list) or len(dom) != 2:
        raise ArgumentTypeError(f"dom must be a pair (start, stop), not {dom!r}")
    start, stop = (as_index("each end of dom", end) for end in dom)
    for end in (start, stop):
        expect("each end of dom", end, lanes=1)
    if not isinstance(start, tir.IntImm) and (_may_be_huge(start) or _may_be_huge(stop)):
        stop = tir.max(stop, start)  # or the length of an empty range could wrap
    return Axis(name, INDEX, start, stop - start, True)


def _may_be_huge(end: Expr) -> bool:
    data = (x for x in find(end, tir.Load | Var) if not isinstance(x, Axis | tir.SizeVar))
    return any(x.dtype == INDEX for x in data)


def thread_axis(dom: Any = None, tag: str = "", name: str = "") -> ThreadAxis:
    """A thread index to `bind` a loop to. The `tag` may come first, if it is all that is given.

    "blockIdx" and "threadIdx" each have an x, a y and a z. Virtual threads ("vthread") share what
    does not depend on the thread; "cthread" ones copy everything. `dom`, a pair `(0, count)`, fixes
    their number, and `name` is a label.

    >>> te.thread_axis("threadIdx.x").tag
    'threadIdx.x'
    """
    if isinstance(dom, str):
        dom, tag = None, dom
    check_choice("tag", tag, (*GPU_TAGS[::-1], *VIRTUAL_THREAD_TAGS))
    extent = None if dom is None else reduce_axis(dom).extent
    return ThreadAxis(name or tag, INDEX, tag, extent)


@dataclass(frozen=True, eq=False)
class Combiner:
    """How running totals `lhs` take in new values `rhs`, and what the totals start from."""

    name: str
    lhs: tuple[Var, ...]
    rhs: tuple[Var, ...]
    result: tuple[Expr, ...]
    identity: tuple[Expr, ...]

    @property
    def may_round(self) -> bool:
        """Whether it makes new floats, and does not just choose among those that it is given."""

        def is_new(value: Any) -> bool:
            if isinstance(value, tir.Min | tir.Max | tir.expr.Choice):
                return any(map(is_new, value.children[-2:]))
            return value.dtype.is_float and bool(value.children)

        return any(map(is_new, self.result))

    def apply(self, totals: Sequence[Expr], values: Sequence[Expr]) -> list[Expr]:
        arguments = dict(zip(self.lhs + self.rhs, [*totals, *values], strict=True))
        return [replace_variables(result, arguments) for result in self.result]


class Reduce(Expr):
    """Value number `value_index` of combining `source` over `axis`, where `condition` holds."""

    combiner: Combiner
    source: tuple[Expr, ...]
    axis: tuple[Axis, ...]
    condition: Expr
    value_index: int
    # The axes' ranges, as children, so that whatever reads or rewrites a formula sees them too.
    starts: tuple[Expr, ...]
    extents: tuple[Expr, ...]
    init: tuple[Expr, ...] = ()  # what the totals start from, if not the combiner's identity

    @property
    def dtype(self) -> tir.DType:  # type: ignore[override]
        return self.source[self.value_index].dtype

    @property
    def domains(self) -> dict[Axis, Domain]:
        return dict(zip(self.axis, map(Domain, self.starts, self.extents), strict=True))

    def is_part(self, position: int, parts: Sequence[Expr]) -> bool:
        """Whether this is number `position` of `parts`, which are all values of one reduction."""
        first = parts[0]
        same = isinstance(first, Reduce) and first.combiner is self.combiner
        return same and self.value_index == position and len(parts) == len(self.source)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _typed(demand: str, values: Sequence[Any], dtypes: list[tir.DType]) -> tuple[Expr, ...]:
    exprs = tuple(adapt(value, dtype) for value, dtype in zip(values, dtypes, strict=False))
    if len(values) != len(dtypes) or [value.dtype for value in exprs] != dtypes:
        found = ", ".join(as_expr(value).dtype for value in values)
        raise ArgumentTypeError(f"{demand} ({', '.join(dtypes)}), not ({found})")
    return exprs


def _warn_if_narrow(combiner: Combiner) -> None:
    for total, result in zip(combiner.lhs, combiner.result, strict=True):
        grows = any(total in x.variables for x in find(result, tir.Add | tir.Mul))
        if grows and total.dtype.bits <= 16 and total.dtype.kind != "bool":
            narrow = total.dtype.scalar
            wide, harm = ("float32", "loses digits") if narrow.is_float else ("int32", "wraps")
            warn(
                f"this {combiner.name} accumulates in {narrow}, which soon {harm}: widen its "
                f'operands first, as in A[k].astype("{wide}") * B[k].astype("{wide}"), or pass '
                f'dtype="{narrow}" if that is meant'
            )
            return


def comm_reducer(
    fcombine: Callable[[Any, Any], Any], fidentity: Callable[..., Any], name: str = "reduce"
) -> Callable[..., Any]:
    """Make a reduction like `te.sum`, called as `reducer(value, axis=k, where=None, init=None)`.

    `fcombine(total, value)` must be commutative and associative, and `fidentity(dtype)` gives its
    starting value. With tuples in place of single values it can compute, say, an argmax. `name`
    labels it.

    >>> product = te.comm_reducer(lambda total, value: total * value, lambda dtype: 1, "product")
    >>> k = te.reduce_axis((1, 6), "k")
    >>> te.compute((1,), lambda i: product(k, axis=k), "factorial")
    factorial: int64[1]
    """
    check_type("fcombine", fcombine, Callable, "a function of (total, value)")
    check_type("fidentity", fidentity, Callable, "a function of the dtype")

    def make_combiner(source: tuple[Expr, ...], packed: bool) -> Combiner:
        dtypes = [value.dtype for value in source]
        lhs, rhs = (tuple(Var(side, dtype) for dtype in dtypes) for side in ("total", "value"))
        result = _as_tuple(fcombine(lhs, rhs) if packed else fcombine(lhs[0], rhs[0]))
        identity = _as_tuple(fidentity(*dtypes))
        result = _typed(f"fcombine of {name} must return", result, dtypes)
        identity = _typed(f"fidentity of {name} must return", identity, dtypes)
        return Combiner(name, lhs, rhs, result, identity)

    def reducer(
        expr: Any, axis: Any, where: Any = None, init: Any = None, *more: Any, dtype: Any = None
    ) -> Any:
        if isinstance(axis, Expr | numbers.Real) and not getattr(axis, "is_reduction", False):
            # te.max(x, 0) and te.max(0, i) compare two values, but te.max(A[i], i) is a slip.
            is_slip = isinstance(axis, Axis) and any(
                find(as_expr(value), tir.Load) for value in _as_tuple(expr)
            )
            if name in ("min", "max") and not is_slip:
                given = [x for x in (expr, axis, where, init, *more) if x is not None]
                return functools.reduce(fcombine, given)
            raise ArgumentValueError(f"axis must come from te.reduce_axis, but `{axis}` does not")
        if more:
            raise ArgumentTypeError(f"{name} over an axis takes only expr, axis, where and init")
        axes = _as_tuple(axis)
        if not axes or not all(isinstance(a, Axis) and a.is_reduction for a in axes):
            raise ArgumentValueError("axis must be a te.reduce_axis, or a list of them")
        if len(set(axes)) != len(axes):
            raise ArgumentValueError("axis holds the same reduction axis twice")
        source = tuple(map(as_expr, _as_tuple(expr)))
        packed = isinstance(expr, tuple | list)
        if dtype is not None:
            source = tuple(value.astype(dtype) for value in source)
        combiner = make_combiner(source, packed)
        if dtype is None:
            _warn_if_narrow(combiner)
        condition = as_condition(True if where is None else where)
        expect("where", condition, lanes=1)
        ranges = tuple(a.min for a in axes), tuple(a.extent for a in axes)
        dtypes = [value.dtype for value in source]
        first = () if init is None else _typed("init must be", _as_tuple(init), dtypes)
        if any(not value.variables.isdisjoint(axes) for value in first):
            raise ArgumentValueError("init cannot use an axis that is being reduced")
        values = tuple(
            Reduce(combiner, source, axes, condition, i, *ranges, first) for i in range(len(source))
        )
        return values if packed else values[0]

    reducer.__name__ = reducer.__qualname__ = name
    reducer.__doc__ = f"""The {name} of `expr` over `axis`, a `te.reduce_axis` or a list of them.

    It must be the whole of a `te.compute`'s formula. Only terms for which `where` holds count, and
    `dtype` converts them first. The total starts from `init`, if that is given. `te.min(a, b)` and
    `te.max(a, b)` compare two values instead, or `more`.

    >>> A, k = te.placeholder((4, 100), "uint8"), te.reduce_axis((0, 100))
    >>> te.compute((4,), lambda i: te.sum(A[i, k], axis=k, dtype="int32"), "totals")
    totals: int32[4]
    """
    return reducer


def min_value(dtype: Any) -> Expr:
    """The lowest value of `dtype`, as a constant. For floats it is minus infinity.

    >>> te.min_value("int8").value
    -128
    """
    dtype = as_dtype(dtype)
    return tir.const(-math.inf if dtype.is_float else dtype.limits[0], dtype)


def max_value(dtype: Any) -> Expr:
    """The highest value of `dtype`, as a constant. For floats it is infinity.

    >>> te.max_value("uint8").value
    255
    """
    dtype = as_dtype(dtype)
    return tir.const(math.inf if dtype.is_float else dtype.limits[1], dtype)


sum_over = comm_reducer(tir.operators.add, lambda dtype: 0, "sum")
min_over = comm_reducer(tir.min, max_value, "min")
max_over = comm_reducer(tir.max, min_value, "max")
