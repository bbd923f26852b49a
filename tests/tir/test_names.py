"""Names are labels: any string will do, and two things may share one."""

import ast
import html
import re

import numpy as np
import pytest
from support import WAYS, assert_same, needs_cuda, needs_nvrtc, needs_opencl

import intrinlab as il
from intrinlab import te, tir, viz

NAMES = ["a b", "int", "é", "<b>", "", "1st", "for", "x²", '*/"\\\n%s', "malloc", "NULL", "A"]
OTHER_WAYS = [
    pytest.param({"target": "x86-vnni", "engine": "portable"}, id="portable"),
    pytest.param({"target": "arm64-neon", "engine": "emulator"}, id="arm64"),
    pytest.param({"target": "armv7-neon", "engine": "emulator"}, id="armv7"),
    pytest.param({"target": "opencl", "engine": "native"}, id="opencl", marks=needs_opencl),
    pytest.param({"target": "cuda", "engine": "native"}, id="cuda", marks=needs_cuda),
]
every_back_end = pytest.mark.parametrize(
    "way", [*(pytest.param(way, id=label) for label, way in WAYS.items()), *OTHER_WAYS]
)
odd_and_duplicate = pytest.mark.parametrize(
    "name_of", [NAMES.__getitem__, lambda _: "i"], ids=["odd", "duplicate"]
)


def chain(name_of, target=None):
    """Each size, scalar, input, stage and reduction axis gets a name, and every name is reused."""
    n, scale = te.size_var(name_of(0)), te.var(name_of(1), "int32")
    source = last = te.placeholder((n,), "int32", name_of(2))
    for stage in range(len(NAMES)):
        k = te.reduce_axis((0, 2), name_of(stage))
        last = te.compute(
            (n,), lambda i, T=last, k=k: te.sum(T[(i + k) % n] * scale, k), name_of(stage)
        )
    s = te.create_schedule(last.op)
    for stage in s.stages[1:] if target in ("opencl", "cuda") else ():
        stage.bind(stage.op.axis[0], te.thread_axis("blockIdx.x"))
    return s, [source, scale, last]


@every_back_end
@odd_and_duplicate
def test_names_do_not_change_the_result(way, name_of):
    expected = a = np.arange(5, dtype="int32")
    for _ in NAMES:
        expected = (expected + np.roll(expected, -1)) * 3
    out = np.zeros_like(a)
    il.build(*chain(name_of, way.get("target")), **way)(a, 3, out)
    assert_same(out, expected)


@every_back_end
@pytest.mark.parametrize("name", ["int", "é <b>", "malloc"])
def test_the_kernels_own_name_and_names_in_messages(way, name):
    A, index = te.placeholder((2,), "int32", name), te.var(name)
    B = te.compute((1,), lambda _: A[index], name)
    s = te.create_schedule(B.op)
    if way.get("target") in ("opencl", "cuda"):
        s[B].bind(B.op.axis[0], te.thread_axis("blockIdx.x"))
    kernel = il.build(s, [A, index, B], name=name, **way)
    a, b = np.array([5, 6], "int32"), np.zeros(1, "int32")
    kernel(a, 1, b)
    assert b[0] == 6
    with pytest.raises(il.Error, match=f"out of bounds for {name},"):
        kernel(a, 2, b)


def test_the_printed_program_is_still_python():
    (function,) = ast.parse(str(il.lower(*chain(NAMES.__getitem__), name="a b"))).body
    assert len({arg.arg for arg in function.args.args}) == 3


@needs_nvrtc
@odd_and_duplicate
def test_cuda_source_compiles(name_of):
    kernel = il.build(*chain(name_of, "cuda"), "cuda", name_of(3), engine="interpreter")
    assert kernel.get_source("asm").count(".entry") == len(NAMES)


@pytest.mark.parametrize("target", ["x86-avx2", "arm64-neon", "c"])
def test_names_are_text_in_every_listing(target):
    name, n = "<blink>é &amp; $x^$", te.size_var("<blink>")
    A = te.placeholder((n,), "float32", name)
    B = te.compute((n,), lambda i: tir.sqrt(A[(i * i) % 9]), name)
    s = te.create_schedule(B.op)
    s[B].vectorize(s[B].split(B.op.axis[0], 4, names=(name, name))[1])

    def double(body):
        return tir.SeqStmt((body, body))

    double.__name__ = name
    kernel = il.build(s, [A, B], target, name, engine="interpreter", passes=[double])
    views = [viz.source(kernel), viz.source(kernel.lowered), viz.diff(kernel), viz.rules(kernel)]
    for view in [kernel.lowered, *views, *[viz.assembly(kernel)] * (target != "c")]:
        assert "<blink" not in view._repr_html_()
    assert name in html.unescape(re.sub("<[^>]*>", "", viz.diff(kernel)._repr_html_()))
