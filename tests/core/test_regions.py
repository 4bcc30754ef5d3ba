"""How a model spreads over backends: its regions, copies and waits, and what `explain` says."""

import time

import numpy as np
import pytest

import neurun
from neurun.ir import GraphBuilder, Padding, Window, ops
from support.devices import Fake, LazyMemory, X, assert_gives, install_only, pin, sums
from support.seeds import seeds


def test_branches_do_not_bounce_between_backends(monkeypatch):
    a, b = Fake(), Fake()
    install_only(monkeypatch, a=a, b=b)
    pin(monkeypatch, "abababa")
    graph, expected = sums((0, 0), (1, 1), (0, 1), (3, 3), (1, 3), (5, 2), (4, 6))
    assert_gives(neurun.load(graph, backends="a"), expected)
    assert (a.regions, b.regions) == ([[0, 2, 4], [6]], [[1, 3, 5]])


@pytest.mark.parametrize("executor", ["linear", "parallel"])
def test_custom_kernels_keep_their_order(executor, monkeypatch):
    monkeypatch.setenv("NEURUN_EXECUTOR", executor)
    graph, calls = GraphBuilder(), []
    x = graph.input(X.shape, X.dtype)
    late = graph.apply(ops.Custom.with_options("Note", n=0), graph.apply(ops.Add(), x, x))
    early = graph.apply(ops.Custom.with_options("Note", n=1), x)
    kernels = {"Note": lambda x, n: calls.append(n) or x}
    assert_gives(neurun.load(graph.finish(late, early), kernels=kernels), [2 * X, X])
    assert calls == [0, 1]


def test_a_model_on_one_device_waits_once(monkeypatch):
    memory, graph = LazyMemory(), GraphBuilder()
    install_only(monkeypatch, a=Fake(memory=memory))
    x, y = graph.input(X.shape, X.dtype), graph.input(X.shape, X.dtype)
    model = graph.finish(graph.apply(ops.Add(), x, y), graph.apply(ops.Mul(), x, y))
    results = neurun.load(model, backends="a").run(X, X + 1)
    np.testing.assert_array_equal(results, [2 * X + 1, X * X + X])
    assert memory.waits == 1


def test_a_failed_run_leaves_nothing_queued(monkeypatch):
    memory = LazyMemory()
    install_only(monkeypatch, a=Fake(memory=memory), b=Fake(lambda node: 1 / 0))
    pin(monkeypatch, "ab")
    session = neurun.load(sums((0, 0), (0, 0), outputs=(1, 2))[0], backends="a")
    with pytest.raises(neurun.BackendError, match=r"backend 'b'.*ZeroDivisionError"):
        session.run(X)
    assert memory.waits == 1 and not memory.queue


@pytest.mark.parametrize("executor", ["linear", "parallel"])
@pytest.mark.parametrize("seed", seeds(25))
def test_any_graph_on_any_mix_of_memories(seed, executor, monkeypatch):
    rng = np.random.default_rng(seed)

    def dawdle(node):
        time.sleep(rng.choice([0, 0, 0.001]))

    memories = {"a": None, "b": None, "c": LazyMemory(), "d": LazyMemory()}
    install_only(monkeypatch, **{name: Fake(dawdle, x) for name, x in memories.items()})
    monkeypatch.setenv("NEURUN_EXECUTOR", executor)
    operands = [rng.integers(max(0, i - 5), i + 1, 2) for i in range(24)]
    graph, expected = sums(*operands, outputs=[*rng.choice(range(1, 24), 5, replace=False), 24])
    pin(monkeypatch, rng.choice(list(rng.choice(list(memories), 3)), 24))
    session = neurun.load(graph, backends="a")
    for _ in range(2):
        assert_gives(session, expected)


def test_explain_shows_the_regions_and_copies(monkeypatch):
    device = Fake(memory=LazyMemory())
    device.device = "Abacus 2"
    install_only(monkeypatch, a=device, b=Fake())
    pin(monkeypatch, "aab")
    text = neurun.load(sums((0, 0), (1, 1), (2, 0))[0], backends="a").explain()
    assert [" ".join(line.split()[:6]) for line in text.splitlines()[5:]] == [
        "step backend ops multiply-adds bytes tensor",
        "copy in a 16 'x'",
        "region 0 a 2 -",
        "copy out a 16 'Add_1'",
        "region 1 b 1 -",
        "",
        "total regions ops multiply-adds bytes copied",
        "a 1 2 - 32 Abacus",
        "b 1 1 - 0",
    ]


VALID = Window(padding=Padding.VALID)


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        (ops.Conv2D(VALID), [(2, 5, 5, 4), (6, 3, 3, 2)], 2 * 9 * 6 * 18),
        (ops.DepthwiseConv2D(VALID), [(1, 5, 5, 4), (1, 3, 3, 8)], 9 * 8 * 9),
        (ops.Conv3D(VALID), [(1, 3, 3, 3, 2), (2, 2, 2, 2, 5)], 8 * 5 * 16),
        (ops.TransposeConv(VALID), [[1, 4, 4, 5], (5, 2, 2, 3), (1, 3, 3, 3)], 27 * 20),
        (ops.FullyConnected(), [(3, 7), (5, 7)], 3 * 5 * 7),
        (ops.BatchMatMul(adj_x=True), [(2, 7, 3), (7, 5)], 2 * 3 * 5 * 7),
        (ops.GRU(), [(4, 2, 3), (15, 3), (15,), (15, 5), (15,), (2, 5)], 8 * 15 * 8),
        (ops.Add(), [(3,), (3,)], 0),
    ],
)
def test_multiply_adds(op, inputs, expected):
    graph = GraphBuilder()
    operands = [
        graph.constant(x, "int32") if isinstance(x, list) else graph.input(x, "float32")
        for x in inputs
    ]
    session = neurun.load(graph.finish(graph.apply(op, *operands)), backends="reference")
    assert [placement.multiply_adds for placement in session.placements] == [expected]


def test_multiply_adds_of_a_sequence():
    graph = GraphBuilder()
    inputs = [graph.input(x, "float32") for x in [(2, 6, 3), (5, 3), (5, 5), (5,)]]
    y = graph.apply(ops.UnidirectionalSequenceRNN(), *inputs, graph.variable((2, 5), "float32"))
    (placement,) = neurun.load(graph.finish(y), backends="reference").placements
    assert placement.multiply_adds == 12 * (15 + 25)
