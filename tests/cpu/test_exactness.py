"""`reference` on so many values that an error in the last bit of a multiplier would show."""

import numpy as np
import pytest

import neurun
from support.network import Network
from support.oracle import assert_close, litert
from support.seeds import seeds

pytestmark = pytest.mark.parametrize("dtype", ["int8", "uint8"])


def assert_exact(model, *feed):
    assert_close(neurun.load(model, backends="reference").run(*feed), litert(model, *feed))


def every_value(dtype):
    return np.arange(256).astype(dtype)


@pytest.mark.parametrize("builtin", ["CONV_2D", "FULLY_CONNECTED"])
def test_large_sums_near_rounding_boundaries(dtype, builtin):
    for seed in seeds(5):
        net, units = Network(dtype, seed), 4000
        a, b = net.rng.uniform(0.1, 1, 2).astype("float32").tolist()
        c = float(np.float32(a * b * net.rng.uniform(3e6, 8e6)))
        halves = net.rng.integers(60, 120, units) + 0.5
        sums = halves * c / (a * b) + net.rng.integers(-50, 50, units)
        middle, options = ([1, 1], "Conv2DOptions") if builtin == "CONV_2D" else ([], None)
        inputs = [
            net.input([1, *middle, 1], dtype, a),
            net.constant(np.zeros((units, *middle, 1)), dtype, scale=b),
            net.constant(sums, "int32", scale=a * b),
        ]
        output = net.tensor([1, *middle, units], dtype, c)
        assert_exact(
            net.finish(net.op(builtin, inputs, output, options, strideH=1, strideW=1)), *net.feed()
        )


@pytest.mark.parametrize("builtin", ["ADD", "SUB", "MUL"])
def test_every_pair_of_values(dtype, builtin):
    for seed in seeds(30):
        net = Network(dtype, seed)
        model = net.finish(net.arithmetic(builtin, net.data(256, 256), net.data(256, 256)))
        assert_exact(model, *np.meshgrid(every_value(dtype), every_value(dtype)))


def test_many_softmaxes_and_means(dtype):
    for seed in seeds(10):
        net = Network(dtype, seed)
        x = net.data(4000, 1, 7, 3)
        outputs = net.softmax(x, beta=net.rng.uniform(0.2, 6)), net.mean(x, [1, 2], keep_dims=True)
        assert_exact(net.finish(*outputs), *net.feed())
