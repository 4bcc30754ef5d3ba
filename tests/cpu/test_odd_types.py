"""Types and scales that a file may give, and that no converter does."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import neurun
from support.network import Network
from support.oracle import assert_close, litert
from support.recurrent import RecurrentNetwork


def test_a_scale_on_a_shape_leaves_a_float_layer_as_it_is():
    net = Network()
    inputs = [
        net.constant([1, 6, 6, 5], "int32", scale=0.02),
        net.fixed(5, 2, 2, 3),
        net.data(1, 3, 3, 3),
    ]
    y = net.op(
        "TRANSPOSE_CONV",
        inputs,
        net.result([1, 6, 6, 5]),
        "TransposeConvOptions",
        strideH=2,
        strideW=2,
    )
    model, feed = net.finish(y), net.feed()
    for backend in ("cpu", "reference"):
        assert_close(neurun.load(model, backends=backend).run(*feed), litert(model, *feed))


def test_a_result_of_four_bits_saturates_to_four_bits():
    net = RecurrentNetwork("int8", seed=0)
    y = net.svdf(net.any_data(2), activation="RELU")
    net.graph.tensors[y.index].quantization.zeroPoint = [0]
    feed = net.feed()
    (whole,) = litert(net.finish(y), *feed)
    net.graph.tensors[y.index].type = schema.TensorType.INT4
    assert np.abs(whole.astype(int)).max() > 8
    assert_close(neurun.load(net.finish(y)).run(*feed), [whole.clip(-8, 7)])
