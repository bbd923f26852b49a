"""The one way to walk and change IR. Every pass is built on `map_children`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from intrinlab.errors import ArgumentTypeError, ArgumentValueError, check_type
from intrinlab.support.limits import deep_recursion
from intrinlab.tir import effects, operators
from intrinlab.tir import expr as nodes
from intrinlab.tir.buffer import Access, AddressOf, Buffer
from intrinlab.tir.launch import Launch
from intrinlab.tir.node import Expr, Node, Stmt, field_names
from intrinlab.tir.stmt import Allocate, For, SeqStmt, Store, sequence
from intrinlab.tir.vector import Permute, Ramp

N = TypeVar("N", bound=Node)


def rebuild(node: Any, **changes: Any) -> Any:
    """Return `node` with some fields changed, folding whatever has become constant."""
    if isinstance(node, nodes.Binary):
        return operators.binary(type(node), changes.get("a", node.a), changes.get("b", node.b))
    new = node
    if changes:  # as dataclasses.replace does, in a third of its time
        new = type(node)(**{x: getattr(node, x) for x in field_names(node.__class__)} | changes)
    match new:
        case nodes.Cast(dtype, value):
            return operators.cast(value, dtype)
        case nodes.Not(a):
            return operators.invert(a)
        case Ramp(base, stride, lanes):
            return operators.ramp(base, stride, lanes)
        case nodes.Conditional(condition, true_value, false_value):
            return operators.if_then_else(condition, true_value, false_value)
        case nodes.Select(condition, true_value, false_value):
            return operators.select(condition, true_value, false_value)
        case Permute(vector, nodes.IntImm(_, lane)):
            return vector[lane % vector.dtype.lanes]
        case SeqStmt(seq):
            return sequence(seq)
    return new


def map_children(node: Any, function: Callable[[Any], Any]) -> Any:
    """Return `node` with each child replaced by `function(child)`."""
    changes: dict[str, Any] = {}
    for name in field_names(node.__class__) if node.children else ():
        old = getattr(node, name)
        if isinstance(old, Node) and name != node.defines:
            if (new := function(old)) is not old:
                changes[name] = new
        elif isinstance(old, tuple) and old and isinstance(old[0], Node):
            items = [function(item) for item in old]
            if any(a is not b for a, b in zip(items, old, strict=True)):
                changes[name] = tuple(items)
    return rebuild(node, **changes) if changes else node


def rewrite(
    root: Any,
    after: Callable[[Any], Any] | None = None,
    before: Callable[[Any], Any] | None = None,
) -> Any:
    """Rewrite from the leaves up. Both functions return a replacement, or None to keep a node.

    What `before` returns is final; `after` sees a node whose children are already rewritten.
    """
    done: dict[Node, Any] = {}

    def visit(node: Node) -> Any:
        if node not in done:
            new = before(node) if before else None
            if new is None:
                new = map_children(node, visit)
                if after and (replacement := after(new)) is not None:
                    new = replacement
            done[node] = new
        return done[node]

    return visit(root)


def walk(root: Node) -> Iterator[Any]:
    """Yield each distinct node once, children before their parents."""
    seen = {root}
    stack = [(root, iter(root.children))]
    while stack:
        child = next(stack[-1][1], None)
        if child is None:
            yield stack.pop()[0]
        elif child not in seen:
            seen.add(child)
            stack.append((child, iter(child.children)))


def find(root: Node, kind: Any) -> list[Any]:
    """Return the distinct nodes of one class, or of a union of classes."""
    return [node for node in walk(root) if isinstance(node, kind)]


def find_in_loops(root: Node, wanted: Callable[[Any], bool]) -> list[tuple[Any, tuple[For, ...]]]:
    """Return each wanted node, with the loops between `root` and it."""
    seen: dict[tuple[Node, tuple[For, ...]], None] = {}

    def visit(node: Any, loops: tuple[For, ...]) -> None:
        if (node, loops) in seen:
            return
        seen[node, loops] = None
        own = node.loops if isinstance(node, Launch) else [node] if isinstance(node, For) else []
        for child in node.children:
            visit(child, (*loops, *own) if own and child is node.body else loops)

    visit(root, ())
    return [(node, loops) for node, loops in seen if wanted(node)]


def allocated_buffers(root: Node) -> set[Buffer]:
    return {allocation.buffer for allocation in find(root, Allocate)}


def written_buffers(root: Node) -> set[Buffer]:
    return {
        node.buffer
        for node in find(root, Store | AddressOf)
        if isinstance(node, Store) or node.writes
    }


def replace_buffer(root: Any, old: Buffer, new: Buffer) -> Any:
    def redirect(node: Any) -> Any:
        matches = isinstance(node, Access) and node.buffer is old
        return rebuild(node, buffer=new) if matches else None

    return rewrite(root, redirect)


def replace_variables(root: Any, values: Mapping[nodes.Var, Expr]) -> Any:
    """`substitute` without the checks, for passes."""

    def before(node: Node) -> Any:
        if node.variables.isdisjoint(values):
            return node
        if isinstance(node, nodes.Var):
            return values[node]
        if node.defines:
            bound = getattr(node, node.defines)
            body = node.children[-1]
            incoming = (values[var] for var in body.variables & values.keys() if var is not bound)
            if any(bound in value.variables for value in incoming):  # it would be captured
                fresh = nodes.Var(bound.name, bound.dtype)
                renamed = {node.defines: fresh, "body": replace_variables(body, {bound: fresh})}
                return replace_variables(dataclasses.replace(node, **renamed), values)
        if node.defines and (shadowed := getattr(node, node.defines)) in values:
            rest = {var: value for var, value in values.items() if var is not shadowed}
            body = node.children[-1]
            return map_children(node, lambda c: replace_variables(c, rest if c is body else values))
        return None

    def resize(node: Node) -> Any:
        if not isinstance(node, Allocate):
            return None
        old = node.buffer
        shape = [replace_variables(size, values) for size in old.shape]
        if all(a is b for a, b in zip(shape, old.shape, strict=True)):
            return None
        sizes = [operators.maximum(size, 0) for size in shape]
        new = Buffer(sizes, old.dtype, old.name, scope=old.scope)
        return Allocate(new, replace_buffer(node.body, old, new))

    return rewrite(root, resize, before)


@deep_recursion()
def substitute(node: N, values: Mapping[nodes.Var, Any]) -> N:
    """Return `node` with variables replaced as the dict `values` says, by expressions or numbers.

    >>> i, j = te.var("i"), te.var("j")
    >>> tir.substitute(i * 8 + j, {i: 2})
    16 + j
    """
    check_type("node", node, Node, "an expression or a statement")
    check_type("values", values, Mapping, "a dict from variables to values")
    for var in values:
        check_type("each key of values", var, nodes.Var, "a variable")
    typed = {var: operators.adapt(value, var.dtype) for var, value in values.items()}
    for var, value in typed.items():
        nodes.expect_same_dtype(f"substituting for {var.name}", var, value)
    effects.forget()
    return replace_variables(node, typed)


def post_order_visit(node: Node, visit: Callable[[Any], object]) -> None:
    """Call `visit` on each distinct node of the tree `node`, children before their parents.

    >>> tir.post_order_visit(te.var("i") + 1, print)
    i
    1
    i + 1
    """
    check_type("node", node, Node, "an expression or a statement")
    for each in walk(node):
        visit(each)


@deep_recursion()
def ir_transform(
    node: N,
    preorder: Callable[[Any], Any] | None,
    postorder: Callable[[Any], Any] | None,
    only_enable: Iterable[type | str] | None = None,
) -> N:
    """Return `node` rewritten by two optional functions, which return None to keep a node.

    `preorder` sees a node before its children, and what it returns is not entered. `postorder`
    sees it after them. `only_enable` limits both to some classes, such as `tir.For` or "tir.For".

    >>> tir.ir_transform(te.var("i") * 3 + 1, None, lambda x: x.a - x.b, [tir.Add])
    i * 3 - 1
    """
    check_type("node", node, Node, "an expression or a statement")
    names = None
    if only_enable is not None:
        check_type("only_enable", only_enable, list | tuple | set, "a list of node classes")
        names = {getattr(kind, "__name__", str(kind)).removeprefix("tir.") for kind in only_enable}
        if unknown := names - _class_names(Node):
            raise ArgumentValueError(
                f"only_enable holds {min(unknown)!r}, which is not a node class"
            )

    def checked(function: Callable[[Any], Any] | None) -> Callable[[Any], Any]:
        def apply(old: Node) -> Any:
            enabled = names is None or any(c.__name__ in names for c in type(old).__mro__)
            new = function(old) if function and enabled else None
            family = Expr if isinstance(old, Expr) else Stmt
            if new is not None and not isinstance(new, family):
                raise ArgumentTypeError(
                    f"a {type(old).__name__} must be replaced by another {family.__name__} or by "
                    f"None, not by {type(new).__name__}"
                )
            return new

        return apply

    effects.forget()
    return rewrite(node, checked(postorder), checked(preorder))


def _class_names(cls: type) -> set[str]:
    return {cls.__name__}.union(*map(_class_names, cls.__subclasses__()))
