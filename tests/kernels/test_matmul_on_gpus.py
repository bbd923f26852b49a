"""`matmul_int8` for CUDA and OpenCL: the CPU's exact results, and what NVRTC makes of it."""

import re

import numpy as np
import pytest
from support import assert_same, needs_cuda, needs_nvrtc, needs_opencl, random_values

import intrinlab as il
from intrinlab import kernels

SM_75, SM_80 = "cuda -arch=sm_75", "cuda -arch=sm_80"
on_devices = pytest.mark.parametrize(
    "device", [pytest.param("opencl", marks=needs_opencl), pytest.param("cuda", marks=needs_cuda)]
)


def operands(shape, dtypes=("uint8", "int8")):
    """The first row and column hold the extremes."""
    rng, (*rows, depth, columns) = np.random.default_rng(0), shape
    a = random_values(rng, dtypes[0], (*rows, depth))
    b = random_values(rng, dtypes[1], (depth, columns))
    a[:1], b[:, :1] = np.iinfo(a.dtype).max, np.iinfo(b.dtype).min or 255
    return a, b, rng.integers(-9999, 9999, columns, "int32")


def exact(a, b, bias, zero_point):
    return ((a.astype("int64") - zero_point) @ b + bias).astype("int32")


def per_channel(columns):
    scales = kernels.quantize_multiplier(np.linspace(0.0002, 0.002, columns))
    return kernels.Requantize(*scales, output_zero_point=3, dtype="int8")


def test_on_tensor_cores_at_ragged_sizes():
    for shape in [(1, 1, 1), (130, 192, 129), (2, 3, 70, 8), (5, 0, 3), (0, 4, 4), (3, 16, 0)]:
        a, b, bias = operands(shape, ("int8", "uint8"))
        options = {"bias": bias, "input_zero_point": -7, "target": SM_80, "engine": "portable"}
        assert_same(kernels.matmul_int8(a, b, **options), exact(a, b, bias, -7), str(shape))


@on_devices
def test_device_arrays_stay_there(device):
    for shape in [(70, 200, 66), (1, 16, 2), (2, 0, 2)]:
        a, b, bias = operands(shape)
        how = per_channel(shape[-1])
        there = [il.to_device(x, device) for x in (a, b, bias)]
        options = {"bias": there[2], "input_zero_point": 200, "requantize": how}
        for weights in (there[1], kernels.pack_weights(b, target=device)):
            got = kernels.matmul_int8(there[0], weights, **options)
            assert got.target.kind == device
            assert_same(got.numpy(), how(exact(a, b, bias, 200)), str(shape))
        options["bias"] = None
        kernels.matmul_int8(there[0], weights, **options)
        before = il.device_copies()[0]
        kernels.matmul_int8(there[0], weights, **options, out=got)
        assert il.device_copies()[0] == before
        assert_same(got.numpy(), how(exact(a, b, 0, 200)))
        got = kernels.matmul_int8(a, b, requantize=how, target=device)
        assert_same(got, how(exact(a, b, 0, 0)))


@needs_cuda
@pytest.mark.parametrize("dtypes", [(x, y) for x in ("int8", "uint8") for y in ("int8", "uint8")])
@pytest.mark.parametrize("target", ["cuda", SM_75])
def test_each_sign_on_a_gpu(target, dtypes):
    for shape in [(300, 1000, 259), (256, 256, 256)]:
        a, b, bias = operands(shape, dtypes)
        got = kernels.matmul_int8(a, b, bias=bias, input_zero_point=9, target=target)
        assert_same(got, exact(a, b, bias, 9))


@needs_nvrtc
@pytest.mark.parametrize(
    ("generation", "fused", "instruction"),
    [(75, False, "m8n8k16"), (80, True, "m16n8k32"), (90, False, "m16n8k32")],
)
def test_what_nvrtc_makes_of_it(generation, fused, instruction):
    from intrinlab.kernels.gpu.product import build_product
    from intrinlab.runtime.gpu.cuda import compile_source

    target = il.Target(f"cuda -arch=sm_{generation}")
    scaling = per_channel(1).form if fused else None
    kernel = build_product("uint8", "int8", scaling, target, "interpreter")
    compiled = compile_source(kernel.get_source(), False, generation)
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in compiled.log
    assert f"mma.sync.aligned.{instruction}.row.col.s32.u8.s8.s32" in compiled.ptx
    loop = compiled.ptx[: compiled.ptx.rindex("mma.sync")]
    assert "ldmatrix" in loop
    moves = set(re.findall(r"\b(?:ld|st)\.(?:global|shared)\S*", loop))
    assert moves and all(".v4." in move for move in moves), moves


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"b": np.ones((2, 4, 3), "int8")}, "a batch of b is for a CPU"),
        ({"input_zero_point": [1, 2]}, "for each row is for a CPU"),
        ({"weight_zero_point": -128}, "weight_zero_point that takes b out of int8 is for a CPU"),
        ({"saturating": True}, "saturating=True is for a CPU"),
        ({"bias": np.full(3, 2**31 - 2, "int32")}, "bias could overflow"),
    ],
)
def test_what_is_refused(changes, message):
    arguments = {"a": np.ones((2, 4), "uint8"), "b": np.ones((4, 3), "int8")} | changes
    with pytest.raises(il.ArgumentValueError, match=message):
        kernels.matmul_int8(**arguments, target=SM_80, engine="interpreter")


@needs_opencl
def test_bad_device_arrays():
    a, b, bias = operands((2, 16, 4))
    x, w = (il.to_device(array, "opencl") for array in (a, b))
    how = {"requantize": per_channel(4)}
    with pytest.raises(il.Error, match=r"a .*opencl.* b .*host|b .*host.* a .*opencl"):
        kernels.matmul_int8(x, b)
    with pytest.raises(il.Error, match="for each row is for a CPU"):
        kernels.matmul_int8(x, w, input_zero_point=[1, 2])
    with pytest.raises(il.Error, match="weight_zero_point needs a b from pack_weights"):
        kernels.matmul_int8(x, w, weight_zero_point=1)
    with pytest.raises(il.Error, match="b must have the 2 axes"):
        kernels.matmul_int8(x, w.ravel())
    with pytest.raises(il.Error, match="a must have dtype int8 or uint8"):
        kernels.matmul_int8(il.to_device(a.astype("int32"), "opencl"), w)
    with pytest.raises(il.Error, match="bias could overflow"):
        kernels.matmul_int8(x, w, bias=il.to_device(bias * 0 + (2**31 - 1), "opencl"), **how)
    with pytest.raises(il.Error, match="conv2d_int8 is for a CPU"):
        kernels.conv2d_int8(a[None, None], b[None, None], target="opencl")
