"""Hand-written loops whose turns may share elements: vectorizing one is refused, or harmless."""

import numpy as np
from fuzz.harness import Refused

import intrinlab as il
from intrinlab import tir

PLACES = [
    "i",
    "i",
    "i + 8",
    "i + 1",
    "7 - i",
    "15 - i",
    "i * 2",
    "i * 2 + 1",
    "i // 2",
    "i * 3 % 8",
]
FROM_DATA = ["A[i]", "place"]
CONDITIONS = ["i < 4", "i >= 4", "i % 2 == 0", "i != 3", "i == 5", "A[i] > 7"]


def _store(choices, places):
    source = choices.pick([*PLACES, *FROM_DATA, "0", "9"])
    value = f"B[{source}] * 3 + i" if choices.chance(65) else "A[i] - i"
    if choices.chance(25):
        value = f"tir.if_then_else({choices.pick(CONDITIONS)}, {value}, 1)"
    store = f"B[{choices.pick(places)}] = {value}"
    return f"with ib.if_scope({choices.pick(CONDITIONS)}): {store}" if choices.chance(50) else store


def generate(choices):
    if choices.chance(50):  # that two scatters stay apart is up to their author
        return {"source": f"{_store(choices, PLACES)}\n{_store(choices, PLACES)}"}
    return {"source": _store(choices, PLACES + FROM_DATA)}


def _run(source, kind):
    ib = tir.ir_builder.create()
    A, B = (ib.buffer_ptr(tir.decl_buffer((16,), "int64", name)) for name in "AB")
    with ib.for_range(0, 8, kind=kind) as i:
        exec(source, {"tir": tir, "ib": ib, "A": A, "B": B, "i": i, "place": ib.let("place", A[i])})
    a, b = np.array([1, 9, 1, 2, 15, 4, 8, 0] * 2), np.arange(100, 116)
    il.build(ib.get(), [A, B], engine="interpreter")(a, b)
    return b


def check(source):
    try:
        got = _run(source, "vectorize")
    except il.CompileError as error:
        assert "cannot vectorize i" in str(error)
        raise Refused(error) from None
    np.testing.assert_array_equal(got, _run(source, "serial"))
