"""Matrix products and operands, for the tests of the matrix instructions."""

import numpy as np
from support import edge_values, random_values

from intrinlab import te


def operands_of(instruction, rows, finite=False):
    """The floats' products are ordinary, subnormal and, unless `finite`, too large."""
    rng = np.random.default_rng(0)
    scales = np.resize([0, -63, -126, -61, 10, *([] if finite else [64])], (rows, 1))
    operands = []
    for dtype in instruction.operand_dtypes:
        shape = rows, dtype.lanes
        values = random_values(rng, dtype.numpy, shape)
        if dtype.is_float:
            powers = scales * (2 if dtype.bits == 32 else 1) + rng.integers(-3, 3, shape)
            with np.errstate(over="ignore"):
                values = (rng.normal(size=shape) * 2.0**powers).astype(dtype.numpy)
        if not (finite and dtype.is_float):
            values[::5] = rng.choice(edge_values(dtype.scalar), values[::5].shape)
        operands.append(values)
    return operands


def product(shape, dtypes, layout, init=None):
    """Return a schedule, its arguments, and what lays out B: "KN", "NK", or in groups of a size."""
    m, n, depth = shape
    total = "float32" if "float" in dtypes[0] else "int32"
    A, k = te.placeholder((m, depth), dtypes[0], "A"), te.reduce_axis((0, depth), "k")
    if layout == "KN":
        size, index, pack = (depth, n), lambda j: (k, j), lambda b: b
    elif layout == "NK":
        size, index, pack = (n, depth), lambda j: (j, k), lambda b: b.T
    else:
        size, index = (depth // layout, n, layout), lambda j: (k // layout, j, k % layout)

        def pack(b):
            return b.reshape(-1, layout, b.shape[1]).swapaxes(1, 2)

    B = te.placeholder(size, dtypes[1], "B")
    C = te.compute(
        (m, n),
        lambda i, j: te.sum(A[i, k].astype(total) * B[index(j)].astype(total), k, init=init),
        "C",
    )
    return te.create_schedule(C.op), [A, B, C], pack


def assert_multiplies(kernel, args, pack, shape, start=0):
    """Floats are small whole numbers, whose sums are exact in any order."""
    m, n, depth = shape
    rng = np.random.default_rng(0)
    a, b = (
        random_values(rng, "int8" if x.dtype.is_float else x.dtype, size).astype(x.dtype.numpy)
        for x, size in zip(args, [(m, depth), (depth, n)], strict=False)
    )
    kernel(a, pack(b), c := np.full((m, n), 7, args[-1].dtype.numpy))
    np.testing.assert_array_equal(c, start + a.astype(float) @ b.astype(float))
