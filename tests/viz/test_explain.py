import numpy as np
import pytest

import intrinlab as il
from intrinlab import te, tir, viz
from intrinlab.viz import port_pressure

n = te.size_var("n")
needs_mca = pytest.mark.skipif(not port_pressure.find_llvm_mca(), reason="there is no llvm-mca")


@pytest.fixture
def without_mca(monkeypatch):
    monkeypatch.setenv("PATH", "")


def total(target, lanes=None):
    X, k = te.placeholder((n,), name="X"), te.reduce_axis((0, n), "k")
    T = te.compute((1,), lambda _: te.sum(X[k], k), "T")
    s = te.create_schedule(T.op)
    if lanes:
        s[T].vectorize(s[T].split(k, lanes)[1])
    return il.build(s, [X, T], target, fast_math=bool(lanes))


def mapped(target, formula, lanes=None, dtype="float32", **options):
    A, Index = te.placeholder((n, n), dtype, "<A>"), te.placeholder((n,), "int32", "Index")
    B = te.compute((n, n), lambda i, j: formula(A, Index, i, j), "B")
    s = te.create_schedule(B.op)
    if lanes:
        s[B].vectorize(s[B].split(B.op.axis[1], lanes)[1])
    return il.build(s, [A, Index, B], target, **options)


def product(target, rows, columns):
    A, B = te.placeholder((48, 32), name="A"), te.placeholder((32, 70), name="B")
    k = te.reduce_axis((0, 32), "k")
    C = te.compute((48, 70), lambda i, j: te.sum(A[i, k] * B[k, j], k), "C")
    s = te.create_schedule(C.op)
    Tile = s.cache_write(C, "local")
    s[Tile].compute_at(s[C], s[C].tile(*C.op.axis, rows, columns)[1])
    i, j = Tile.op.axis
    s[Tile].reorder(*s[Tile].op.reduce_axis, i, j)
    s[Tile].unroll(i)
    s[Tile].vectorize(j)
    return il.build(s, [A, B, C], target, fast_math=True)


def kinds(kernel):
    return set(viz.explain(kernel, measure=False).findings)


@pytest.mark.parametrize("target", ["x86-avx2", "arm64-neon"])
def test_each_fault_is_found_and_its_repair_is_clean(target, without_mca):
    lanes = il.Target(target).vector_bits // 32
    assert kinds(total(target)) == {"chain", "scalar"}
    assert kinds(total(target, lanes)) == {"chain"}
    assert kinds(total(target, 8 * lanes)) == set()
    assert kinds(product(target, 12, 4 * lanes)) == {"spill"}
    assert kinds(product(target, 4, 2 * lanes)) == set()
    assert kinds(mapped(target, lambda A, _, i, j: A[j, i] * 3)) == {"stride", "scalar"}
    assert kinds(mapped(target, lambda A, _, i, j: A[j, i] * 3, lanes)) == {"lane by lane"}
    assert kinds(mapped(target, lambda A, _, i, j: A[i, j] * 3, lanes)) == set()
    assert kinds(mapped(target, lambda A, X, i, j: A[i, X[j]])) == {"bounds check", "scalar"}
    assert kinds(mapped(target, lambda A, X, i, j: A[i, X[j]], checked=False)) == {"scalar"}
    assert "division or call" in kinds(mapped(target, lambda A, X, i, j: 99 // X[j]))


def test_risc_v_is_read_too(without_mca):
    assert kinds(total("riscv64-v")) == {"chain", "scalar"}
    assert kinds(total("riscv64-v", 4)) == {"chain"}


def test_the_guilty_instructions_are_marked_and_names_stay_text(without_mca):
    view = viz.explain(mapped("x86-avx512", lambda A, _, i, j: A[j, i], 16), measure=False)
    marked = [line for line in str(view).splitlines() if line.startswith(">")]
    assert marked and all("vgather" in line and line.endswith("← gather") for line in marked)
    assert "lanes of <A>" in view and "<A>" not in view.html
    assert "llvm-mca on the path" in view and view.estimate is None
    assert "retq" in view.assembly


@pytest.mark.parametrize("target", ["x86-avx2", "x86-avx512"])
def test_a_masked_tail_is_not_the_hot_loop(target):
    copy = mapped(target, lambda A, _, i, j: tir.abs(A[i, j]), 8)
    for kernel in (copy, product(target, 4, 16)):
        loop = viz.assembly(kernel)
        assert loop.text.startswith("Hot loop") and "maskmov" not in loop and "{%k" not in loop


def test_the_roofline_counts_the_work_of_the_arguments_and_leaves_them_alone(without_mca):
    a, out = np.ones((40, 40), "float32"), np.zeros((40, 40), "float32")
    kernel = mapped("native", lambda A, _, i, j: A[i, j] * 3 + 1)
    view = viz.explain(kernel, a, [0] * 40, out)
    assert view.roofline.operations == 2 * a.size
    assert view.roofline.bytes == 2 * a.nbytes + 160
    assert view.roofline.share > 0 and "<img" in view.html and not out.any()
    with pytest.raises(il.Error, match=r"args must be none, or the 3"):
        viz.explain(kernel, a)
    with pytest.raises(il.Error, match=r"B must have shape"):
        viz.explain(kernel, a, [0] * 40, out[:3])


def test_what_could_crash_or_never_end_is_not_run(without_mca):
    far = mapped("native", lambda A, X, i, j: A[i, X[j] - 10**9] + 1, checked=False)
    assert "only on arguments that you pass" in viz.explain(far)
    stops = mapped("native", lambda A, X, i, j: A[i, X[j] - 1] + 1)
    assert "it stops on these arguments" in viz.explain(stops)
    ib, X = tir.ir_builder.create(), tir.decl_buffer((1,), "int32", "X")
    with ib.while_loop(X[0] == 0):
        ib.buffer_ptr(X)[0] = X[0] * 3
    assert "data decides" in viz.explain(il.build(ib.get(), [X]))
    with pytest.raises(il.Error, match="only what LLVM compiles"):
        viz.explain(il.build(ib.get(), [X], "c", engine="interpreter"))


@needs_mca
@pytest.mark.parametrize("target", ["x86-avx2", "arm64-dot"])
def test_an_estimate_shows_the_latency_of_a_chain(target):
    view = viz.explain(total(target), measure=False)
    assert 2 <= view.estimate.cycles < 5 and "An estimate" in view
    assert 0 < max(view.estimate.ports.values()) < view.estimate.cycles


@needs_mca
def test_what_llvm_mca_cannot_read_gives_a_reason():
    reason = port_pressure.estimate(["nop", "no_such_thing %rax"], il.Target("x86-avx2"))
    assert "gave no estimate" in reason
