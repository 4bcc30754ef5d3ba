"""`Runner.profile`. Spans are checked for what they cover and how they nest, never for length."""

import threading
from collections import Counter
from time import perf_counter_ns

import numpy as np
import pytest

import neurun
from neurun.frontend import Contents
from neurun.ir import GraphBuilder, ops
from neurun.plugin import StageGenerator, Work
from support.devices import Fake, LazyMemory, X, assert_gives, chain, install_only, pin, sums
from support.flow import FlowNetwork
from support.network import Network, classifier
from support.traces import assert_nested, checked_events


def profiled(session, *inputs, runs=2):
    profile = session.profile(*inputs, runs=runs)
    assert [run[0].kind for run in profile.runs] == ["run"] * runs
    for whole, *parts in profile.runs:
        end = whole.start_ns + whole.duration_ns
        assert all(whole.start_ns <= x.start_ns <= x.start_ns + x.duration_ns <= end for x in parts)
        for thread in {x.thread for x in parts}:
            own = [x for x in parts if x.thread == thread]
            assert_nested([(x.start_ns, x.start_ns + x.duration_ns) for x in own])
    return profile


def rows(profile):
    return [(x.label, x.name, x.backend) for x in profile.by_op()]


def test_reference_times_each_op_and_counts_its_work():
    net, model = classifier()
    profile = profiled(neurun.load(model, backends="reference"), *net.feed())
    names = ["Conv2D", "DepthwiseConv2D", "Conv2D", "Add", "Mean", "FullyConnected", "Softmax"]
    assert rows(profile) == [(str(i), name, "reference") for i, name in enumerate(names)]
    first = profile.by_op()[0]
    assert (first.shape, first.multiply_adds) == ((1, 12, 12, 8), 12 * 12 * 8 * 27)
    assert first.nbytes == 4 * (12 * 12 * 3 + 8 * 27 + 8 + 12 * 12 * 8)


@pytest.mark.parametrize("threads", [1, 2])
def test_cpu_times_each_fused_chain_and_does_so_from_the_cache_too(threads, monkeypatch):
    net, model = classifier(size=32)
    first = profiled(neurun.load(model, threads=threads), *net.feed())
    monkeypatch.delattr(Contents, "parse")
    second = profiled(neurun.load(model, threads=threads), *net.feed())
    assert rows(first) == rows(second)
    assert [x.ops for x in second.by_op()] == [(0,), (1,), (2, 3), (4,), (5,), (6,)]
    fused = second.by_op()[2]
    assert (fused.name, fused.calls, fused.multiply_adds) == ("Conv2D+Add", 1, 32 * 32 * 8 * 8)
    assert fused.nbytes == 4 * (3 * 32 * 32 * 8 + 8 * 8 + 8)


def test_the_items_of_a_batch_and_the_steps_of_one_op_count_its_work_once(monkeypatch):
    monkeypatch.setattr("neurun_cpu.lowering.items._LARGE_ELEMENTS", 1)
    net = Network()
    model = net.finish(net.conv(net.data(3, 16, 16, 64), 64))
    (conv,) = profiled(neurun.load(model), *net.feed()).by_op()
    assert (conv.calls, conv.multiply_adds) == (3, 3 * 16 * 16 * 64 * 64 * 9)


def counting_loop():
    net = FlowNetwork()
    limit, x = net.input([], "int32"), net.data(4)
    *_, y = net.loop(
        lambda g, i, n, y: g.less(i, n),
        lambda g, i, n, y: [g.plus(i, 1), n, g.plus(y, y)],
        [net.integer(0), limit, x],
    )
    return net.finish(y)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_ops_of_a_loop_are_counted_at_each_turn(backend):
    profile = profiled(neurun.load(counting_loop(), backends=backend), 5, np.ones(4, "f"))
    calls = {(x.label, x.name): x.calls for x in profile.by_op() if x.within}
    assert calls == {("0.cond.0", "Less"): 6, ("0.body.0", "Add"): 5, ("0.body.1", "Add"): 5}


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_long_loop_records_only_so_much(backend, monkeypatch):
    monkeypatch.setattr("neurun.runtime.tracing.spans.MAX_SPANS", 50)
    monkeypatch.setattr("neurun_cpu.native.step_log._LOOP_ENTRIES", 200)
    profile = profiled(neurun.load(counting_loop(), backends=backend), 500, np.zeros(4, "f"))
    assert 40 < len(profile.runs[0]) < 80


