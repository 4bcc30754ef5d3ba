"""Convolutions that are large enough to go by minimal filtering."""

import os

import numpy as np
import pytest

import neurun
from neurun_cpu.codegen.targets import TARGETS
from neurun_cpu.kernels.weights import PackedWeights
from neurun_cpu.lowering.rules import layers
from support.builder import SAME, VALID
from support.guards import guarded
from support.network import DTYPES, Network, random_array
from support.oracle import assert_close, litert
from support.seeds import quick_and_slow_seeds

KERNELS = [(3, 3), (3, 3), (5, 5), (1, 7), (7, 1), (3, 5), (4, 4)]


@pytest.fixture(autouse=True)
def uncached(monkeypatch):
    monkeypatch.setenv("NEURUN_CACHE_DIR", os.devnull)


def load_with_tilings(model, monkeypatch, threads=1, allowed=True):
    chosen, choose = [], layers.choose_tiling

    def spy(*arguments):
        chosen.append(choose(*arguments) if allowed else None)
        return chosen[-1]

    with monkeypatch.context() as patch:
        patch.setattr(layers, "choose_tiling", spy)
        return neurun.load(model, threads=threads), chosen


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", quick_and_slow_seeds(2, 5))
def test_it_gives_what_the_plain_kernel_gives(dtype, seed, monkeypatch):
    net = Network(dtype, seed)
    size = net.rng.integers([1, 19, 19, 40], [3, 36, 36, 70]).tolist()
    units, padding = int(net.rng.integers(40, 70)), [SAME, VALID][seed % 2]
    model = net.finish(net.conv(net.data(*size), units, KERNELS[seed % 7], padding=padding))
    feed = net.feed()
    expected = load_with_tilings(model, monkeypatch, allowed=False)[0].run(*feed)
    assert_close(expected, litert(model, *feed, kernels="AUTO" if seed else "BUILTIN_REF"), steps=1)

    monkeypatch.setenv("NEURUN_CPU_TARGET", TARGETS[(3 + seed) % len(TARGETS)].name)
    session, chosen = load_with_tilings(model, monkeypatch, threads=1 + seed % 3)
    assert all(chosen) or (seed and dtype != "float32")  # 8-bit dot products may be quicker
    results = [guarded(np.zeros_like(array)) for array in expected]
    session.bind([guarded(array) for array in feed], results).run()
    assert_close(results, expected)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_other_shapes_share_the_packed_weights(dtype, monkeypatch):
    monkeypatch.setenv("NEURUN_CPU_TARGET", "avx2")
    net = Network(dtype)
    model = net.finish(net.conv(net.data(1, 24, 24, 32, shapeSignature=[-1, -1, -1, 32]), 32))
    session = neurun.load(model)
    monkeypatch.setattr(PackedWeights, "pack", None)
    monkeypatch.setattr(PackedWeights, "pack_batch", None)
    for size in [(1, 2, 1), (2, 3, 5), (1, 70, 9)]:
        image = guarded(random_array(net.rng, (*size, 32), dtype))
        assert_close(session.run(image), litert(model, image), steps=1)


@pytest.mark.parametrize("level", [-128, 127])
def test_the_largest_sums_stay_exact(level, monkeypatch):
    monkeypatch.setenv("NEURUN_CPU_TARGET", "avx2")
    net = Network("int8")
    x = net.input((1, 24, 24, 96), "int8", scale=1.0, zero_point=-1 - level)
    signs = np.broadcast_to(np.resize([127, -127], (32, 1, 1, 1)), (32, 3, 3, 96))
    inputs = [x, net.constant(signs, "int8", scale=1.0), net.constant([0] * 32, "int32", scale=1.0)]
    y = net.tensor((1, 24, 24, 32), "int8", scale=2.0**18)
    model = net.finish(net.op("CONV_2D", inputs, y, "Conv2DOptions", strideH=1, strideW=1))
    session, chosen = load_with_tilings(model, monkeypatch)
    image = np.full(x.shape, level, np.int8)
    assert all(chosen)
    assert_close(session.run(image), litert(model, image))


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_nan_and_infinity_stay_in_their_window(odd, monkeypatch):
    net = Network()
    model = net.finish(net.conv(net.data(1, 24, 24, 32), 32))
    (image,) = net.feed()
    image[0, 10, 13, 5] = odd
    session, chosen = load_with_tilings(model, monkeypatch)
    (result,) = session.run(image)
    assert all(chosen)
    assert np.argwhere(~np.isfinite(result[0, ..., 0])).tolist() == [
        [y, x] for y in (9, 10, 11) for x in (12, 13, 14)
    ]
    (clean,) = net.feed()
    assert_close(session.run(clean), litert(model, clean))
