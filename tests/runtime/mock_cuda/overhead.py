"""The host's time for a repeated call on device arrays, on a CUDA driver that does nothing.

It counts intrinlab and cuda-bindings, and leaves out the driver. With the argument "opencl" it
runs on that device, whose own time to queue a launch then counts. Without, it needs PyTorch.
"""

import sys
import timeit

import mock_driver
import numpy as np

import intrinlab as il
from intrinlab import te, tir

KIND = sys.argv[1] if len(sys.argv) > 1 else "cuda"


def adding(launches):
    """`f(a, b, factor, c)` does the same launch so many times."""
    n, factor = te.size_var("n"), tir.Var("factor", "float32")
    a, b, c = (tir.decl_buffer((n,), "float32", name) for name in "abc")
    ib = tir.ir_builder.create()
    with ib.for_range(0, launches), ib.new_scope():
        ib.scope_attr(block := te.thread_axis("blockIdx.x"), "thread_extent", n)
        ib.buffer_ptr(c)[block] = a[block] + factor * b[block]
    return il.build(ib.get(), [a, b, factor, c], KIND, engine="native")


def microseconds(f, arrays):
    """The best of some batches. Both the scalar and the arrays change from one call to the next."""
    a, b, c = arrays

    def two_calls():
        f(a, b, 1.0, c)
        f(c, a, 2.0, b)

    two_calls()
    return min(timeit.repeat(two_calls, il.synchronize, number=10, repeat=8)) / 20 * 1e6


def torch_tensors():
    """CPU tensors, which intrinlab is told to take for the GPU's: their cost is PyTorch's own."""
    import torch

    from intrinlab.runtime.gpu import dlpack

    dlpack.CPU, dlpack.CUDA = 0, dlpack.CPU
    return [torch.ones(4) for _ in range(3)]


mock_driver.make_free_of_cost(
    "cuLaunchKernel", "cuCtxPushCurrent", "cuCtxPopCurrent", "cuCtxSynchronize", "cuEventCreate",
    "cuModuleLoadData", "cuModuleGetFunction", "cuModuleUnload", "cuMemcpyHtoDAsync",
    "cuStreamSynchronize",
)  # fmt: skip
mock_driver._contexts().append(mock_driver.CONTEXT)
cases = {"il.DeviceArray": [il.to_device(np.ones(4, "float32"), KIND) for _ in range(3)]}
if KIND == "cuda":
    cases["torch.Tensor"] = torch_tensors()
few, many = adding(1), adding(11)
rounds = [
    [[microseconds(f, arrays) for f in (few, many)] for arrays in cases.values()]
    for _ in range(300)
]
for name, (one, eleven) in zip(cases, np.min(rounds, axis=0), strict=True):
    each = (eleven - one) / 10
    print(f"three of {name}: {one - each:.1f} µs a call, and {each:.1f} for each launch")
