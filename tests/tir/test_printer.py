"""IR prints as Python that means the same."""

import ast
import operator
import random

import pytest

from intrinlab import tir

i, j = tir.Var("i"), tir.Var("j")
A = tir.decl_buffer((8,), "int32", "A")


@pytest.mark.parametrize(
    ("node", "text"),
    [
        (i - (j - 1), "i - (j - 1)"),
        (i * 2 + j, "i * 2 + j"),
        ((i < j) & (j < 4), "(i < j) & (j < 4)"),
        ((i < j) == (j < 4), "(i < j) == (j < 4)"),
        (tir.if_then_else(i < 8, A[i], 0) + 1, "(A[i] if i < 8 else 0) + 1"),
        (A.vload(i, "int32x4").astype("float32"), "float32x4(A[ramp(i, 1, 4)])"),
        (i + tir.Var("i"), "i + i_2"),
        (A.vstore(i, A[i] + 1), "A[i] += 1"),
    ],
    ids=str,
)
def test_text(node, text):
    assert str(node) == text


def test_python_reads_the_parentheses_as_they_were_meant():
    rng = random.Random(0)
    operators = [getattr(operator, name) for name in ("add", "sub", "mul", "and_", "or_", "xor")]

    def draw(depth):
        if depth == 0:
            return rng.choice([(i, 5), (j, -3), (~j, 2)])
        op, (a, x), (b, y) = rng.choice(operators), draw(depth - 1), draw(rng.randrange(depth))
        return (op(a, b) // -3, op(x, y) // -3) if rng.random() < 0.2 else (op(a, b), op(x, y))

    for expr, value in (draw(4) for _ in range(100)):
        assert eval(str(expr), {"i": 5, "j": -3}) == value, expr


def test_statements():
    ib = tir.ir_builder.create()
    T = ib.allocate("int32", (1,), "T")
    with ib.for_range(2, 8) as k:
        T[0] = ib.let("x", A[k])
        with ib.while_loop(T[0] > 0):
            with ib.if_scope(k == 3):
                ib.break_loop()
            with ib.else_scope():
                pass
    text = str(ib.get())
    assert text.splitlines() == [
        "T: int32[1] = allocate()",
        "for i in range(2, 8):",
        "    x = A[i]",
        "    T[0] = x",
        "    while T[0] > 0:",
        "        if i == 3:",
        "            break",
        "        else:",
        "            pass",
    ]
    ast.parse(text)


def test_heavy_sharing_does_not_print_exponentially():
    value = i
    for _ in range(60):
        value = value * value
    assert len(str(value)) < 200_000
