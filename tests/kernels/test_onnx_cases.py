"""ONNX's own conformance cases for its quantized operators, read from its package, in one call."""

import numpy as np
import pytest
from support import assert_same

from intrinlab import kernels

onnx = pytest.importorskip("onnx")


def rescaling(x_scale, w_scale, y_scale, y_zero):
    scale = kernels.quantize_multiplier(x_scale.astype(float) * w_scale / y_scale)
    return kernels.Requantize(*scale, output_zero_point=y_zero, dtype=y_zero.dtype)


def matmul_integer(a, b, a_zero=0, b_zero=0, **options):
    return kernels.matmul_int8(a, b, input_zero_point=a_zero, weight_zero_point=b_zero, **options)


def conv_integer(x, w, x_zero=0, w_zero=0, pads=0, **options):
    return kernels.conv2d_int8(
        x, kernels.pack_weights(w, layout="OIHW"), layout="NCHW", padding=pads,
        input_zero_point=x_zero, weight_zero_point=w_zero, **options,
    )  # fmt: skip


def requantized(layer):
    def call(x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias=None, **attributes):
        how = rescaling(x_scale, w_scale, y_scale, y_zero)
        return layer(x, w, x_zero, w_zero, bias=bias, requantize=how, **attributes)

    return call


OPERATORS = {
    "MatMulInteger": matmul_integer,
    "ConvInteger": conv_integer,
    "QLinearMatMul": requantized(matmul_integer),
    "QLinearConv": requantized(conv_integer),
}


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with np.errstate(all="ignore"):
        return [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_case(cases, operator):
    chosen = [case for case in cases if case.model.graph.node[0].op_type == operator]
    assert chosen
    for case in chosen:
        (node,) = case.model.graph.node
        attributes = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
        for inputs, (expected,) in case.data_sets:
            assert_same(OPERATORS[operator](*inputs, **attributes), expected, case.name)
