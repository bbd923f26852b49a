"""bfloat16 on every engine, against ml_dtypes and exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import (
    WAYS,
    as_users_hold_it,
    assert_same,
    edge_values,
    elementwise,
    needs_c_compiler,
    needs_opencl,
    run_in_child,
)

import intrinlab as il
from intrinlab import te, tir

EVERY_VALUE = np.arange(2**16, dtype=np.uint16).view(bfloat16)
every_engine = pytest.mark.parametrize(
    "way",
    [
        *(pytest.param(way, id=name) for name, way in WAYS.items()),
        pytest.param({"lanes": 8}, id="vectors"),
        pytest.param({"target": "arm64-neon", "engine": "emulator"}, id="emulator"),
        pytest.param({"target": "cuda", "engine": "portable"}, id="gpu-portable"),
        pytest.param({"target": "opencl"}, id="opencl", marks=needs_opencl),
    ],
)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def nearest(exact):
    """The bfloat16 nearest to a fraction, with ties to even."""
    step = Fraction(2) ** max(int(np.frexp(float(exact))[1]) - 8, -133)
    return float(round(exact / step) * step)


@every_engine
def test_conversions_round_once_to_nearest_even(way):
    values = EVERY_VALUE[:: 397 if way.get("engine") in ("interpreter", "emulator") else 7]
    following = (values.view("uint16") + 1).view(bfloat16)
    ties = values.astype("float64") / 2 + following.astype("float64") / 2

    def around(x):
        return np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])

    singles, doubles, halves = around(ties.astype("float32")), around(ties), np.tile(values, 3)
    got = elementwise(
        lambda x, y, z: (x.astype("bfloat16"), y.astype("bfloat16"), z.astype("float32")),
        singles, doubles, halves, **way,
    )  # fmt: skip
    assert_same(got[0], singles.astype(bfloat16))
    assert_same(got[1], doubles.astype(bfloat16))
    assert_same(got[2], halves.astype("float32"))


@every_engine
def test_large_integers_and_fused_products_round_once(way):
    whole = [sign * (2**62 + 2**54 + x) for sign in (1, -1) for x in (-1, 0, 1, 2**55)]
    a, b = (np.full(8, x, bfloat16) for x in (1.5, 1 + 2**-7))  # their product is a tie
    c = np.array([0, 2**-100, -(2**-100), 2**-9, 1, -1.5, 2**90, -(2**-133)], bfloat16)
    got = elementwise(
        lambda n, *floats: (n.astype("bfloat16"), tir.fma(*floats)), np.array(whole), a, b, c, **way
    )
    assert got[0].tolist() == [nearest(Fraction(x)) for x in whole]
    product = Fraction(3, 2) * (1 + Fraction(1, 128))
    assert got[1].tolist() == [nearest(product + Fraction(x)) for x in c.tolist()]


@every_engine
def test_arithmetic_on_edge_values(way):
    a, b = (x.ravel() for x in np.meshgrid(*[edge_values("bfloat16")] * 2))
    got = elementwise(
        lambda x, y: (x + y, x * y - 0.1, x / y, x < y, abs(x), tir.sqrt(x)), a, b, **way
    )
    expected = a + b, a * b - bfloat16(0.1), a / b, a < b, abs(a), np.sqrt(a)
    for result, wanted in zip(got, expected, strict=True):
        assert_same(result, wanted)


def test_the_two_16_bit_floats_meet_in_float32():
    x = te.var("x", "bfloat16")
    assert (x + te.var("y", "float16")).dtype == "float32"
    assert (x * bfloat16(2) + 1).dtype == tir.const(bfloat16(2)).dtype == "bfloat16"


def doubling(**options):
    A = te.placeholder((te.size_var("n"),), "bfloat16", "A")
    B = te.compute(A.shape, lambda i: A[i] * 2, "B")
    return il.build(te.create_schedule(B.op), [A, B], **options)


def test_arrays_as_users_hold_them():
    kernel, values = doubling(), np.array([1.5, -3, 0.1], bfloat16)
    for form, held in as_users_hold_it(values).items():
        kernel(held, out := np.zeros(3, bfloat16))
        assert_same(out, values + values, form)
    for other in ("uint16", "float16", "V2"):
        with pytest.raises(il.ArgumentTypeError, match="A must"):
            kernel(values.view(other), out)
        with pytest.raises(il.ArgumentTypeError, match="B must have dtype bfloat16"):
            kernel(values, out.view(other))
    assert il.check(kernel, trials=5)


def test_pytorch_s_tensors_are_read_and_written_in_place():
    torch = pytest.importorskip("torch")
    x, out = torch.randn(10).bfloat16()[::2], torch.zeros(5, dtype=torch.bfloat16)
    doubling()(x, out)
    assert torch.equal(out, x * 2)


@needs_c_compiler
def test_an_exported_kernel_still_takes_bfloat16(tmp_path):
    doubling().export_library(tmp_path / "double.so")
    il.load_module(tmp_path / "double.so")(np.ones(2, bfloat16), out := np.zeros(2, bfloat16))
    assert out.tolist() == [2, 2]


def test_without_ml_dtypes_the_error_says_what_to_install():
    printed = run_in_child("""
        import sys
        sys.modules["ml_dtypes"] = None
        try:
            tir.const(1, "bfloat16")
        except il.Error as error:
            print(error)
    """)
    assert "[bfloat16]" in printed
