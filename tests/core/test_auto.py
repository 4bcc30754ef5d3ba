"""NEURUN_BACKENDS=auto, on backends whose costs move a clock of the test's own."""

import logging
import pickle

import numpy as np
import pytest

import neurun
from neurun.ir import GraphBuilder, ops
from neurun.plugin import Kernel, TableBackend
from neurun.runtime.auto.search import Option, quickest_path
from support.devices import Fake, LazyMemory, X, assert_gives, chain, install_only, sums
from support.flow import FlowNetwork
from support.network import classifier
from support.oracle import assert_close, litert


class Clock:
    now = 0.0

    def spend(self, milliseconds):
        self.now += milliseconds / 1000

    def backend(self, costs, copy=None, **options):
        """It takes `costs[i]` ms for op i, and has its own memory if a copy has a cost."""
        memory = None if copy is None else LazyMemory(lambda: self.spend(copy))
        return Fake(lambda node: self.spend(costs[node.index]), memory, **options)


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NEURUN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("neurun.runtime.auto.timing.perf_counter", lambda: clock.now)
    return clock


def chosen(graph, expected, **arguments):
    session = neurun.load(graph, backends="auto", **arguments)
    assert_gives(session, expected)
    return "".join(placement.backend[0] for placement in session.placements)


@pytest.mark.parametrize(
    ("costs", "copy", "expected"),
    [
        ([30, 1, 1, 30], 1, "abba"),
        ([30, 1, 1, 30], 10, "aaaa"),  # the copies cost more than they gain
        ([1, 1, 12, 1], 2, "bbbb"),  # and here more than they lose
        ([1, 30, 30, 1], 1, "baab"),
        ([400, 400, 400, 1], 0, "aaaa"),  # it is given up before its one good op
        ([9.8] * 4, 0, "aaaa"),  # a near tie
        ([9] * 4, 0, "bbbb"),
    ],
)
def test_it_finds_the_quickest_placement(costs, copy, expected, clock, monkeypatch):
    install_only(monkeypatch, a=clock.backend([10] * 4), b=clock.backend(costs, copy))
    assert chosen(*chain(4)) == expected


def test_a_tensor_that_skips_ops_is_copied_once(clock, monkeypatch):
    install_only(monkeypatch, a=clock.backend([10] * 5), b=clock.backend([90, 6, 6, 6, 90], 3))
    assert chosen(*sums((0, 0), (1, 1), (1, 2), (1, 3), (1, 4))) == "abbba"


def test_a_long_graph_is_timed_in_a_few_segments(clock, monkeypatch):
    b = clock.backend([0.1] * 60 + [3] * 60, copy=0.1)
    install_only(monkeypatch, a=clock.backend([1] * 120), b=b)
    placement = chosen(*chain(120))
    assert placement.startswith("b" * 50) and placement.endswith("a" * 50)
    assert len(b.regions) <= 14


def test_a_hopeless_backend_is_cut_short(clock, monkeypatch):
    slow = clock.backend([500] * 10)
    install_only(monkeypatch, a=clock.backend([1] * 10), slow=slow)
    assert "slow given up" in neurun.load(chain(10)[0], backends="auto").explain()
    assert slow.regions == [[0]]


def test_it_remembers_until_something_changes(clock, monkeypatch):
    a, b = clock.backend([1, 9]), clock.backend([9, 1], copy=0.5)
    graph, expected = chain(2)

    def measures(graph=graph, threads=1):
        before = clock.now
        session = neurun.load(graph, backends="auto", threads=threads)
        assert [placement.backend for placement in session.placements] == ["a", "b"]
        assert "auto chose a mix (a > b): a 10.000 ms; b 11.000 ms; " in session.explain()
        return clock.now > before

    install_only(monkeypatch, a=a, b=b)
    assert measures() and not measures(chain(2)[0])
    assert measures(sums((0, 0), (1, 0))[0])
    assert measures(threads=2)
    monkeypatch.setenv("NEURUN_EXECUTOR", "parallel")
    assert measures()
    b.device = "another"
    assert measures()
    install_only(monkeypatch, "1.1", a=a, b=b)
    assert measures() and not measures()
    assert chosen(graph, expected) == "ab"


