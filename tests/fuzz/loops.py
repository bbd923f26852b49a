"""Hand-written loops whose turns may share elements: marking one is refused, or harmless.

The source is plain Python, which gives the answer. It is then rewritten for the builder.
"""

import re

import numpy as np
from fuzz import engines

import intrinlab as il
from intrinlab import te, tir

LENGTH = 1000
SIMPLE = ["i", "i", "i", "i + {n}", "i * 2", "i * 2 + 1"]
CONSTANT = ["i + 1", "{n} - 1 - i", "{n} * 2 - 1 - i", "i // 2", "i * 3 % {n}", "0", "{n} + 1"]
BY_LOOP = ["j", "i + j", "i * 3 + j", "j * {n} + i", "i * 2 + j", "i + j + {n}"]
BY_SCALAR = ["i + s", "s", "i * s", "i + s * {n}", "s * {n} + j"]
BY_DATA = ["A[i]", "place", "A[i] + {n}", "i + A[0]"]
CONDITIONS = [
    "i < 2",
    "i >= 2",
    "i % 2 == 0",
    "i != 3",
    "i == 1",
    "A[i] > 2",
    "i < s",
    "B[i] > 103",
]


def _statement(choices, places, turns):
    def place():
        return choices.pick(places).format(n=turns)

    written = place()
    if not re.search(r"\bi\b|place", written) and not choices.chance(15):
        written = "i"
    if choices.chance(15):
        return [f"B[ramp({written}, 1, 2)] = {choices.pick('CB')}[ramp({place()}, 1, 2)] + i"]
    value = f"{choices.pick('BBC')}[{place()}] * {choices.pick('357')} + i"
    if choices.chance(25):
        value = "A[i] - i"
    if choices.chance(15):
        value = f"if_then_else({choices.pick(CONDITIONS)}, {value}, 1)"
    store = f"{choices.pick('BBBC')}[{written}] = {value}"
    return [f"if {choices.pick(CONDITIONS)}:", f"    {store}"] if choices.chance(25) else [store]


def _inside(header, lines):
    return [header, *(f"    {line}" for line in lines)]


def generate(choices, ways):
    turns, kind = (
        choices.pick([4, 8, 8, 3, 5, 16, 300]),
        choices.pick(["vectorize"] * 3 + ["parallel"]),
    )
    # Drawing from few places makes many loops whose turns are apart.
    groups = [choices.pick([SIMPLE, SIMPLE, CONSTANT, BY_LOOP, BY_SCALAR, BY_DATA]) for _ in "ab"]
    places = [choices.pick(group) for group in groups]
    parts = choices.repeat(lambda choices: _statement(choices, places, turns), 1, 2)
    lines = [line for part in parts for line in part]
    uses_j, j_is_inner = any(re.search(r"\bj\b", x) for x in lines), choices.chance(50)
    if uses_j and j_is_inner:
        lines = _inside("for j in serial(0, 3):", lines)
    if "place" in places:
        lines = ["place = A[i]", *lines]
    lines = _inside(f"for i in {kind}({choices.pick([0, 0, 0, 1])}, {turns}):", lines)
    if uses_j and not j_is_inner:
        lines = _inside("for j in serial(0, 3):", lines)
    scalar = choices.pick([0, 1, 2, 2] if turns > 16 else [0, 1, 2, 3, turns, 40])
    return {"source": "\n".join(lines), "scalar": scalar, "ways": [choices.pick(ways)]}


def _arrays():
    places = np.random.default_rng(0).integers(0, 9, LENGTH)
    return [places, np.arange(100, 100 + LENGTH), np.arange(LENGTH) * 7]


@np.errstate(all="ignore")
def _in_python(source, scalar):
    arrays = _arrays()
    scope = dict(zip("ABC", arrays, strict=True), s=scalar, if_then_else=np.where)
    scope |= dict.fromkeys(["serial", "vectorize", "parallel"], range)
    exec(source, scope | {"ramp": lambda base, step, lanes: base + step * np.arange(lanes)})
    return arrays


def for_builder(source):
    source = re.sub(
        r"for (\w) in (\w+)\((.*)\):", r'with ib.for_range(\3, kind="\2") as \1:', source
    )
    source = re.sub(r"if (.*):", r"with ib.if_scope(\1):", source)
    return re.sub(r"(?m)^( *)(\w+) = (.*)", r'\1\2 = ib.let("\2", \3)', source)


def check(source, scalar, ways):
    ib, s = tir.ir_builder.create(), te.var("s")
    buffers = {name: ib.buffer_ptr(tir.decl_buffer((LENGTH,), "int64", name)) for name in "ABC"}
    names = {"ib": ib, "s": s, "ramp": tir.Ramp, "if_then_else": tir.if_then_else}
    exec(for_builder(source), buffers | names)
    for way in ways:
        kernel, arrays = engines.build(ib.get(), [*buffers.values(), s], way), _arrays()
        try:
            kernel(*arrays, scalar)
        except il.KernelError as error:
            raise engines.Refused(error) from None
        np.testing.assert_array_equal(arrays, _in_python(source, scalar), str(way))
