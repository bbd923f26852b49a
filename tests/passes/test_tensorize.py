"""Tensorize: the intrinsic runs on each full tile, or the mismatch is explained."""

import ctypes

import numpy as np
import pytest
from support import assert_same, random_values

import intrinlab as il
from intrinlab import te, tir

PARTS = ("body", "reset", "update")


def gemv(parts=PARTS, any_stride=True):
    """Four rows times a vector of three. Each part reports to the C function `note`."""
    W, x = te.placeholder((4, 3), "int32", "W"), te.placeholder((3,), "int32", "x")
    k = te.reduce_axis((0, 3))
    y = te.compute((4,), lambda i: te.sum(W[i, k] * x[k], k), "y")

    def code(ins, outs):
        (w, v), (out,) = ins, outs
        dot = sum(w[tir.Ramp(0, 1, 4), column] * v[column] for column in range(3))
        values = dot, tir.const(0, "int32x4"), out.vload(0, "int32x4") + dot
        notes = [tir.Evaluate(tir.call_extern("void", "note", number)) for number in range(3)]
        return [
            tir.SeqStmt([note, out.vstore(0, value)]) if part in parts else None
            for part, note, value in zip(PARTS, notes, values, strict=True)
        ]

    binds = {W: tir.decl_buffer(W.shape, W.dtype, "W", strides=[te.var("row"), 1])}
    return te.decl_tensor_intrin(y.op, code, "gemv", binds if any_stride else None)


def matvec(m, n, intrin, term=lambda a, x: a * x, rows=4, dtype="int32", reducer=te.sum):
    A, X = te.placeholder((m, n), dtype, "A"), te.placeholder((n,), dtype, "X")
    k = te.reduce_axis((0, n))
    Y = te.compute((m,), lambda i: reducer(term(A[i, k], X[k]), k), "Y")
    s = te.create_schedule(Y.op)
    inner = s[Y].split(Y.op.axis[0], rows)[1]
    if not isinstance(n, int) or n != 3:
        s[Y].reorder(s[Y].split(k, 3)[0], inner)
    s[Y].tensorize(inner, intrin)
    return s, [A, X, Y]


def parts_run(program, shapes, engine):
    """Check the result for each shape, and count the runs of body, reset and update."""
    seen, counts, rng = [], [], np.random.default_rng(0)
    note = ctypes.CFUNCTYPE(None, ctypes.c_int32)(seen.append)
    kernel = il.build(*program, engine=engine, externs={"note": note})
    for m, n in shapes:
        a, x, y = (random_values(rng, "int32", shape) for shape in [(m, n), n, m])
        kernel(a, x, y)
        assert_same(y, a @ x)
        counts.append(tuple(map(seen.count, range(3))))
        seen.clear()
    return counts


@pytest.mark.parametrize(
    ("shape", "parts", "runs"),
    [
        ((8, 3), PARTS, (2, 0, 0)),
        ((11, 3), ["body"], (2, 0, 0)),
        ((8, 3), ["reset", "update"], (0, 2, 2)),
        ((8, 9), PARTS, (0, 2, 6)),
        ((8, 9), ["update"], (0, 0, 6)),
        ((11, 10), PARTS, (0, 2, 6)),
        ((5, 4), PARTS, (0, 1, 1)),
        ((3, 6), PARTS, (0, 0, 0)),
        ((8, 2), PARTS, (0, 2, 0)),
    ],
    ids=str,
)
def test_each_part_runs_once_for_each_full_tile(shape, parts, runs):
    assert parts_run(matvec(*shape, gemv(parts)), [shape], "interpreter") == [runs]


@pytest.mark.parametrize("var", [te.var, te.size_var])
def test_symbolic_extents_and_swapped_operands(var):
    program = matvec(var("m"), var("n"), gemv(), lambda a, x: x * a)
    shapes = [(0, 5), (4, 0), (1, 1), (8, 6), (13, 11)]
    assert parts_run(program, shapes, "native") == [
        (0, m // 4, (m // 4) * (n // 3)) for m, n in shapes
    ]


@pytest.mark.parametrize(
    ("options", "difference", "repair"),
    [
        ({"rows": 2}, "expected extent 4 for i_inner, found 2", "split with factor=4"),
        ({"rows": 1}, "expected output loops of 4, found no output loop", "split each axis"),
        ({"dtype": "int16"}, "expected Y to hold int32, found int16", "for these dtypes"),
        (
            {"term": lambda a, x: a - x},
            r"expected `.* \* .*`, found `.* - .*`",
            "write the formula",
        ),
        ({"reducer": te.max}, "expected `.*`, found `.*`", "write the formula"),
        (
            {"intrin": gemv(any_stride=False)},
            "A along i_inner to be 3 apart, found them 6",
            "pack A",
        ),
        ({"intrin": gemv(["body"])}, "need the intrinsic's update", r"\(body, reset, update\)"),
    ],
    ids=["extent", "loops", "dtype", "formula", "reducer", "stride", "no update"],
)
def test_a_mismatch_shows_expected_found_and_a_repair(options, difference, repair):
    with pytest.raises(il.CompileError, match=difference) as caught:
        il.lower(*matvec(8, 6, **{"intrin": gemv(), **options}))
    caught.match(f"(?s)with gemv.*Expected:.*Found:.*<-- here.*To repair it, .*{repair}")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (lambda ins, outs: ins[0].vstore(0, 1), "never writes the output"),
        (lambda ins, outs: (outs[0].vstore(0, 1), None), r"\(body, reset, update\)"),
        (lambda ins, outs: [outs[0].vstore(0, ins[0][0])] * 3, "a reset only the output"),
        (lambda ins, outs: outs[0].vstore(1, ins[0].vload(0, "int32x4")), "reaches outside"),
    ],
)
def test_faulty_intrinsic_code_is_refused(code, reason):
    x, A = te.placeholder((4,), "int32", "x"), te.placeholder((8,), "int32", "A")
    y, B = te.compute((4,), lambda i: x[i], "y"), te.compute((8,), lambda i: A[i], "B")
    s = te.create_schedule(B.op)
    with pytest.raises(il.Error, match=reason):
        s[B].tensorize(s[B].split(B.op.axis[0], 4)[1], te.decl_tensor_intrin(y.op, code))
        il.lower(s, [A, B])
