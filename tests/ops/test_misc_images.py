"""Resizing, Fourier transforms and the suppression of boxes."""

import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16)
import numpy as np
import pytest
from scipy import fft

import neurun
from neurun.ir import ops
from neurun_cpu.reference.registry import IMPLEMENTATIONS
from support.cases import pick, sizes
from support.network import Network
from support.oracle import assert_close, assert_like_litert
from support.seeds import seeds

MODES = [(False, False), (True, False), (False, True)]


def resized(net, builtin, x, size, corners=False, centers=False):
    options = builtin.title().replace("_", "") + "Options"
    fields = {"alignCorners": corners, "halfPixelCenters": centers}
    return net.finish(net.op(builtin, [x, size], net.like(x), options, **fields))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
@pytest.mark.parametrize(
    ("builtin", "mode"),
    [("RESIZE_BILINEAR", mode) for mode in MODES]
    + [("RESIZE_NEAREST_NEIGHBOR", mode) for mode in [*MODES, (True, True)]],
)
def test_resize(builtin, mode, dtype):
    for seed in seeds(6):
        net = Network(dtype, seed, quantized=None if seed % 3 else False)
        x = net.data(pick(net, [1, 2]), *sizes(net, 2, 14), pick(net, [1, 3]))
        size = pick(net, [sizes(net, 2, 45), sizes(net, 2, 4), np.multiply(x.shape[1:3], 2)])
        assert_like_litert(resized(net, builtin, x, net.constant(size, "int32"), *mode), net.feed())


@pytest.mark.parametrize("kind", sorted(IMPLEMENTATIONS[ops.ResizeNearestNeighbor]))
def test_nearest_neighbours_of_every_type(kind):
    net = Network(kind.removeprefix("q").replace("string", "object"), quantized=False)
    x = net.input((1, 2, 3, 2), net.dtype, scale=0.5 if kind.startswith("q") else None)
    model = resized(net, "RESIZE_NEAREST_NEIGHBOR", x, net.constant([4, 9], "int32"))
    data = np.arange(12).reshape(x.shape).astype("S" if kind == "string" else int).astype(x.dtype)
    assert_close(neurun.load(model).run(data), [data.repeat(2, 1).repeat(3, 2)])


def test_sizes_that_come_at_run_time():
    net = Network()
    model = resized(net, "RESIZE_BILINEAR", net.data(1, 3, 4, 2), net.input([2], "int32"))
    assert_like_litert(model, *([net.feed()[0], np.int32(size)] for size in [(5, 2), (1, 9)]))
    with pytest.raises(neurun.InputError, match="below 1"):
        neurun.load(model).run(net.feed()[0], np.int32([0, 1]))


def test_a_rounded_step_does_not_leave_the_image():
    """The step of 3/2000 becomes 2/1024, and LiteRT reads beyond the row."""
    net = Network("int8")
    model = resized(net, "RESIZE_BILINEAR", net.data(1, 1, 3, 1), net.constant([1, 2000], "int32"))
    (row,) = neurun.load(model).run(np.int8([1, 2, 3]).reshape(1, 1, 3, 1))
    assert set(row.flat[1024:]) == {3}


def spectrum(net, x, lengths):
    return net.finish(net.op("RFFT2D", [x, lengths], net.tensor([], "complex64")))


@pytest.mark.parametrize("seed", seeds(10))
def test_rfft(seed):
    net = Network(seed=seed)
    x = net.data(*sizes(net, pick(net, [0, 1, 2]), 3), *sizes(net, 2, 12))
    lengths = [pick(net, [1, 2, 8, 16]), pick(net, [2, 4, 32])]
    assert_like_litert(spectrum(net, x, net.constant(lengths, "int32")), net.feed())


def test_rfft_of_any_length():
    net = Network()
    model, (data,) = spectrum(net, net.data(2, 4, 6), net.constant([3, 7], "int32")), net.feed()
    assert_close(neurun.load(model).run(data), [fft.rfft2(data, (3, 7))])


def suppression(net, count, limit, *settings):
    inputs = [net.data(count, 4), net.data(count), limit]
    inputs += [net.constant(value, "float32") for value in settings]
    version, lists = ("V5", ["int32", "float32"]) if len(settings) == 3 else ("V4", ["int32"])
    outputs = [net.tensor([], dtype) for dtype in [*lists, "int32"]]
    return net.finish(*net.op(f"NON_MAX_SUPPRESSION_{version}", inputs, outputs))


@pytest.mark.parametrize("sigma", [(), (0,), (0.1,), (0.8,)])
def test_suppression(sigma):
    for seed in seeds(10):
        net = Network(seed=seed)
        count, limit = pick(net, [1, 8, 60]), net.constant(pick(net, [0, 3, 70]), "int32")
        thresholds = pick(net, [0, 0.1, 0.25, 0.5, 1]), pick(net, [0, 0.3])
        model = suppression(net, count, limit, *thresholds, *sigma)
        # Corners on a grid, in either order, so that some overlaps equal the threshold.
        corners = net.rng.integers(4, size=(count, 2))
        boxes = np.hstack([corners, corners + net.rng.choice([-2, 1, 2, 3], (count, 2))])
        assert_like_litert(model, [boxes.astype(np.float32), net.rng.random(count, np.float32)])


@pytest.mark.parametrize("sigma", [0, 0.5])
def test_equal_scores_go_in_order_and_a_flat_box_comes_once(sigma):
    net = Network()
    model = suppression(net, 4, net.constant(5, "int32"), 0.5, 0, sigma)
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 2, 3], [4, 4, 5, 5]])
    indices, scores, count = neurun.load(model).run(boxes, np.ones(4, np.float32))
    assert (indices.tolist(), scores.tolist(), count) == ([0, 2, 3, 0, 0], [1, 1, 1, 0, 0], 3)


@pytest.mark.parametrize("sigma", [(), (0.5,)])
def test_a_limit_that_comes_at_run_time(sigma):
    net = Network()
    model = suppression(net, 9, net.input([], "int32"), 0.3, 0, *sigma)
    assert_like_litert(model, *([np.array(n, np.int32), *net.feed()[1:]] for n in (2, 12)))


def test_a_negative_sigma_is_refused():
    net = Network()
    model = suppression(net, 2, net.constant(1, "int32"), 0.5, 0, -1)
    with pytest.raises(neurun.InputError, match=r"sigma -1\.0 is below 0"):
        neurun.load(model).run(*net.feed())


@pytest.mark.parametrize(
    ("shape", "size", "mode", "message"),
    [
        ((1, 2, 2), [4, 4], (), "must have rank 4"),
        ((1, 0, 2, 3), [4, 4], (), "no pixels"),
        ((1, 2, 2, 1), [4], (), "must have 2 values"),
        ((1, 2, 2, 1), [4, 0], (), "below 1"),
        ((1, 2, 2, 1), [4, 4], (True, True), "cannot have both"),
    ],
)
def test_bad_resizes(shape, size, mode, message):
    net = Network()
    model = resized(net, "RESIZE_BILINEAR", net.data(*shape), net.constant(size, "int32"), *mode)
    with pytest.raises(neurun.ModelError, match=message):
        neurun.load(model)
