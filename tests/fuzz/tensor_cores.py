"""Matrix products at ragged sizes, tensorized with a warp instruction, against NumPy."""

import numpy as np
from fuzz import engines

from intrinlab import isa, te

NAMES = ["m8n8k16_u8_s8", "m16n8k32_s8_u8", "m16n8k8_f16", "m16n8k16_bf16"]
EPILOGUES = ["{}", "{} * 2 + Bias[j]", "te.max({}, Bias[j])"]


def generate(choices, ways):
    way = choices.pick(ways)
    return {
        "name": f"mma_{choices.pick(NAMES)}",
        "sizes": [choices.pick(sizes) for sizes in ([16, 9, 21, 35], [16, 5, 21], [16, 1, 40])],
        "symbolic": choices.chance(25),
        "calls": [choices.pick([1, 1, 2]) for _ in "mnk"],
        "warps": choices.pick([1, 2]),
        "b_is_transposed": choices.chance(60),
        "epilogue": choices.pick([None, *EPILOGUES]),
        "shared": choices.pick(["", "AB", "A", "B"]),
        "way": way | {"target": "cuda -arch=sm_80"} if way["target"] == "cuda" else way,
    }


def scheduled(name, sizes, symbolic, calls, warps, b_is_transposed, epilogue, shared):
    """With an `epilogue`, the totals are a stage of their own, kept in a warp's registers."""
    mma = isa.lookup(name)
    total, a_dtype, b_dtype = (dtype.scalar for dtype in mma.operand_dtypes)
    rows, columns, depth = np.multiply(list(mma.pattern.axes.values()), calls).tolist()
    m, n, size = map(te.size_var, "mnk") if symbolic else sizes
    A = te.placeholder((m, size), a_dtype, "A")
    B = te.placeholder((n, size) if b_is_transposed else (size, n), b_dtype, "B")
    Bias, k = te.placeholder((n,), total, "Bias"), te.reduce_axis((0, size), "k")

    def product(i, j):
        right = B[j, k] if b_is_transposed else B[k, j]
        return te.sum(A[i, k].astype(total) * right.astype(total), k)

    Out = C = te.compute((m, n), product, "C")
    if epilogue:
        names = {"te": te, "C": C, "Bias": Bias}
        Out = te.compute((m, n), eval(f"lambda i, j: {epilogue.format('C[i, j]')}", names), "Out")
    s = te.create_schedule(Out.op)
    down, across, i, j = s[Out].tile(*Out.op.axis, rows * warps, columns)
    warp, i = s[Out].split(i, rows)
    for axis, tag in {down: "blockIdx.y", across: "blockIdx.x", warp: "threadIdx.y"}.items():
        s[Out].bind(axis, te.thread_axis(tag))
    if epilogue:
        s[C].compute_at(s[Out], warp)
        i, j = C.op.axis
    step, inner = s[C].split(k, depth)
    s[C].reorder(step, i, j, inner)
    s[C].tensorize(i, mma)
    for source in (x for x in (A, B) if x.name in shared):
        copy = s.cache_read(source, "shared", [C])
        s[copy].compute_at(s[C], step)
        _, thread = s[copy].split(s[copy].fuse(*copy.op.axis), 32)
        s[copy].bind(thread, te.thread_axis("threadIdx.x"))
    return s, [A, B, Bias, Out]


def check(way, **program):
    s, args = scheduled(**program)
    (m, n, k), rng = program["sizes"], np.random.default_rng(0)

    def values(tensor, shape):
        """Floats are small whole numbers, whose sums are exact."""
        low, high = (-4, 4) if tensor.dtype.is_float else np.clip(tensor.dtype.limits, -999, 999)
        return rng.integers(low, high, shape, endpoint=True).astype(tensor.dtype.numpy)

    a, b, bias = map(values, args, [(m, k), (k, n), n])
    names = {"te": type("te", (), {"max": np.maximum}), "Bias": bias, "j": slice(None)}
    names["C"] = a.astype("float64") @ b.astype("float64")
    expected = eval((program["epilogue"] or "{}").format("C"), names)
    # A stage shrinks to a tensor that is smaller than its tile, and then no longer matches.
    may_shrink = program["epilogue"] and not program["symbolic"] and (m < 32 or n < 16)
    kernel = engines.build(s, args, way, "expected output loops" if may_shrink else None)
    kernel(a, b.T if program["b_is_transposed"] else b, bias, out := np.ones((m, n), bias.dtype))
    np.testing.assert_array_equal(out, expected)
    return kernel
