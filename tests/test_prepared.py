"""`il.prepared`: a call is spared its checks only if one just like it has passed them."""

import sys
from typing import NamedTuple

import numpy as np
import pytest
from support import as_users_hold_it, assert_same

import intrinlab as il

X = np.arange(6, dtype="int32").reshape(2, 3)


class Offset(NamedTuple):
    form: str
    value: int


@pytest.fixture
def steps():
    return []


@pytest.fixture
def scale(steps):
    def convert(x, offset, times):
        steps.append("convert")
        return {"x": il.as_array("x", x, "int32"), "offset": offset}

    def prepare(x, offset, times):
        steps.append("prepare")
        factor = np.array(times)
        if factor.dtype.kind != "i":
            raise il.ArgumentTypeError("times must be whole")

        def run(out, x, offset):
            assert out.flags.carray and out.dtype.isnative and x.flags.c_contiguous
            out[...] = x * factor + (offset.value if offset else 0)

        return "int32", x.shape, run

    call = il.prepared(convert, prepare)
    return lambda x, times=2, offset=None, out=None: call((out, x, offset), times)


def test_a_repeat_is_neither_converted_nor_prepared(scale, steps):
    for x in (X.copy(), X + 1):
        assert_same(scale(x), 2 * x)
    assert steps == ["convert", "prepare"]
    for value in (5, 6):
        assert_same(scale(x, offset=Offset("one form", value)), 2 * x + value)
    assert steps == ["convert", "prepare"] * 2


@pytest.mark.parametrize("shape", [(), (6,), (3, 2), (2, 3, 1), (0, 3), (1,) * 64])
def test_another_shape_is_prepared_anew(scale, shape):
    scale(X.copy())
    for _ in range(2):
        assert_same(scale(np.ones(shape, "int32")), np.full(shape, 2, "int32"))


def test_arrays_as_users_hold_them_are_right_each_time(scale):
    scale(X.copy(), out=X.copy())
    for _ in range(2):
        for name, held in as_users_hold_it(X).items():
            assert_same(scale(held), 2 * X, name)
        for name, out in as_users_hold_it(np.zeros_like(X)).items():
            if name not in ("list", "read-only"):
                scale(X.copy(), out=out)
                np.testing.assert_array_equal(np.asarray(out), 2 * X, name)


@pytest.mark.parametrize(("good", "bad"), [(1, 1.0), (1, True), ((1, 1, 1), (1, 1, 1.0))])
def test_an_equal_option_of_another_type_is_checked(scale, good, bad):
    scale(X, good)
    with pytest.raises(il.ArgumentTypeError, match="times must be whole"):
        scale(X, bad)


def test_an_option_that_can_change_is_read_again(scale):
    class Number:  # it has a hash, which does not follow its value
        value = 2

        def __array__(self, dtype=None, copy=None):
            return np.array(self.value)

    number = Number()
    scale(X, number)
    number.value = 3
    assert_same(scale(X, number), 3 * X)


def test_any_overlap_is_noticed_in_a_repeat(scale):
    memory = np.zeros(18, "int32")
    for start in (0, 12):
        scale(memory[start : start + 6], out=memory[6:12])
    for start in range(1, 12):
        with pytest.raises(il.ArgumentValueError, match="out overlaps x"):
            scale(memory[start : start + 6], out=memory[6:12])


def test_another_dtype_or_a_read_only_out_is_refused_in_a_repeat(scale):
    out = np.empty_like(X)
    scale(X.copy(), out=out)
    for dtype in ("uint32", "float32"):
        with pytest.raises(il.ArgumentTypeError, match="x must have dtype int32"):
            scale(X.astype(dtype), out=out)
        with pytest.raises(il.ArgumentTypeError, match="out must have dtype int32"):
            scale(X.copy(), out=out.astype(dtype))
    out.flags.writeable = False
    with pytest.raises(il.ArgumentValueError, match="read-only"):
        scale(X.copy(), out=out)


def test_a_new_rule_prepares_again(scale, steps):
    scale(X)
    with il.register_intrin_lowering("tir.exp", "llvm", f=lambda call: None, level=99):
        scale(X)
    assert steps.count("prepare") == 2


def test_calls_keep_no_input_and_leak_no_reference(scale):
    x, offset = X.copy(), Offset(f"form {id(scale)}", 1)
    scale(x, offset=offset)
    before = [sys.getrefcount(each) for each in (x, offset, offset.form)]
    for _ in range(9):
        scale(x, offset=offset)
        scale(x.tolist(), offset=offset)
    assert [sys.getrefcount(each) for each in (x, offset, offset.form)] == before
