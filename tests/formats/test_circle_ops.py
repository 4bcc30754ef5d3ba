"""circle's own ops, against their definitions in double precision."""

import numpy as np
import pytest

import neurun
from support.builder import ACTIVATIONS
from support.cases import activation, pick, sizes
from support.circle import CircleNetwork, assert_gives
from support.network import random_array
from support.seeds import seeds

BOUNDS = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU_N1_TO_1": (-1, 1), "RELU6": (0, 6)}


def parameter(net, *shape):
    """A constant, and its real values."""
    values = random_array(net.rng, shape, net.dtype)
    tensor = net.constant(values, **net.coding())
    return tensor, reals(tensor, values)


def reals(tensor, values):
    return (values.astype(float) - tensor.zero_point) * (tensor.scale or 1)


def check(net, output, feed, expected):
    if output.scale:
        limits = np.iinfo(output.dtype)
        rounded = np.round(expected / output.scale) + output.zero_point
        expected = np.clip(rounded, limits.min, limits.max)
    assert_gives(net.finish(output), feed, expected.astype(output.dtype), steps=1)


@pytest.mark.parametrize("seed", seeds(12))
def test_instance_norm(seed):
    net = CircleNetwork(["float32", "float32", "uint8"][seed % 3], seed)
    x = net.data(*sizes(net, 3 + seed % 2, 7, low=2))
    axes, channel_axis = ((1, 2), 3) if seed % 2 else ((2,), 1)
    channels = x.shape[channel_axis]
    (gamma, g), (beta, b) = (parameter(net, pick(net, [1, channels, channels])) for _ in range(2))
    epsilon, clamp = pick(net, [0.0, 0.001, 0.5]), activation(net)
    options = {"epsilon": epsilon, "fusedActivationFunction": ACTIVATIONS[clamp]}
    y = net.result(x.shape)
    net.own("INSTANCE_NORM", [x, gamma, beta], y, "InstanceNormOptions", **options)
    (data,) = feed = net.feed()
    v = reals(x, data)
    v = (v - v.mean(axes, keepdims=True)) / np.sqrt(v.var(axes, keepdims=True) + (epsilon or 1e-5))
    expected = np.moveaxis(np.moveaxis(v, channel_axis, -1) * g + b, -1, channel_axis)
    check(net, y, feed, np.clip(expected, *BOUNDS[clamp]))


def test_instance_norm_of_another_size_and_far_from_zero():
    net = CircleNetwork()
    x, gamma, beta = net.data(1, 1, 1, 1), net.constant([2], "f"), net.constant([1], "f")
    model = net.finish(net.own("INSTANCE_NORM", [x, gamma, beta], net.like(x)))
    image = np.float32([8190, 8194]).reshape(1, 1, 2, 1)
    assert_gives(model, [image], np.float32([-1, 3]).reshape(image.shape))


@pytest.mark.parametrize("seed", seeds(9))
def test_rms_norm(seed):
    net = CircleNetwork(["float32", "float32", "int8"][seed % 3], seed)
    x = net.data(*sizes(net, pick(net, [0, 1, 2, 3]), 4), pick(net, [1, 5, 64]))
    (gamma, g), (beta, b) = (parameter(net, pick(net, [1, x.shape[-1]])) for _ in range(2))
    epsilon, has_beta = pick(net, [0.0, 0.3]), seed % 2
    inputs = [x, gamma, beta] if has_beta else [x, gamma]
    y = net.own("RMS_NORM", inputs, net.result(x.shape), "RmsNormOptions", epsilon=epsilon)
    (data,) = feed = net.feed()
    v = reals(x, data)
    rms = np.sqrt(np.mean(v**2, -1, keepdims=True) + (epsilon or 1e-6))
    check(net, y, feed, v / rms * g + b * has_beta)


@pytest.mark.parametrize(("dtype", "scale", "unit"), [("float16", None, 1), ("int16", 1 / 64, 64)])
def test_rms_norm_of_16_bits_whose_squares_need_more(dtype, scale, unit):
    net = CircleNetwork()
    x = net.input([2], dtype, scale)
    model = net.finish(net.own("RMS_NORM", [x, net.constant([5], "f")], net.like(x)))
    assert_gives(model, [np.array([300, -2100], dtype)], np.array([1, -7], dtype) * unit)