def test_per_op_variables_win(clock, monkeypatch):
    install_only(monkeypatch, a=clock.backend([9] * 3), b=clock.backend([1] * 3))
    assert chosen(*chain(3)) == "bbb"
    monkeypatch.setenv("NEURUN_OP_BACKEND_MAP", "1=a")
    assert chosen(*chain(3)) == "bab"


def test_broken_backends_are_passed_over(clock, monkeypatch, caplog):
    def fail(_):
        raise OSError("no driver")

    broken = {"starts": fail, "runs": Fake(fail), "rejects": Fake(takes=fail)}
    install_only(monkeypatch, a=clock.backend([1, 1]), **broken)
    with caplog.at_level(logging.INFO, "neurun"):
        assert chosen(*chain(2)) == "aa"
    assert all(any(x in line and "no driver" in line for line in caplog.messages) for x in broken)
    monkeypatch.setenv("NEURUN_OP_BACKEND_Add", "starts")
    with pytest.raises(neurun.BackendError, match="no driver"):
        chosen(*chain(2))


def test_a_remembered_backend_that_fails_is_replaced(clock, monkeypatch):
    b = clock.backend([1])
    install_only(monkeypatch, a=clock.backend([9]), b=b)
    assert chosen(*chain(1)) == "b"
    b.generate = lambda region: 1 / 0
    assert chosen(*chain(1)) == "a"


@pytest.mark.parametrize(("step", "expected"), [(1, "bb"), (2, "aa")])
def test_made_up_data_never_fails_a_load(step, expected, clock, monkeypatch):
    """It divides by zero for any input below `step`."""
    install_only(monkeypatch, a=clock.backend([9] * 3), b=clock.backend([1] * 3))
    graph = GraphBuilder()
    x = graph.input([1], "int32")
    divisor = graph.apply(ops.FloorDiv(), x, step)
    session = neurun.load(graph.finish(graph.apply(ops.FloorDiv(), x, divisor)), backends="auto")
    assert "".join(placement.backend for placement in session.placements) == expected
    assert session.run([4])[0] == step


def test_timing_touches_neither_state_nor_custom_kernels(clock, monkeypatch):
    install_only(monkeypatch, a=clock.backend([9, 9]), b=clock.backend([1, 1]))
    net, calls = FlowNetwork(), []
    x, total = net.data(2), net.tensor([2], isVariable=True)
    model = net.finish(net.op("ADD", [net.custom("Count", [x], net.like(x)), total], total))
    session = neurun.load(model, backends="auto", kernels={"Count": lambda x: calls.append(1) or x})
    assert [placement.backend for placement in session.placements] == ["custom", "b"]
    assert not calls
    assert session.run([1, 2])[0].tolist() == [1, 2]


def test_the_parallel_executor_spreads_branches_over_equal_backends():
    from_input = [Option(name, 1.0, [], []) for name in "ab"]
    assert len(set(quickest_path([from_input] * 2, (), True, None))) == 2
    assert len(set(quickest_path([from_input] * 2, (), False, None))) == 1


def test_with_the_installed_backends():
    net, model = classifier(size=32)
    session, feed = neurun.load(model, backends="auto"), net.feed()
    assert "auto chose" in session.explain() and session.settings.backends == ("auto",)
    reopened = pickle.loads(pickle.dumps(session))
    assert "(remembered)" in reopened.explain()
    assert_close(reopened.run(*feed), litert(model, *feed))
    assert_close(session.run(wide := np.tile(feed[0], (2, 1, 1, 1))), reopened.run(wide))


def test_a_custom_kernel_races_a_backend_that_offers_to_run_it(clock, monkeypatch):
    class Device(TableBackend):
        def __init__(self):
            super().__init__({})

        def reject(self, node):
            return None

        def function(self, node):
            return lambda node, x: clock.spend(5) or x

    install_only(monkeypatch, a=Fake(), b=Device())
    for id, cost, expected in [("Quick", 1, "c"), ("Slow", 9, "b")]:
        graph = GraphBuilder()
        y = graph.apply(ops.Custom(id), graph.input(X.shape, X.dtype))
        kernel = Kernel(lambda x, cost=cost: clock.spend(cost) or x, shapes=tuple, opencl="...")
        assert chosen(graph.finish(y), [X], kernels={id: kernel}) == expected
