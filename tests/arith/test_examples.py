"""An example ends the search for a false claim's proof, and never for a true one's."""

from unittest import mock

from intrinlab import te, tir
from intrinlab.arith.facts import Facts

n = te.size_var("n")
i, j = te.var("i", "int64"), te.var("j", "int64")
zero, four = tir.const(0, "int64"), tir.const(4, "int64")


def in_tiles():
    return Facts([n]).in_loop(i, zero, (n + 3) // 4).in_loop(j, zero, four)


def test_a_ragged_guard_needs_no_search():
    scope = in_tiles()
    with mock.patch.object(Facts, "_eliminate", side_effect=AssertionError):
        assert scope.decide(i * 4 + j < n) is None


def test_an_example_that_a_condition_rules_out_is_dropped():
    assert in_tiles().assuming(i < n // 4).can_prove(i * 4 + j < n)
    assert in_tiles().assuming(n > 1000).can_prove(n > 500)


def test_a_fact_about_data_can_bear_on_an_index():
    limit, byte = te.var("limit", "int64"), te.placeholder((1,), "uint8")[0].astype("int64")
    scope = Facts().with_let(limit, byte % 3).in_loop(j, zero, four).assuming(j < limit)
    assert scope.can_prove(j < 2)


def test_a_variable_that_is_defined_anew_has_a_new_value():
    scope = in_tiles().in_loop(j, four, four)
    assert scope.can_prove(j >= 4)