@pytest.mark.parametrize("seed", seeds(8))
def test_rope_multiplies_each_pair_as_a_complex_number(seed):
    net, mode = CircleNetwork(seed=seed), seed % 2
    *outer, steps, pairs = sizes(net, 4, 5)
    x = net.data(*outer, steps, 2 * pairs)
    angles = net.rng.normal(size=(*pick(net, [(1, 1, 1), (1, 1, steps), (steps,)]), pairs))
    halves = np.s_[..., :pairs], np.s_[..., pairs:]
    first, second = (np.s_[..., ::2], np.s_[..., 1::2]) if mode else halves
    table = np.empty((*angles.shape[:-1], 2 * pairs), "f")
    table[first] = table[second] = angles
    inputs = [x, net.data(*table.shape), net.constant(np.cos(table))]
    y = net.own("ROPE", inputs, net.like(x), "RoPEOptions", mode=mode)
    data, expected = net.feed()[0], np.empty(x.shape)
    turned = (data[first] + 1j * data[second]) * np.exp(1j * angles)
    expected[first], expected[second] = turned.real, turned.imag
    check(net, y, [data, np.sin(table)], expected)


def test_rope_of_integers():
    net = CircleNetwork("int32")
    y = net.own("ROPE", [net.data(1, 1, 1, 4) for _ in range(3)], net.result([1, 1, 1, 4]))
    feed = np.int32([[1, 2, 3, 4], [1, 2, 10, 20], [5, 6, 7, 8]]).reshape(3, 1, 1, 1, 4)
    assert_gives(net.finish(y), feed, np.int32([[[[5 - 3, 12 - 8, 21 + 10, 32 + 40]]]]))


@pytest.mark.parametrize("seed", seeds(10))
def test_gru(seed):
    net = CircleNetwork(seed=seed)
    steps, batch, depth, units = sizes(net, 4, 4)
    x, state = net.data(steps, batch, depth), net.data(batch, units)

    def layer(width):
        (weights, w), (bias, b) = parameter(net, 3 * units, width), parameter(net, 3 * units)
        has_bias = pick(net, [True, False])
        return [weights, bias if has_bias else None], lambda v: (v @ w.T + b * has_bias).T

    (first, from_data), (second, from_state) = layer(depth), layer(units)
    weights = second + first if depth != units and seed % 3 == 0 else first + second
    count = steps if seed % 2 else 1
    y = net.result([count, batch, units])
    net.own("GRU", [x, *weights, state], y, "GRUOptions", returnSequences=bool(seed % 2))
    data, h = feed = net.feed()
    history = []
    for row in data:
        a, b = from_data(row), from_state(h)
        update, reset = np.split(1 / (1 + np.exp(-(a + b)[: 2 * units])), 2)
        h = (update * h.T + (1 - update) * np.tanh(a[2 * units :] + reset * b[2 * units :])).T
        history.append(h)
    check(net, y, feed, np.array(history[-count:]))


def binary_coded(net, width):
    """Scales, codes and clusters, and the matrix that they stand for."""
    clusters = [sizes(net, 2, 3) for _ in range(pick(net, [1, 2, 3]))]
    scales, words, blocks = [], [], []
    for bits, rows in clusters:
        gains, ones = (
            net.rng.normal(size=(bits, rows, 1)),
            net.rng.random((bits, rows, width)) < 0.5,
        )
        blocks.append(np.sum(gains * np.where(ones, 1, -1), axis=0))
        scales += list(gains.flat)
        for row in ones.reshape(-1, width):
            number = sum(1 << int(column) for column in np.flatnonzero(row))
            words.append([(number >> start) % 2**32 for start in range(0, width, 32)])
    arrays = np.float32(scales), np.uint32(words).view(np.int32), np.int32(clusters)
    return *map(net.constant, arrays), np.concatenate(blocks)


