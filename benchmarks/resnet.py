"""The lesson's ResNet-18 in eight bits, beside ONNX Runtime on the same weights and scales.

Both go from the picture's bytes to the scores, and must give the same five best classes. Offline,
the lesson's small stand-in is measured, and labelled so.
"""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from case import Case, Rival, Run, Setting
from onnx import helper, numpy_helper

LESSON = Path(__file__).parents[1] / "notebooks" / "22-a-real-network.ipynb"


def load_lesson(target: str) -> Any:
    """Run the parameters and the cells that are tagged "model", and return their names."""
    names: dict[str, Any] = {}
    with contextlib.redirect_stdout(sys.stderr):
        for cell in json.loads(LESSON.read_text(encoding="utf-8"))["cells"]:
            if {"parameters", "model"} & set(cell["metadata"].get("tags", [])):
                exec("".join(cell["source"]), names)
                names["target"] = target
    return SimpleNamespace(**names)


class Edge(NamedTuple):
    """A tensor of bytes in a graph."""

    name: str
    scale: np.float32
    zero: np.uint8


class Graph:
    """The lesson's five operations, which here write ONNX Runtime's quantized nodes."""

    def __init__(self, lesson: Any, unsigned: bool) -> None:
        self.lesson, self.unsigned = lesson, unsigned
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, operator: str, name: str, *inputs: Any, **attributes: Any) -> None:
        """An input is a tensor's name, or else a constant."""
        names = [x if isinstance(x, str) else f"{name}:{i}" for i, x in enumerate(inputs)]
        for label, x in zip(names, inputs, strict=True):
            if not isinstance(x, str):
                self.constants.append(numpy_helper.from_array(np.asarray(x), label))
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))

    def edge(self, name: str) -> Edge:
        scale, zero = self.lesson.in_bytes.formats[name]
        return Edge(name, np.float32(scale), np.uint8(zero))

    def weights(self, name: str, x: Edge) -> tuple[Any, ...]:
        w, bias, units = self.lesson.quantize_layer(name, float(x.scale))
        w, zero = (w.view(np.uint8) ^ 128, 128) if self.unsigned else (w, 0)
        return w, np.float32(units / x.scale), np.full(len(bias), zero, w.dtype), bias

    def conv(self, name: str, x: Edge, stride: int, relu: bool) -> Edge:
        (w, scales, zeros, bias), y = self.weights(name, x), self.edge(name)
        inputs = *x, w.transpose(3, 2, 0, 1), scales, zeros, y.scale, y.zero, bias
        self.node("QLinearConv", name, *inputs, strides=[stride] * 2, pads=[len(w) // 2] * 4)
        return y

    def max_pool(self, name: str, x: Edge) -> Edge:
        self.node("MaxPool", name, x.name, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        return x._replace(name=name)

    def add(self, name: str, x: Edge, y: Edge) -> Edge:
        self.node("QLinearAdd", name, *x, *y, *self.edge(name)[1:], domain="com.microsoft")
        return self.edge(name)

    def average(self, name: str, x: Edge) -> Edge:
        y = self.edge(name)
        self.node(
            "QLinearGlobalAveragePool", name, *x, *y[1:], domain="com.microsoft", channels_last=0
        )
        self.node("Flatten", "flat", name)
        return y._replace(name="flat")

    def classify(self, name: str, x: Edge) -> None:
        self.node("QGemm", name, *x, *self.weights(name, x), domain="com.microsoft")


def onnx_runtime(lesson: Any, threads: int, unsigned: bool = False) -> Run:
    """Its optimizer moves every layer to channels-last, which cancels the first transpose."""
    graph, image = Graph(lesson, unsigned), lesson.image.values
    graph.node("Transpose", "input", "image", perm=[0, 3, 1, 2])
    lesson.resnet(graph, graph.edge("input"))
    ends = (
        [helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, image.shape)],
        [helper.make_tensor_value_info("fc", onnx.TensorProto.FLOAT, None)],
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "resnet", *ends, graph.constants),
        opset_imports=[helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"image": image})[0]


def cases(setting: Setting) -> Iterator[Case]:
    lesson = load_lesson(setting.target)
    floats = lesson.as_input(lesson.photo)
    best = np.argsort(-lesson.byte_scores)[:5]

    def rival(run: Run, tie: float) -> Rival:
        """Each of our five must be among its five, or within `tie` of its fifth."""
        return Rival(run, lambda scores: best[scores[0, best] >= np.sort(scores[0])[-5] - tie])

    others = {}
    if not setting.held:  # ONNX Runtime rounds in floating point, which moves a score a little
        others["ONNX Runtime"] = rival(onnx_runtime(lesson, setting.threads), tie=0.2)
        if setting.peers_saturate:
            others["ONNX Runtime, uint8"] = rival(onnx_runtime(lesson, setting.threads, True), 0.2)
    yield Case(
        "resnet",
        "ResNet-18, 224²" if lesson.is_trained else "offline: a small random ResNet",
        lambda: np.argsort(-lesson.resnet(lesson.in_bytes, lesson.image)[0])[:5],
        best,
        {"float32": rival(lambda: lesson.resnet(lesson.Floats(), floats), tie=1)},
        others,
    )
