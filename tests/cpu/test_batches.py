"""A batch whose tensors are large goes through its early layers item by item."""

import os

import numpy as np
import pytest

import neurun
from neurun.ir import GraphBuilder, ops
from neurun_cpu.lowering import items
from support.cases import random_graph
from support.guards import guarded
from support.network import DTYPES, Network, classifier, random_array
from support.oracle import assert_close
from support.seeds import quick_and_slow_seeds


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("batch", [3, 34])
def test_each_item_gets_what_it_gets_alone(dtype, batch):
    net, model = classifier(dtype, size=192 if batch == 3 else 64, channels=24)
    images = random_array(net.rng, (batch, *net.inputs[0].shape[1:]), dtype)
    session = neurun.load(model, threads=2)
    alone = np.concatenate([session.run(image[None])[0] for image in images])
    assert_close(session.run(guarded(images)), [alone])


@pytest.mark.parametrize("seed", quick_and_slow_seeds(6, 18))
def test_random_graphs(seed, monkeypatch):
    net = Network(DTYPES[seed % 3], seed)
    model, feed = net.finish(*random_graph(net)), net.feed()
    monkeypatch.setenv("NEURUN_CACHE_DIR", os.devnull)
    expected = neurun.load(model).run(*feed)
    monkeypatch.setattr(items, "_LARGE_ELEMENTS", 1)
    assert_close(neurun.load(model).run(*feed), expected)


@pytest.mark.parametrize(
    "mix",
    [
        lambda g, x: g.apply(ops.Add(), x, g.apply(ops.Mean(keep_dims=True), x, [0])),
        lambda g, x: g.apply(ops.Add(), x, g.apply(ops.Mean(), x, [1])),
        lambda g, x: g.apply(ops.Mean(), x, [0]),
        lambda g, x: g.apply(ops.Mul(), x, np.arange(4, dtype="float32").reshape(4, 1, 1, 1)),
        lambda g, x: g.apply(ops.Concat(axis=0), x, x),
        lambda g, x: g.apply(ops.Pad(), x, [[1, 0], [0, 0], [0, 0], [0, 0]]),
        lambda g, x: g.apply(ops.Reshape(), x, [4, 2, 8, 4]),
    ],
)
def test_ops_that_mix_the_items(mix, monkeypatch):
    monkeypatch.setattr(items, "_LARGE_ELEMENTS", 1)
    g = GraphBuilder()
    x = g.apply(ops.Abs(), g.input((4, 4, 4, 4)))
    graph = g.finish(g.apply(ops.Neg(), mix(g, x)), x)
    data = np.random.default_rng(0).normal(size=(4, 4, 4, 4))
    assert_close(neurun.load(graph).run(data), neurun.load(graph, backends="reference").run(data))