@pytest.mark.parametrize("seed", seeds(6))
def test_bcq_fully_connected(seed):
    net = CircleNetwork(seed=seed)
    x, clamp = net.data(pick(net, [5, 32, 70]), pick(net, [1, 3])), activation(net)
    scales, codes, clusters, matrix = binary_coded(net, x.shape[0])
    bias, b = parameter(net, len(matrix)) if seed % 2 else (None, np.zeros(1))
    options = {"weightsHiddenSize": x.shape[0], "fusedActivationFunction": ACTIVATIONS[clamp]}
    inputs, y = [x, scales, codes, bias, clusters], net.result([len(matrix), x.shape[1]])
    net.own("BCQ_FULLY_CONNECTED", inputs, y, "BCQFullyConnectedOptions", **options)
    (data,) = feed = net.feed()
    check(net, y, feed, np.clip(matrix @ data + b[:, None], *BOUNDS[clamp]))


@pytest.mark.parametrize("seed", seeds(6))
def test_bcq_gather(seed):
    net, axis = CircleNetwork(seed=seed), seed % 2
    scales, codes, clusters, matrix = binary_coded(net, width := pick(net, [5, 32, 70]))
    indices = net.rng.integers(matrix.shape[axis], size=sizes(net, seed % 3, 4), dtype=np.int32)
    expected = matrix.take(indices, axis)
    inputs = [scales, codes, net.input(indices.shape, "int32"), clusters]
    y = net.result(expected.shape)
    net.own("BCQ_GATHER", inputs, y, "BCQGatherOptions", inputHiddenSize=width, axis=axis)
    check(net, y, [indices], expected)


@pytest.mark.parametrize(
    ("builtin", "shapes", "cause"),
    [
        ("INSTANCE_NORM", [(2, 3), (3,), (3,)], "rank 3 or 4"),
        ("INSTANCE_NORM", [(1, 2, 2, 3), (3,), (2,)], "must have 1 or 3 values"),
        ("RMS_NORM", [(2, 3), (2,)], "must have 1 or 3 values"),
        ("ROPE", [(1, 3)] * 3, "even size"),
        ("ROPE", [(1, 4), (2, 4), (1, 4)], "does not suit"),
        ("GRU", [(1, 5, 2), (9, 2), (9,), (9, 3), (9,), (1, 3)], r"must be \[time, batch, depth\]"),
        ("GRU", [(5, 2, 2), (9, 4), (9,), (9, 3), (9,), (2, 3)], r"must have shape \[9, 2\]"),
        ("GRU", [(5, 2, 2), (9, 2), (3,), (9, 3), (9,), (2, 3)], "must have 9 values"),
        ("BCQ_GATHER", [(2,), (2, 1), (1,), (1, 2)], "must be constant"),
    ],
)
def test_operands_that_do_not_suit(builtin, shapes, cause):
    net = CircleNetwork()
    y = net.own(builtin, [net.data(*shape) for shape in shapes], net.result(shapes[0]))
    with pytest.raises(neurun.Error, match=f"op 0 .*{cause}"):
        neurun.load(net.finish(y))


@pytest.mark.parametrize(
    ("clusters", "width", "cause"),
    [([[2, 2]], 32, "need 4 scales"), ([[-1, -2]], 32, "positive"), ([[1, 2]], 33, "size 33")],
)
def test_binary_codes_that_contradict_themselves(clusters, width, cause):
    net = CircleNetwork()
    codes, indices = net.constant([[1], [2]], "int32"), net.input([1], "int32")
    inputs = [net.fixed(2), codes, indices, net.constant(clusters, "int32")]
    y = net.own("BCQ_GATHER", inputs, net.result([1]), "BCQGatherOptions", inputHiddenSize=width)
    with pytest.raises(neurun.ModelError, match=cause):
        neurun.load(net.finish(y))


def test_infinite_scales_of_binary_codes_give_nan_and_no_warning():
    net = CircleNetwork()
    scales, codes = net.constant([np.inf] * 2, "float32"), net.constant([[1], [0]], "int32")
    inputs = [scales, codes, net.input([1], "int32"), net.constant([[2, 1]], "int32")]
    y = net.own("BCQ_GATHER", inputs, net.result([1]), "BCQGatherOptions", inputHiddenSize=1)
    assert np.isnan(neurun.load(net.finish(y), backends="reference").run([0])[0]).all()
