"""The tools for passes: substitute, post_order_visit and ir_transform."""

import pytest
from support import nodes

import intrinlab as il
from intrinlab import tir

i, j, n = tir.Var("i"), tir.Var("j"), tir.Var("n")
A = tir.decl_buffer((8,), "int64", "A")
loop = tir.For(i, 0, n, tir.ForKind.SERIAL, A.vstore(i, i * 2 + j))


def test_substitute_is_simultaneous_and_folds():
    assert tir.substitute(i - j, {i: j, j: i}) is j - i
    assert tir.substitute(i * 2 + j, {i: 3, j: 1}).value == 7
    assert tir.substitute(loop, {tir.Var("j"): 0}) is loop


def test_substitute_leaves_a_bound_variable_alone():
    changed = tir.substitute(loop, {i: 5, j: 1, n: 8})
    assert str(changed) == "for i in range(8):\n    A[i] = i * 2 + 1"
    assert str(tir.substitute(tir.Let(i, i * j, i + j), {i: 5})) == "let(i := 5 * j, i + j)"


def test_substitute_does_not_capture():
    changed = tir.substitute(loop, {j: i})
    assert changed.variables == {i, n}


def test_substitute_resizes_an_allocation():
    T = tir.decl_buffer((n,), "int64", "T")
    changed = tir.substitute(tir.Allocate(T, T.vstore(0, 1)), {n: 4})
    assert int(changed.buffer.shape[0]) == 4
    assert changed.body.buffer is changed.buffer


def test_post_order_visit_gives_each_node_once_children_first():
    seen = []
    tir.post_order_visit((i + j) * (i + j), seen.append)
    assert list(map(str, seen)) == ["i", "j", "i + j", "(i + j) * (i + j)"]


@pytest.mark.parametrize("only", [tir.Mul, "tir.Mul", "Mul"])
def test_ir_transform_sees_only_the_enabled_classes(only):
    changed = tir.ir_transform(loop, None, lambda node: node.a << 1, [only])
    assert changed.body.value is (i << 1) + j
    assert len(nodes(loop, tir.Mul)) == 1


def test_what_preorder_returns_is_not_entered():
    def keep_products(node):
        return node if isinstance(node, tir.Mul) else None

    changed = tir.ir_transform(i * 2 + i, keep_products, lambda node: j if node is i else None)
    assert changed is i * 2 + j


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        (lambda: tir.substitute(i, {i: tir.const(1.0)}), "substituting for i.*int64 and float32"),
        (lambda: tir.substitute(i, {"i": 1}), "must be a variable"),
        (lambda: tir.post_order_visit([loop], print), "expression or a statement"),
        (lambda: tir.ir_transform(loop, None, lambda _: i, [tir.For]), "another Stmt"),
        (lambda: tir.ir_transform(loop, None, lambda _: j > 0, [tir.Add]), "cannot store bool"),
        (lambda: tir.ir_transform(loop, None, lambda _: None, ["tir.Fro"]), "Fro"),
    ],
)
def test_refused(use, reason):
    with pytest.raises(il.Error, match=reason):
        use()
