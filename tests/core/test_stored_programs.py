"""A second `load` comes from the cache, and is the same session in every way."""

import pickle

import numpy as np
import pytest

import neurun
from neurun import CacheFolder
from neurun.frontend import Contents
from neurun.plugin import KernelRegistry
from support.flow import FlowNetwork
from support.network import Network, classifier, random_array
from support.oracle import assert_close, litert, litert_runs


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NEURUN_CACHE_DIR", str(tmp_path / "cache"))
    return CacheFolder.find()


@pytest.fixture
def parses(monkeypatch):
    calls, parse = [], Contents.parse
    monkeypatch.setattr(Contents, "parse", lambda self: calls.append(self) or parse(self))
    return calls


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_it_runs_explains_resizes_and_pickles_without_parsing(dtype, parses):
    net, model = classifier(dtype, size=32, channels=24)
    first, second = neurun.load(model), neurun.load(model)
    assert second.explain() == first.explain()
    assert (second.inputs, second.outputs) == (first.inputs, first.outputs)
    for image in (*net.feed(), random_array(net.rng, (2, 32, 32, 3), dtype)):
        assert_close(second.run(image), litert(model, image), steps=1)
        assert_close(pickle.loads(pickle.dumps(second)).run(image), first.run(image))
    assert len(parses) == 1


def test_state_loops_and_numpy_ops_come_back(parses):
    net = FlowNetwork()
    x = net.data(4)
    net.call_once(lambda g: g.assign(g.variable("sum"), g.constant([1, 2, 3, 4], "float32")))
    handle = net.variable("sum")
    total = net.plus(net.read(handle, x), net.op("SIGN", [x], net.like(x)))
    net.assign(handle, total)
    _, result = net.loop(
        lambda g, i, y: g.less(i, 3),
        lambda g, i, y: [g.plus(i, 1), g.op("ATAN2", [y, g.plus(y, 1.0)], g.like(y))],
        [net.integer(0), total],
    )
    model, feeds = net.finish(result), [net.feed() for _ in range(3)]
    for session in (neurun.load(model), neurun.load(model)):
        for feed, expected in zip(feeds, litert_runs(model, feeds), strict=True):
            assert_close(session.run(*feed), expected)
    assert len(parses) == 1


def test_other_weights_settings_and_targets_have_their_own_entries(parses, monkeypatch):
    for seed in (0, 1):
        net = Network(seed=seed)
        model, feed = net.finish(net.conv(net.data(1, 8, 8, 4), 8)), net.feed()
        assert_close(neurun.load(model, threads=1).run(*feed), litert(model, *feed))
    neurun.load(model, threads=2)
    monkeypatch.setenv("NEURUN_CPU_TARGET", "avx512")
    assert "avx512" in neurun.load(model, threads=2).explain()
    monkeypatch.setenv("NEURUN_OP_BACKEND_Conv2D", "reference")
    assert neurun.load(model, threads=2).placements[0].backend == "reference"
    assert len(parses) == 5


def test_a_callers_kernel_may_change_between_loads():
    net = Network()
    x = net.data(3)
    model = net.finish(net.custom("Scale", [x], net.like(x)))
    for factor in (2.0, 3.0):
        kernels = KernelRegistry()
        kernels.register_kernel(
            "Scale", expand=lambda g, x, factor=factor: g.apply(neurun.ir.ops.Mul(), x, factor)
        )
        assert neurun.load(model, kernels=kernels).run(np.ones(3))[0].tolist() == [factor] * 3


@pytest.mark.parametrize("damage", [lambda x: x[: len(x) // 2], lambda x: x[:99] + b"?!" + x[101:]])
def test_damage_costs_only_time(folder, damage, parses):
    net, model = classifier(size=16)
    feed, first = net.feed(), neurun.load(model)
    second = neurun.load(model)
    for path in folder.sizes():
        path.write_bytes(damage(path.read_bytes()))
    for session in (first, second, neurun.load(model), neurun.load(model)):
        assert_close(session.run(*feed), litert(model, *feed))
    assert len(parses) == 2