def test_state_stays_as_it_was():
    net = FlowNetwork()
    x, handle = net.data(2), net.variable("total")
    net.assign(handle, total := net.plus(net.read(handle, x), x))
    session, one = neurun.load(net.finish(total)), np.ones(2, "f")
    session.run(one)
    assert profiled(session, one).by_op()[0].name.startswith("Add")
    np.testing.assert_array_equal(session.run(one), [2 * one])


def test_ops_after_a_dynamic_shape_and_custom_kernels():
    net = Network()
    x = net.data(6)
    y = net.custom("Twice", [x], net.like(x))
    places = net.op("WHERE", [y], net.tensor([1, 1], "int64"))
    model = net.finish(net.op("ADD", [places, places], net.like(places), "AddOptions"))
    session = neurun.load(model, kernels={"Twice": lambda x: 2 * x})
    profile = profiled(session, np.array([1, 0, 1, 0, 0, 1], "f"))
    assert rows(profile) == [
        ("0", "Custom 'Twice'", "custom"),
        ("1", "Where", "cpu"),
        ("2", "Add", "cpu"),
    ]
    assert [x.shape for x in profile.by_op()] == [(6,), None, (3, 1)]


def test_a_backend_that_knows_nothing_gets_a_span_for_each_region_and_copy(monkeypatch):
    moments = []
    device = Fake(lambda node: moments.append(perf_counter_ns()), LazyMemory())
    install_only(monkeypatch, host=Fake(), device=device)
    pin(monkeypatch, ["host", "device", "device", "host"])
    graph, expected = chain(4)
    session = neurun.load(graph, backends="host")
    profile = profiled(session, X, runs=1)
    assert rows(profile) == [
        *[("0", "Add", "host"), ("", "copy in", "device"), ("1,2", "Add+Add", "device")],
        *[("", "copy out", "device"), ("3", "Add", "host")],
    ]
    (queued,) = (x for x in profile.spans if x.ops == (1, 2))
    assert queued.start_ns <= moments[-1] <= queued.start_ns + queued.duration_ns
    assert_gives(session, expected)


def test_a_backend_can_report_finer_spans(monkeypatch):
    tracers = []

    class Finer(StageGenerator):
        def reject(self, node):
            return None

        def generate(self, region):
            first, second = region.nodes

            def stage(builder):
                tracers.append(tracer := builder.tracer)
                builder.append(lambda: None, covers=[first])
                if tracer:  # with a clock that is far out
                    builder.append(lambda: tracer.report(Work.of([second]), 2**62, 2**62 + 5))

            return stage

    install_only(monkeypatch, finer=Finer())
    profile = profiled(neurun.load(chain(2)[0], backends="finer"), X)
    assert [x.kind for x in profile.runs[0]] == ["run", "region", "op", "op"]
    assert rows(profile) == [("0", "Add", "finer"), ("1", "Add", "finer")]
    assert [x is None for x in tracers] == [True, False]


def test_lanes_of_the_parallel_executor_are_on_their_own_threads(monkeypatch, tmp_path):
    meeting = threading.Barrier(2, timeout=20)

    def meet(node):
        if node.index < 2:
            meeting.wait()

    install_only(monkeypatch, a=Fake(meet), b=Fake(meet))
    pin(monkeypatch, "aba")
    monkeypatch.setenv("NEURUN_EXECUTOR", "parallel")
    profile = profiled(neurun.load(sums((0, 0), (0, 0), (1, 2))[0], backends="a"), X, runs=1)
    threads = {x.label: x.thread for x in profile.spans if x.kind == "op"}
    assert threads["0"] == threads["2"] != threads["1"]
    profile.save(tmp_path / "trace.json")
    assert Counter(x["cat"] for x in checked_events(tmp_path / "trace.json")) == {"run": 1, "op": 3}


def test_bad_arguments_and_bad_data_raise_as_in_a_run():
    graph = GraphBuilder()
    picked = graph.apply(ops.Gather(), np.ones(3, "f"), graph.input([1], "int32", name="at"))
    session = neurun.load(graph.finish(picked))
    with pytest.raises(neurun.SettingError, match="runs is 0"):
        session.profile([1], runs=0)
    with pytest.raises(neurun.InputError, match="got 0 inputs"):
        session.profile()
    with pytest.raises(neurun.InputError, match="Gather"):
        session.profile(at=[7])
    assert [(x.name, x.calls) for x in session.profile(at=[2]).by_op()] == [("Gather", 1)]
