"""The `parallel` executor, and `run_async`. Barriers prove what overlaps."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import neurun
from neurun.ir import GraphBuilder, ops
from support import processes
from support.devices import Fake, PromptMemory, X, assert_gives, install_only, pin, sums
from support.flow import FlowNetwork

PATIENCE = 20  # seconds after which a test has hung
DIAMOND = [(0, 0), (1, 1), (1, 0), (2, 3)]
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
in_child = partial(processes.in_child, patience=PATIENCE)


@pytest.fixture
def diamond(monkeypatch):
    """Loads a graph whose op 2 is on a helper thread, and ops 0, 1 and 3 on the caller's."""

    def load(on_node=lambda node: None):
        install_only(monkeypatch, a=Fake(on_node), b=Fake(on_node))
        monkeypatch.setenv("NEURUN_EXECUTOR", "parallel")
        pin(monkeypatch, "aaba")
        graph, expected = sums(*DIAMOND)
        return neurun.load(graph, backends="a"), expected

    return load


@pytest.mark.parametrize("own_memory", ["", "a", "b", "abc"])
@pytest.mark.parametrize(
    ("operands", "backends", "together"),
    [
        (DIAMOND, "aaba", {1, 2}),
        (DIAMOND, "abaa", {1, 2}),
        ([(0, 0), (0, 0), (1, 2)], "baa", {0, 1}),
        ([(0, 0), (0, 0), (2, 2), (1, 3)], "aaba", {0, 2}),
        ([(0, 0), (1, 1), (2, 2), (1, 1), (3, 4)], "bbaaa", {1, 3}),
        ([(0, 0), (1, 1), (1, 1), (1, 1), (2, 3), (4, 5)], "aabcaa", {1, 2, 3}),
    ],
)
def test_branches_overlap(operands, backends, together, own_memory, monkeypatch):
    barrier = threading.Barrier(len(together), timeout=PATIENCE)

    def meet(node):
        if node.index in together:
            barrier.wait()

    fakes = {name: Fake(meet, PromptMemory() if name in own_memory else None) for name in "abc"}
    install_only(monkeypatch, **fakes)
    monkeypatch.setenv("NEURUN_EXECUTOR", "parallel")
    pin(monkeypatch, backends)
    graph, expected = sums(*operands)
    threads = set(threading.enumerate())
    assert_gives(neurun.load(graph, backends="a"), expected)
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("culprit", range(4))
def test_a_failure_in_any_lane_is_raised_and_passes(culprit, diamond):
    broken = {culprit}
    session, expected = diamond(lambda node: 1 / (node.index not in broken))
    with pytest.raises(neurun.BackendError, match=rf"from op {culprit} .*ZeroDivisionError"):
        session.run(X)
    broken.clear()
    assert_gives(session, expected)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_waits_for_the_running_steps_and_starts_no_more(diamond):
    ran, interrupted = [], threading.Event()

    def handle(*_):
        if not interrupted.is_set():
            interrupted.set()
            raise KeyboardInterrupt

    def on_node(node):
        while node.index == 2 and not interrupted.wait(0.01):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        ran.append(node.index)

    session, expected = diamond(on_node)
    usual = signal.signal(signal.SIGINT, handle)
    try:
        with pytest.raises(KeyboardInterrupt):
            session.run(X)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert 2 in ran and 3 not in ran
    assert_gives(session, expected)


def test_many_callers(diamond):
    session, _ = diamond()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: session.run(X + i)[0], range(100)))
    np.testing.assert_array_equal(results, [7 * (X + i) for i in range(100)])


def test_without_threads_the_caller_does_it_all(diamond, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    session, expected = diamond()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    np.testing.assert_array_equal(session.run_async(X).result(0), expected)


def held_up(stateful=False):
    """A session that adds its input to itself or to a total, once the event is set."""
    go, net = threading.Event(), FlowNetwork()
    x = net.data(2, name="x")
    x = net.custom("Hold", [x], net.like(x))
    total = net.tensor([2], isVariable=True) if stateful else x
    model = net.finish(net.op("ADD", [x, total], total if stateful else net.like(x), "AddOptions"))
    kernels = {"Hold": lambda x: go.wait(PATIENCE) and x}
    return neurun.load(model, backends="reference", kernels=kernels), go


def test_run_async_works_on_a_copy():
    session, go = held_up()
    x = np.ones(2, np.float32)
    future = session.run_async(x=x)
    x[:] = 9
    assert isinstance(future, Future) and not future.done()
    go.set()
    assert future.result(PATIENCE)[session.outputs[0].name].tolist() == [2, 2]


def test_run_async_raises_for_types_at_once_and_for_shapes_later():
    graph = GraphBuilder()
    y = graph.apply(ops.Add(), graph.input([2], "float32"), np.ones(2, np.float32))
    session = neurun.load(graph.finish(y), backends="reference")
    for inputs in ([], [np.ones(2, np.uint8)]):
        with pytest.raises(neurun.InputError):
            session.run_async(*inputs)
    assert isinstance(session.run_async([1.0] * 3).exception(PATIENCE), neurun.InputError)


def test_runs_with_state_keep_their_order():
    session, go = held_up(stateful=True)
    futures = [session.run_async([i, 1]) for i in range(30)]
    assert session.run_async([1000, 1000]).cancel()
    threading.Timer(0.02, go.set).start()
    assert session.run([0, 1])[0].tolist() == [435, 31]
    assert [x.result(0)[0].tolist() for x in futures] == [
        [i * (i + 1) / 2, i + 1] for i in range(30)
    ]


@forks
def test_the_parallel_executor_survives_fork(diamond):
    session, expected = diamond()
    assert_gives(session, expected)
    in_child(lambda: assert_gives(session, expected))


@forks
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_runs_in_flight_stay_with_the_parent():
    session, go = held_up(stateful=True)
    futures = [session.run_async([1, 1]) for _ in range(3)]

    def check():
        go.wait = lambda _: True
        assert all("forked" in str(future.exception(0)) for future in futures)
        assert session.run_async([5, 5]).result()[0].tolist() == [5, 5]

    in_child(check)
    go.set()
    assert futures[-1].result(PATIENCE)[0].tolist() == [3, 3]


def test_python_finishes_the_runs_in_flight_before_it_exits():
    script = """
import time, neurun
from neurun.ir import GraphBuilder, ops
graph = GraphBuilder()
x = graph.input([1], "float32")
y = graph.apply(ops.Add(), graph.apply(ops.Custom("Slow"), x), graph.apply(ops.Add(), x, x))
slow = {"Slow": lambda x: time.sleep(0.05) or x}
session = neurun.load(graph.finish(y), backends="reference", kernels=slow)
for _ in range(5):
    session.run_async([1]).add_done_callback(lambda f: print(int(f.result()[0][0]), end=""))
"""
    variables = os.environ | {"NEURUN_EXECUTOR": "parallel"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=variables)
    assert (done.stdout, done.stderr, done.returncode) == (b"33333", b"", 0)
