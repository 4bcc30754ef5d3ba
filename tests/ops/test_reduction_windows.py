"""Pooling, and windows along any axes."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import neurun
from support.builder import VALID
from support.cases import image, pick, sizes, window
from support.network import Network
from support.oracle import assert_close, assert_like_litert
from support.seeds import seeds

POOLS = {"MAX_POOL_2D": np.max, "AVERAGE_POOL_2D": np.mean}
FUNCTIONS = ["ADD", "MUL", "MINIMUM", "MAXIMUM", "LOGICAL_AND", "LOGICAL_OR"]
WINDOW_TYPES = ["float32", "float64", "int8", "uint8", "int16", "int32", "int64", "bool"]


@pytest.mark.parametrize(
    ("builtin", "dtype"),
    [("L2_POOL_2D", "float32")]
    + [(b, t) for b in POOLS for t in ("float32", "int8", "uint8", "int16")],
)
def test_pools(builtin, dtype):
    for seed in seeds(3):
        net = Network(dtype, [seed, len(builtin), *dtype.encode()])
        options = window(net, dilated=False)
        y = net.pool(builtin, image(net, options, pick(net, [1, 3])), **options)
        assert_like_litert(net.finish(y), net.feed())


@pytest.mark.parametrize("builtin", POOLS)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_pools_of_plain_integers(builtin, dtype):
    net = Network(dtype, quantized=False)
    assert_like_litert(net.finish(net.pool(builtin, net.data(2, 5, 4, 3))), net.feed())


@pytest.mark.parametrize("builtin", POOLS)
def test_pools_of_halves(builtin):
    net = Network("float16")
    model = net.finish(net.pool(builtin, net.data(1, 5, 4, 3), padding=VALID))
    (data,) = net.feed()
    expected = POOLS[builtin](sliding_window_view(data, (2, 2), (1, 2)), (4, 5))
    assert_close(neurun.load(model).run(data), [expected])


def test_a_pool_far_wider_than_its_image_needs_no_memory_for_padding():
    net = Network()
    model = net.finish(net.pool("MAX_POOL_2D", net.data(1, 2, 3, 1), kernel=(2**30, 2**30)))
    (data,) = net.feed()
    (found,) = neurun.load(model, backends="reference").run(data)
    np.testing.assert_array_equal(found, np.full_like(data, data.max()))


def reduce_window(net, function, x, initial, *window):
    inputs = [x, initial, *(net.constant(values, "int64") for values in window)]
    number = FUNCTIONS.index(function) + 1
    return net.op(
        "REDUCE_WINDOW", inputs, net.like(x), "ReduceWindowOptions", reduceFunction=number
    )


def stablehlo_window(net, function, x, initial, **fields):
    body = net.subgraph()
    a, b = body.input([], x.dtype), body.input([], x.dtype)
    index = body.returns(body.op(function, [a, b], body.like(a)))
    options = "StablehloReduceWindowOptions"
    return net.op(
        "STABLEHLO_REDUCE_WINDOW",
        [x, initial],
        net.like(x),
        options,
        bodySubgraphIndex=index,
        **fields,
    )


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("dtype", WINDOW_TYPES)
def test_reduce_window(function, dtype):
    for seed in seeds(2):
        net = Network(dtype, [seed, FUNCTIONS.index(function)], quantized=False)
        rank = pick(net, [1, 2, 3])
        x, window = net.data(*sizes(net, rank, 9, 4)), [sizes(net, rank, n) for n in (3, 3, 2)]
        y = reduce_window(net, function, x, net.data(), *window)
        assert_like_litert(net.finish(y), net.feed())


@pytest.mark.parametrize(
    "dtype", ["float16", "uint16", "uint32", "uint64", "int8", "uint8", "int16"]
)
def test_reduce_window_in_quantised_and_rare_types(dtype):
    net = Network(dtype)
    x = net.data(6)
    initial = net.constant(3, dtype, scale=x.scale, zero_point=x.zero_point)
    model = net.finish(reduce_window(net, "MAXIMUM", x, initial, [2], [2], [1]))
    data = np.array([9, 4, 1, 2, 0, 7], dtype)
    assert_close(neurun.load(model).run(data), [np.array([9, 3, 7], dtype)])


@pytest.mark.parametrize(
    ("function", "dtype"),
    [(f, t) for f in FUNCTIONS[:4] for t in ("float32", "int32")]
    + [(f, "bool") for f in FUNCTIONS[4:]]
    + [(f"STABLEHLO_{f}", "float32") for f in ("ADD", "MULTIPLY", "MINIMUM", "MAXIMUM")]
    + [("STABLEHLO_AND", "bool")],
)
def test_stablehlo_reduce_window(function, dtype):
    for seed in seeds(4):
        net = Network(dtype, [seed, len(function)])
        rank = pick(net, [1, 2, 3])
        fields = {
            "windowDimensions": sizes(net, rank, 3),
            "windowStrides": sizes(net, rank, 3),
            "baseDilations": sizes(net, rank, 2),
            "windowDilations": sizes(net, rank, 2),
            "padding": sizes(net, 2 * rank, 3, -2),
        }
        given = {
            k: v for k, v in fields.items() if k == "windowDimensions" or net.rng.random() < 0.8
        }
        y = stablehlo_window(net, function, net.data(*sizes(net, rank, 9, 5)), net.data(), **given)
        assert_like_litert(net.finish(y), net.feed())


@pytest.mark.parametrize(
    ("function", "fields", "message"),
    [
        ("SUB", {}, r"its body is \['SUB'\]"),
        ("ADD", {"windowStrides": [0]}, r"window_strides \(0,\) must be positive"),
        ("ADD", {"padding": [1]}, "a pair for each axis"),
        ("ADD", {"baseDilations": [2**60], "windowStrides": [2**60]}, "over the limit"),
    ],
)
def test_bad_windows(function, fields, message):
    net = Network()
    y = stablehlo_window(net, function, net.data(4), net.data(), windowDimensions=[2], **fields)
    with pytest.raises(neurun.Error, match=message):
        neurun.load(net.finish(y))
