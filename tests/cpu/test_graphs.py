"""Random graphs, where fusion, in-place data movement and memory reuse meet."""

import numpy as np
import pytest

import neurun
from neurun_cpu.codegen.targets import TARGETS
from support.builder import Tensor
from support.cases import random_graph
from support.guards import guarded
from support.network import DTYPES, Network
from support.oracle import assert_close, litert
from support.seeds import quick_and_slow_seeds

pytestmark = [
    pytest.mark.parametrize("dtype", DTYPES),
    pytest.mark.parametrize("seed", quick_and_slow_seeds(3, 9)),
]


def graph(dtype, seed):
    net = Network(dtype, seed=[seed, DTYPES.index(dtype)])
    return net, random_graph(net), net.feed()


def test_reference_matches_litert(dtype, seed):
    net, outputs, feed = graph(dtype, seed)
    model = net.finish(*outputs)
    assert_close(neurun.load(model, backends="reference").run(*feed), litert(model, *feed))


def test_optimising_the_whole_changes_nothing(dtype, seed, monkeypatch):
    """With every tensor as an output, nothing can be fused, shared or skipped."""
    net, outputs, feed = graph(dtype, seed)
    written = [Tensor(op.outputs[0], (), None) for op in net.graph.operators]
    plain = neurun.load(
        net.finish(*outputs, *[x for x in written if x.index not in {y.index for y in outputs}]),
        threads=1,
    )
    expected = plain.run(*feed)[: len(outputs)]
    model = net.finish(*outputs)
    if dtype == "float32":
        assert_close(expected, litert(model, *feed))

    monkeypatch.setenv("NEURUN_CPU_TARGET", TARGETS[seed % len(TARGETS)].name)
    session = neurun.load(model, threads=1 + seed % 4)
    session.run(*net.feed())  # leaves other values all over the arena
    results = [guarded(np.zeros_like(array)) for array in expected]
    session.bind([guarded(array) for array in feed], results).run()
    assert_close(results, expected)
