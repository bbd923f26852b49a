"""Other libraries' int8 matrix products, each with its weights packed beforehand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

Product = Callable[[], Any]


def onnx_runtime(a: np.ndarray, b: np.ndarray, threads: int, unsigned: bool = False) -> Product:
    """`MatMulInteger`, writing into a bound output.

    With `unsigned` it gets the weights as uint8 around a zero point of 128. That selects its
    kernel that cannot saturate, as its `session.x64quantprecision` option does.
    """
    constants = {"b": b}
    if unsigned:
        constants = {"b": b.view(np.uint8) ^ 128, "a_zero": np.uint8(0), "b_zero": np.uint8(128)}
    out = np.empty((a.shape[0], b.shape[1]), np.int32)
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", *constants], ["out"])],
        "matmul",
        [helper.make_tensor_value_info("a", TensorProto.UINT8, a.shape)],
        [helper.make_tensor_value_info("out", TensorProto.INT32, out.shape)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    binding.bind_cpu_input("a", a)
    binding.bind_output("out", "cpu", 0, np.int32, out.shape, out.ctypes.data)

    def run() -> np.ndarray:
        session.run_with_iobinding(binding)
        return out

    return run


def onednn_linear(a: np.ndarray, b: np.ndarray) -> Product:
    """oneDNN's quantized linear layer with unit scales. Its result is float32."""
    x = torch.from_numpy(a)
    packed = torch.ops.onednn.qlinear_prepack(torch.from_numpy(b.T.copy()), list(a.shape))
    scale, zero = torch.ones(1), torch.zeros(1, dtype=torch.int64)
    linear = torch.ops.onednn.qlinear_pointwise.default
    return lambda: linear(
        x, 1.0, 0, packed, scale, zero, None, 1.0, 0, torch.float32, "none", [], ""
    )


def torch_int_mm(a: np.ndarray, b: np.ndarray) -> Product:
    """`torch._int_mm`, which has no packed form. Without VNNI it is a plain loop."""
    x, w = torch.from_numpy(a), torch.from_numpy(b)
    out = torch.empty((a.shape[0], b.shape[1]), dtype=torch.int32)
    return lambda: torch._int_mm(x, w, out=out)
