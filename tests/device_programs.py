"""Small GPU kernels for the tests of device arrays."""

import intrinlab as il
from intrinlab import te, tir


def launch(ib, blocks, threads):
    axes = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
    for axis, extent in zip(axes, (blocks, threads), strict=True):
        ib.scope_attr(axis, "thread_extent", extent)
    return axes


def scaled_reverse(target, engine="native"):
    """`f(x, factor, y)` makes two launches, with a temporary between them."""
    n, factor = te.size_var("n"), tir.Var("factor", "float32")
    x = te.placeholder((n,), name="x")
    scaled = te.compute((n,), lambda i: x[i] * factor, "scaled")
    y = te.compute((n,), lambda i: scaled[n - 1 - i], "y")
    s = te.create_schedule(y.op)
    for stage in (scaled, y):
        blocks, threads = s[stage].split(stage.op.axis[0], 4)
        s[stage].bind(blocks, te.thread_axis("blockIdx.x"))
        s[stage].bind(threads, te.thread_axis("threadIdx.x"))
    return il.build(s, [x, factor, y], target, "scaled_reverse", engine=engine)
