"""What random cases seldom reach."""

import numpy as np
import pytest

import neurun
from neurun.ir import GraphBuilder, ops
from support.builder import VALID
from support.network import DTYPES, Network, classifier
from support.oracle import assert_close, litert


@pytest.fixture(params=["cpu", "reference"])
def backends(request):
    return request.param


@pytest.mark.parametrize(
    "layer",
    [
        lambda net, x: net.conv(x, 5, (1, 1), activation="RELU6"),
        lambda net, x: net.depthwise(x, kernel=(1, 1), activation="RELU"),
        lambda net, x: net.pool("MAX_POOL_2D", x, (1, 3), strides=(1, 3)),
        lambda net, x: net.pool("AVERAGE_POOL_2D", x, (1, 3), strides=(1, 3)),
        lambda net, x: net.arithmetic("ADD", x, x, "RELU_N1_TO_1"),
        Network.softmax,
    ],
)
def test_nan_reaches_just_the_outputs_that_depend_on_it(layer, backends):
    net = Network()
    model, (x,) = net.finish(layer(net, net.data(1, 2, 3, 4))), net.feed()
    x[0, 1, 1] = np.nan
    (y,) = neurun.load(model, backends=backends).run(x)
    expected = np.zeros(y.shape, bool)
    expected[0, 1, y.shape[2] // 2] = True
    np.testing.assert_array_equal(np.isnan(y), expected)


def test_infinity(backends):
    net = Network()
    x = net.data(1, 4)
    session = neurun.load(
        net.finish(net.arithmetic("ADD", x, x, "RELU"), net.softmax(x)), backends=backends
    )
    assert_close(session.run([[np.inf, -np.inf, 0, 1]])[:1], [np.float32([[np.inf, 0, 0, 2]])])
    assert_close(session.run([[-np.inf, 3e38, -3e38, 3e38]])[1:], [np.float32([[0, 0.5, 0, 0.5]])])


def test_a_tiny_output_scale_saturates(backends):
    net = Network()
    x = net.input([3], "int8", 1.0, 0)
    model = net.finish(net.op("QUANTIZE", [x], net.tensor([3], "int8", 1e-12, 0)))
    assert neurun.load(model, backends=backends).run([-100, 0, 100])[0].tolist() == [-128, 0, 127]


@pytest.mark.parametrize(("beta", "levels"), [(1e-45, [-64] * 4), (3e38, [-128, 0, -128, 0])])
def test_a_quantised_softmax_of_any_rate(beta, levels):
    net = Network("int8")
    model = net.finish(net.softmax(net.input([4], "int8", 0.01 if beta < 1 else 9.0), beta))
    assert neurun.load(model).run([1, 5, -7, 5])[0].tolist() == levels


def test_quantize_saturates(backends):
    net = Network()
    model = net.finish(net.op("QUANTIZE", [net.data(6)], net.tensor([6], "int8", 0.5, 3)))
    (y,) = neurun.load(model, backends=backends).run([np.inf, -np.inf, 1e30, -1e9, np.nan, 1.1])
    assert y.tolist() == [127, -128, 127, -128, -128, 5]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("target", ["", "avx2"])
def test_extreme_products_do_not_saturate(dtype, target, monkeypatch):
    monkeypatch.setenv("NEURUN_CPU_TARGET", target)
    net, (low, high) = Network(dtype), (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = net.input([1, 4096], dtype, 1.0, low)
    weights = net.constant([[high] * 4096, [low + 1] * 4096], dtype, scale=1.0, zero_point=0)
    model = net.finish(net.op("FULLY_CONNECTED", [x, weights], net.tensor([1, 2], dtype, 2e6, 10)))
    data = np.full((1, 4096), high, dtype)
    assert_close(neurun.load(model).run(data), litert(model, data))


@pytest.mark.parametrize(
    ("builtin", "depth", "bias", "level"),
    [
        ("FULLY_CONNECTED", 64, [2**31 - 9], 64),
        ("FULLY_CONNECTED", 70_000, [0], 68),
        ("BATCH_MATMUL", 70_000, None, 64),  # which saturates its sums
    ],
)
def test_sums_beyond_an_int32_do_not_wrap_round(builtin, depth, bias, level, backends):
    net = Network("int8")
    inputs = [
        net.input([1, depth], "int8", 1.0, -128),
        net.constant([[127] * depth], "int8", scale=1),
    ]
    y = net.tensor([1, 1], "int8", 2.0**25)
    if bias:
        net.op(builtin, [*inputs, net.constant(bias, "int32", scale=1)], y)
    else:
        net.op(builtin, inputs, y, "BatchMatMulOptions", adjY=True)
    assert neurun.load(net.finish(y), backends=backends).run([[127] * depth])[0].item() == level


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_quantised_average_pool_rounds_halves_as_litert_does(dtype):
    net = Network(dtype)
    model, feed = net.finish(net.pool("AVERAGE_POOL_2D", net.data(1, 9, 9, 20))), net.feed()
    assert_close(neurun.load(model).run(*feed), litert(model, *feed))


@pytest.mark.parametrize("dtype", DTYPES)
def test_weights_too_large_for_one_pass(dtype):
    net = Network(dtype)
    model, feed = net.finish(net.conv(net.data(1, 6, 7, 150), 330, padding=VALID)), net.feed()
    assert_close(neurun.load(model, threads=3).run(*feed), litert(model, *feed), steps=1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_strides_move_up_through_a_residual_block(dtype):
    net = Network(dtype)
    x = net.conv(net.data(2, 11, 9, 3), 128)
    block = net.conv(net.depthwise(x, dilations=(2, 1)), 128, (1, 1))
    total = net.arithmetic("ADD", x, block, "RELU")
    outputs = [net.conv(total, units, (1, 1), strides=(2, 3)) for units in (4, 20)]
    feed = net.feed()
    unthinned = neurun.load(net.finish(*outputs, total)).run(*feed)[:2]
    assert_close(neurun.load(net.finish(*outputs)).run(*feed), unthinned)


def dynamic_range_conv(net, x, **strides):
    weights = net.constant(net.rng.integers(-127, 127, (4, 1, 1, 8)), "int8", scale=[0.01] * 4)
    inputs = [x, weights, net.fixed(4)]
    return net.finish(net.op("CONV_2D", inputs, net.result([1] * 4), "Conv2DOptions", **strides))


def test_pixels_that_a_stride_drops_count_towards_a_dynamic_range():
    net = Network()
    x = net.data(1, 9, 9, 8)
    model = dynamic_range_conv(net, net.arithmetic("ADD", x, x), strideH=2, strideW=2)
    (image,) = net.feed()
    image[0, 1, 1, 0] = 9
    assert_close(neurun.load(model).run(image), litert(model, image))


def test_an_infinite_dynamic_range_gives_nan(backends):
    net = Network()
    model = dynamic_range_conv(net, net.data(2, 3, 3, 8), strideH=1, strideW=1)
    (images,) = net.feed()
    images[0, 1, 1, 0] = -np.inf
    (results,) = neurun.load(model, backends=backends).run(images)
    assert np.isnan(results[0]).all() and np.isfinite(results[1]).all()


def test_weights_that_arrive_at_run_time():
    net = Network()
    inputs = [net.arithmetic("ADD", net.data(2, 6), net.fixed(6)), net.data(4, 6), net.data(4)]
    model, feed = (
        net.finish(net.softmax(net.op("FULLY_CONNECTED", inputs, net.result([2, 4])))),
        net.feed(),
    )
    session = neurun.load(model)
    assert [p.method == "NumPy" for p in session.placements] == [False, True, False]
    assert_close(session.run(*feed), litert(model, *feed))


def test_float16_weights_are_widened_at_load():
    net = Network()
    halves = net.constant(net.rng.normal(size=(4, 6)), "float16")
    weights = net.op("DEQUANTIZE", [halves], net.tensor([4, 6]))
    model = net.finish(net.op("FULLY_CONNECTED", [net.data(2, 6), weights], net.result([2, 4])))
    session, feed = neurun.load(model), net.feed()
    assert session.placements[0].backend is None and "compiled" in session.placements[1].method
    assert_close(session.run(*feed), litert(model, *feed))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_whole_network_is_one_compiled_region(dtype):
    rows = [
        line.split("cpu")[1].split()
        for line in neurun.load(classifier(dtype)[1]).explain().split("\n\n")[0].splitlines()[1:]
    ]
    assert {tuple(row[:2]) for row in rows} == {("0", "compiled")}


@pytest.mark.parametrize("dtype", ["int32", "int64", "longlong"])
def test_a_compiled_gather_checks_its_indices(dtype):
    graph = GraphBuilder()
    indices = graph.apply(ops.ReverseV2(), graph.input([2], np.dtype(dtype).name), [0])
    session = neurun.load(graph.finish(graph.apply(ops.Gather(), np.float32([5, 6, 7]), indices)))
    assert all(p.method.startswith("compiled") for p in session.placements)
    for wrong in (3, -1, np.iinfo(dtype).min, np.iinfo(dtype).max):
        with pytest.raises(neurun.InputError, match=r"op 1 \(Gather\).*axis 0, which has size 3"):
            session.run(np.array([0, wrong], dtype))
        assert session.run(np.array([0, 2], dtype))[0].tolist() == [7, 5]
