"""Convolutions and matrix products, in each combination of types, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import neurun
from support.builder import VALID
from support.layers import (
    FLOAT,
    HYBRID,
    HYBRID_4,
    HYBRID_OLD,
    INT8,
    INT8_4,
    INT16,
    INT16_4,
    INT16_32,
    UINT8,
    Types,
    batch_matmul,
    conv,
    conv_3d,
    conv_3d_transpose,
    depthwise,
    fully_connected,
    parameters,
    transpose_conv,
)
from support.network import Network
from support.oracle import assert_close, assert_like_litert, litert
from support.seeds import seeds
from support.weights import bias_for, weights

TO_FLOAT = [Types("int8", "int8", output, output) for output in ("float32", "float16")]
COMBINATIONS = {
    conv: [HYBRID, HYBRID_4, HYBRID_OLD, INT8_4, UINT8, INT16, INT16_32, INT16_4],
    depthwise: [HYBRID, INT8_4, INT16],
    transpose_conv: [FLOAT, HYBRID, INT8, UINT8, INT16, INT16_32],
    conv_3d: [FLOAT],
    conv_3d_transpose: [FLOAT],
    fully_connected: [
        *(FLOAT, HYBRID, HYBRID_4, HYBRID_OLD, INT8_4, INT16, INT16_32, INT16_4, *TO_FLOAT),
        Types("float32", "int2"),
        Types("int8", "int2", "int32"),
        Types("int16", "int16", "int64"),
        Types("uint8", "uint8", "int32", "int16"),
    ],
    batch_matmul: [FLOAT, HYBRID, INT8, INT16, Types("int16", "int16"), *TO_FLOAT],
}


@pytest.mark.parametrize(
    ("case", "types"),
    [
        pytest.param(case, types, id=f"{case.__name__}-{types}")
        for case, combinations in COMBINATIONS.items()
        for types in combinations
    ],
)
def test_like_litert(case, types):
    for seed in seeds(4):
        net = Network(types.data, seed)
        assert_like_litert(net.finish(case(net, types)), net.feed())


@pytest.mark.parametrize("case", COMBINATIONS)
@pytest.mark.parametrize("data", ["float16", "float32"])
def test_float16_is_float32_rounded(case, data):
    """LiteRT has these only in XNNPACK, which may add in float16. So its float32 is the oracle."""
    for seed in seeds(2):
        net = Network(data, seed)
        model, feed = net.finish(case(net, Types(data, "float16", "float16"))), net.feed()
        for tensor in net.graph.tensors:
            if tensor.type == schema.TensorType.FLOAT16:
                tensor.type = schema.TensorType.FLOAT32
                if tensor.buffer:
                    buffer = net.model.buffers[tensor.buffer]
                    buffer.data = buffer.data.view("float16").astype("float32").view("uint8")
        (expected,) = litert(net.finish(), *(x.astype("float32") for x in feed))
        assert_close(neurun.load(model).run(*feed), [expected.astype(data)])


@pytest.mark.parametrize("types", [INT8, INT16, Types("int16", "int16")], ids=str)
def test_batch_matmul_rounds_many_sums_as_litert_does(types):
    for seed in seeds(3):
        net = Network(types.data, seed)
        inputs = [net.data(800, 16), weights(net, (16, 400), 1, types.weights, per_channel=False)]
        y = net.op("BATCH_MATMUL", inputs, net.result((800, 400)), "BatchMatMulOptions")
        assert_like_litert(net.finish(y), net.feed())


@pytest.mark.parametrize("coding", [{}, {"scale": 0.1}])
def test_batch_matmul_to_int32(coding):
    net = Network()
    inputs = [net.input(shape, "int8", **coding) for shape in [(2, 3, 2000), (5, 2000)]]
    y = net.op(
        "BATCH_MATMUL", inputs, net.tensor((2, 3, 5), "int32"), "BatchMatMulOptions", adjY=True
    )
    extremes = [np.full(x.shape, -127, "int8") for x in inputs]  # whose sums float32 cannot hold
    assert_like_litert(net.finish(y), net.feed(), extremes)


@pytest.mark.parametrize("batch", [1, 4])
def test_shuffled_weights(batch):
    net = Network("uint8")
    x = net.input((batch, 48), "uint8", 1 / 128, 128)
    w = weights(net, (8, 48), 0, "uint8", per_channel=False, zero_point=128)
    outputs = [net.tensor((batch, 8), "int16", 2**-12), net.like(x)]
    inputs = [x, w, bias_for(net, x, w, 8, "int32")]
    net.op("FULLY_CONNECTED", inputs, outputs, "FullyConnectedOptions", weightsFormat=1)
    assert_like_litert(net.finish(outputs[0]), net.feed())


def test_transpose_conv_takes_its_shape_at_run_time():
    net = Network()
    inputs = [net.input([4], "int32"), net.fixed(3, 3, 3, 2), net.data(1, 4, 4, 2)]
    options = {"strideH": 2, "strideW": 2}
    y = net.op(
        "TRANSPOSE_CONV", inputs, net.result((1, 8, 8, 3)), "TransposeConvOptions", **options
    )
    model, image = net.finish(y), net.feed()[1]
    assert_like_litert(model, *([np.int32([1, *s, 3]), image] for s in [(8, 8), (7, 8)]))
    with pytest.raises(neurun.Error, match=r"needs an input of \[1, 5, 4, 2\]"):
        neurun.load(model).run(np.int32([1, 9, 8, 3]), image)


def test_a_large_image_is_convolved_in_parts():
    net = Network("int16")
    x = net.data(1, 130, 120, 8)
    inputs = [x, *parameters(net, INT16_4, x, (2, 3, 3, 8), 0)]
    y = net._windowed("CONV_2D", "Conv2DOptions", inputs, 2, (3, 3))
    assert_like_litert(net.finish(y), net.feed())


@pytest.mark.parametrize("asymmetric", [False, True])
def test_dynamic_range_picks_the_very_steps_that_litert_does(asymmetric):
    net = Network()
    inputs = [net.data(20000, 36), net.constant(np.eye(36), "int8", scale=1)]
    options = {"options": "FullyConnectedOptions", "asymmetricQuantizeInputs": asymmetric}
    y = net.op("FULLY_CONNECTED", inputs, net.result((20000, 36)), **options)
    assert_like_litert(net.finish(y), net.feed())


def test_dynamic_range_batch_matmul_with_many_batch_axes():
    net = Network()
    x, w = net.data(2, 3, 4, 5), weights(net, (6, 5), 0, "int8")
    batched = net.op("BATCH_MATMUL", [x, w], net.result((1,)), "BatchMatMulOptions", adjY=True)
    options = {"options": "FullyConnectedOptions", "keepNumDims": True}
    dense = net.op("FULLY_CONNECTED", [x, w], net.result((1,)), **options)
    model, feed = net.finish(batched, dense), net.feed()
    assert_close(neurun.load(model).run(*feed), [litert(model, *feed)[1]] * 2)


@pytest.mark.parametrize("asymmetric", [False, True])
def test_dynamic_range_keeps_rows_apart(asymmetric):
    net = Network()
    inputs = [net.data(5, 8), weights(net, (3, 8), 0, "int8"), net.constant([1, 2, 3], "float32")]
    options = {"asymmetricQuantizeInputs": asymmetric}
    y = net.op("FULLY_CONNECTED", inputs, net.result((5, 3)), "FullyConnectedOptions", **options)
    model, (x,) = net.finish(y), net.feed()
    x[0], x[1] = 0, np.abs(x[1])
    (expected,) = litert(model, x)
    x[2, 3], x[3, 0] = np.nan, np.inf
    (actual,) = neurun.load(model).run(x)
    assert_close([actual[[0, 1, 4]]], [expected[[0, 1, 4]]])
    assert not np.isfinite(actual[2:4]).any()


def test_dynamic_range_weights_keep_their_zero_point():
    net = Network()
    w = net.constant([[130, 120], [128, 255]], "uint8", scale=0.5, zero_point=128)
    model = net.finish(net.op("FULLY_CONNECTED", [net.data(1, 2), w], net.result((1, 2))))
    assert neurun.load(model).run([[127.0, 2.0]])[0].tolist() == [[119, 127]]


@pytest.mark.parametrize("kind", ["float32", "int8"])
@pytest.mark.parametrize(("rows", "depth", "units"), [(0, 3, 2), (2, 0, 3), (2, 3, 0)])
def test_empty_matrices(kind, rows, depth, units):
    net = Network()
    x, w = net.data(rows, depth), weights(net, (units, depth), 0, kind, per_channel=False)
    dense = net.op("FULLY_CONNECTED", [x, w], net.result((rows, units)))
    batched = net.op("BATCH_MATMUL", [x, w], net.like(dense), "BatchMatMulOptions", adjY=True)
    results = neurun.load(net.finish(dense, batched)).run(*net.feed())
    assert_close(results, [np.zeros((rows, units), "float32")] * 2)


@pytest.mark.parametrize("case", [conv, depthwise])
@pytest.mark.parametrize("types", [HYBRID, INT16_4], ids=str)
def test_empty_batch(case, types):
    net = Network(types.data)
    y = case(net, types)
    (result,) = neurun.load(net.finish(y)).run(net.feed()[0][:0])
    assert result.shape == (0, *y.shape[1:])


@pytest.mark.parametrize(
    ("builtin", "shapes", "cause"),
    [
        ("BATCH_MATMUL", [(2, 3), (4, 5)], "differ along the axes"),
        ("BATCH_MATMUL", [(2, 2, 3), (3, 3, 5)], "do not broadcast"),
        ("BATCH_MATMUL", [(3,), (3, 5)], "at least two axes"),
        ("CONV_3D", [(1, 2, 2, 2, 3), (1, 1, 1, 4, 2)], "do not suit 3 channels"),
        ("CONV_3D", [(1, 2, 2, 2, 3), (3, 1, 1, 3, 2)], "window of depth 3 does not fit"),
        ("CONV_3D", [(1, 2, 2, 2, 3), (1, 1, 1, 3, 2), (3,)], "must have 2 values"),
    ],
)
def test_shapes_that_do_not_agree(builtin, shapes, cause):
    net, options = Network(), {"strideD": 1, "strideH": 1, "strideW": 1, "padding": VALID}
    table = {"options": "Conv3DOptions", **options} if builtin == "CONV_3D" else {}
    inputs = [net.data(*shapes[0]), *(net.fixed(*shape) for shape in shapes[1:])]
    y = net.op(builtin, inputs, net.result((1,)), **table)
    with pytest.raises(neurun.Error, match=cause):
        neurun.load(net.finish(y))


def test_types_that_do_not_agree():
    net = Network("int8")
    y = net.op(
        "FULLY_CONNECTED", [net.data(1, 4), weights(net, (2, 4), 0, "float32")], net.result((1, 2))
    )
    with pytest.raises(neurun.UnsupportedError, match="from quantised int8, float32 to"):
        neurun.load(net.finish(y))
