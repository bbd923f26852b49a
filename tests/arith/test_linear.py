"""Linear forms."""

import pytest

import intrinlab as il
from intrinlab import arith, tir

i, j, n = (tir.Var(name) for name in "ijn")
A = tir.decl_buffer((8,), "int64", "A")


@pytest.mark.parametrize(
    ("expr", "form"),
    [
        (4 * i - j + 7, "4; -1; 7"),
        ((i + 1) * n + j, "n; 1; n"),
        (n // 2, "0; 0; n // 2"),
        (5, "0; 0; 5"),
        ((i * 8 + 4) // 4, "2; 0; 1"),
        ((i + 1) * (j + 1) - i * j, "1; 1; 1"),
        *[(curved, "") for curved in (i * i, i * j, i // 2, j % 4, tir.min(i, n), A[i])],
    ],
    ids=str,
)
def test_coefficients_then_base_or_nothing(expr, form):
    assert "; ".join(map(str, arith.detect_linear_equation(expr, [i, j]))) == form


@pytest.mark.parametrize(
    ("expr", "variables", "reason"),
    [(i, i, "list of variables"), (i, [i + 1], "a variable"), (i * 0.5, [i], "float32")],
    ids=str,
)
def test_refused(expr, variables, reason):
    with pytest.raises(il.ArgumentTypeError, match=reason):
        arith.detect_linear_equation(expr, variables)
