"""Other libraries' operators. Each has its weights packed beforehand."""

from __future__ import annotations

from typing import Any, NamedTuple

import cv2
import numpy as np
import onnx
import onnxruntime
import torch
from case import Run
from onnx import helper, numpy_helper


def use_threads(count: int) -> None:
    """`bench.compare` sets OpenBLAS and OpenMP, and ONNX Runtime is told for each session."""
    torch.set_num_threads(count)
    cv2.setNumThreads(count)


def _info(name: str, array: np.ndarray) -> Any:
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, array.shape)


def _session(
    node: Any, inputs: list[Any], out: Any, constants: dict[str, Any], threads: int
) -> Any:
    values = [numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items()]
    model = helper.make_model(
        helper.make_graph([node], "peer", inputs, [out], values),
        opset_imports=[helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _onnx_node(
    node: Any, x: np.ndarray, constants: dict[str, Any], out: np.ndarray, threads: int
) -> Run:
    """Run one node from "x" to "out", writing into a bound output."""
    session = _session(node, [_info("x", x)], _info("out", out), constants, threads)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("out", "cpu", 0, out.dtype.type, out.shape, out.ctypes.data)

    def run() -> np.ndarray:
        session.run_with_iobinding(binding)
        return out

    return run


def _onnx_weights(w: np.ndarray, unsigned: bool) -> tuple[np.ndarray, Any]:
    """As uint8 around 128, weights select ONNX Runtime's kernel that cannot saturate.

    Its `session.x64quantprecision` option makes the same change.
    """
    return (w.view(np.uint8) ^ 128, np.uint8(128)) if unsigned else (w, np.int8(0))


def onnx_runtime(a: np.ndarray, b: np.ndarray, threads: int, unsigned: bool = False) -> Run:
    """`MatMulInteger`."""
    weights, zero = _onnx_weights(b, unsigned)
    constants = {"b": weights} | ({"a_zero": np.uint8(0), "b_zero": zero} if unsigned else {})
    node = helper.make_node("MatMulInteger", ["x", *constants], ["out"])
    return _onnx_node(node, a, constants, np.empty((len(a), b.shape[1]), np.int32), threads)


def onnx_runtime_blocks(x: np.ndarray, data: np.ndarray, threads: int) -> Run:
    """`MatMulNBits` on GGUF's Q4_0 or Q8_0 `data`. Accuracy level 4 quantizes `x` to int8 too."""
    blocks = data.reshape(len(data), x.shape[1] // 32, -1)
    scales, integers = blocks[..., :2].copy().view(np.float16), blocks[..., 2:]
    bits = integers.shape[-1] // 4
    if bits == 4:  # there, a byte holds two neighbours
        nibbles = np.concatenate([integers & 15, integers >> 4], axis=-1)
        integers = nibbles[..., ::2] | nibbles[..., 1::2] << 4
    else:
        integers = integers ^ 128
    node = helper.make_node(
        "MatMulNBits", ["x", "b", "scales"], ["out"], domain="com.microsoft",
        N=len(data), K=x.shape[1], bits=bits, block_size=32, accuracy_level=4,
    )  # fmt: skip
    constants = {"b": integers, "scales": scales.astype(np.float32).ravel()}
    return _onnx_node(node, x, constants, np.empty((len(x), len(data)), np.float32), threads)


def onednn_linear(a: np.ndarray, b: np.ndarray) -> Run:
    """oneDNN's quantized linear layer with unit scales. Its result is float32."""
    x = torch.from_numpy(a)
    packed = torch.ops.onednn.qlinear_prepack(torch.from_numpy(b.T.copy()), list(a.shape))
    scale, zero = torch.ones(1), torch.zeros(1, dtype=torch.int64)
    linear = torch.ops.onednn.qlinear_pointwise.default
    return lambda: linear(
        x, 1.0, 0, packed, scale, zero, None, 1.0, 0, torch.float32, "none", [], ""
    )


def torch_int_mm(a: np.ndarray, b: np.ndarray) -> Run:
    """`torch._int_mm`, which has no packed form."""
    x, w = torch.from_numpy(a), torch.from_numpy(b)
    out = torch.empty((a.shape[0], b.shape[1]), dtype=torch.int32)
    return lambda: torch._int_mm(x, w, out=out)


class Layer(NamedTuple):
    """A quantized convolution of NHWC by HWIO. The input's and the output's scales are 1."""

    x: np.ndarray
    w: np.ndarray
    bias: np.ndarray
    scales: np.ndarray
    input_zero_point: int
    output_zero_point: int
    stride: int
    padding: int
    groups: int = 1

    @property
    def oihw(self) -> np.ndarray:
        return self.w.transpose(3, 2, 0, 1).copy()


def onnx_runtime_conv(layer: Layer, threads: int, unsigned: bool = False) -> Run:
    """`QLinearConv` with channels last, which spares ONNX Runtime two transposes."""
    (weights, zero), one = _onnx_weights(layer.oihw, unsigned), np.float32(1)
    constants = {
        "x_scale": one, "x_zero": np.uint8(layer.input_zero_point),
        "w": weights, "w_scale": layer.scales, "w_zero": zero,
        "y_scale": one, "y_zero": np.uint8(layer.output_zero_point), "bias": layer.bias,
    }  # fmt: skip
    node = helper.make_node(
        "QLinearConv", ["x", *constants], ["out"], domain="com.microsoft", channels_last=1,
        strides=[layer.stride] * 2, pads=[layer.padding] * 4, group=layer.groups,
    )  # fmt: skip
    size = (layer.x.shape[1] + 2 * layer.padding - len(layer.w)) // layer.stride + 1
    out = np.empty((len(layer.x), size, size, len(weights)), np.uint8)
    return _onnx_node(node, layer.x, constants, out, threads)


def onednn_conv(layer: Layer) -> Run:
    """oneDNN's quantized convolution, channels last."""
    x, scales = torch.from_numpy(layer.x).permute(0, 3, 1, 2), torch.from_numpy(layer.scales)
    bias = torch.from_numpy(layer.bias * layer.scales).float()
    geometry = [layer.stride] * 2, [layer.padding] * 2, [1, 1], layer.groups
    packed = torch.ops.onednn.qconv_prepack(
        torch.from_numpy(layer.oihw), scales, 1.0, layer.input_zero_point, *geometry, x.shape
    )
    zeros = torch.zeros(len(scales), dtype=torch.int64)
    convolve = torch.ops.onednn.qconv2d_pointwise.default
    return lambda: convolve(
        x, 1.0, layer.input_zero_point, packed, scales, zeros, bias, *geometry,
        1.0, layer.output_zero_point, None, "none", [], "",
    ).permute(0, 2, 3, 1)  # fmt: skip


def onnx_runtime_nms(boxes: np.ndarray, scores: np.ndarray, iou_threshold: float) -> Run:
    inputs = {"boxes": boxes[None], "scores": scores[None, None]}
    inputs |= {"most": np.array([len(boxes)]), "iou": np.float32([iou_threshold])}
    node = helper.make_node("NonMaxSuppression", list(inputs), ["out"])
    kept = helper.make_tensor_value_info("out", onnx.TensorProto.INT64, None)
    session = _session(node, [_info(*item) for item in inputs.items()], kept, {}, 1)
    return lambda: session.run(None, inputs)[0][:, 2]
