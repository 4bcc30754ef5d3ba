"""Ctrl-C, and calls from signal handlers and custom kernels in the middle of a run."""

import itertools
import os
import random
import signal
import sys
import threading
from contextlib import suppress

import numpy as np
import pytest

import neurun
from neurun.interpreter import Interpreter
from support.flow import FlowNetwork
from support.patterns import ONES, adder, counter, endless, lookup
from support.processes import PATIENCE, after, ctrl_c, in_new_process, linux_only

pytestmark = linux_only


@pytest.fixture(autouse=True)
def no_alarm_is_left():
    before = signal.getsignal(signal.SIGALRM)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def interrupt(action, seconds=0.02):
    with pytest.raises(KeyboardInterrupt):
        after(seconds, ctrl_c)
        action()


@pytest.mark.parametrize("executor", ["linear", "parallel"])
@pytest.mark.parametrize("backends", ["cpu", "reference", "opencl,cpu"])
def test_an_endless_loop_yields_however_it_is_run(backends, executor, monkeypatch):
    monkeypatch.setenv("NEURUN_EXECUTOR", executor)
    monkeypatch.setenv("NEURUN_OP_BACKEND_MAP", "0=reference")  # which takes the first lane
    session, x = neurun.load(endless(), backends=backends), np.zeros((), "i")
    io, interpreter = session.bind([x]), Interpreter(model_content=endless(), backends=backends)
    interpreter.allocate_tensors()
    for action in [lambda: session.run(x), io.run, lambda: session.profile(x), interpreter.invoke]:
        interrupt(action)
    x[...] = 7
    io.run()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    results = [interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()]
    assert list(session.run(x)) == [x.buffer for x in io.outputs] == results == [7, 14]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_region_yields_between_its_steps(threads):
    net = FlowNetwork()
    x, weights = net.data(512, 512), net.constant(np.eye(512), "float32")
    for _ in range(200):
        x = net.op("FULLY_CONNECTED", [x, weights, None], net.like(x), "FullyConnectedOptions")
    ones, result = np.ones(x.shape, "f"), np.zeros(x.shape, "f")
    io = neurun.load(net.finish(x), threads=threads).bind([ones], [result])
    interrupt(io.run, 0.002)
    assert not result.any()
    after(0.002, lambda: None, repeat=True)  # a handler that does not raise changes nothing
    io.run()
    assert (result == 1).all()


def interrupted_at(place, action):
    """Whether `action` got as far as that many calls and returns, where Ctrl-C then came."""
    events = itertools.count()

    def count(frame, event, _):
        if event in ("call", "c_return") and next(events) == place:
            raise KeyboardInterrupt

    try:
        sys.setprofile(count)
        with suppress(neurun.InputError):
            action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return next(events) > place


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("backends", ["cpu", "reference", "opencl,cpu"])
def test_ctrl_c_anywhere_in_a_run_spoils_no_later_one(backends):
    session, place = neurun.load(lookup(), backends=backends), 0
    while interrupted_at(place := place + 1, lambda: session.run([4])):
        assert session.run([2])[0] == 20
    assert place > 10

    session, place, total = neurun.load(counter(), backends=backends), 0, 0
    while interrupted_at(place := place + 1, lambda: session.run(ONES)):
        before, total = total, session.run_async(ONES).result(PATIENCE)[0][0]
        assert total - before in (1, 2)


@pytest.mark.slow
@in_new_process
def test_ctrl_c_anywhere_in_a_load_spoils_no_later_one():
    os.environ["NEURUN_CACHE_DIR"], sys.unraisablehook = os.devnull, lambda _: None
    model, moments = adder(), random.Random(0)
    neurun.load(model)
    for _ in range(1500):
        with suppress(KeyboardInterrupt):
            after(moments.uniform(1e-4, 0.02), ctrl_c)
            neurun.load(model).run(ONES)
            signal.setitimer(signal.ITIMER_REAL, 0)
    other = threading.Thread(target=neurun.load, args=[model], daemon=True)
    other.start()
    other.join(PATIENCE)
    assert not other.is_alive() and neurun.load(model).run(ONES)[0][0] == 2


@pytest.mark.parametrize("backends", ["cpu", "opencl,cpu"])
def test_a_signal_handler_may_run_the_session_that_it_interrupts(backends):
    session, answers = neurun.load(endless(), backends=backends), []

    def handler():
        answers.append([*session.run(3), *session.run_async(4).result(PATIENCE)])
        raise KeyboardInterrupt

    session.run(1)
    with pytest.raises(KeyboardInterrupt):
        after(0.02, handler)
        session.run(0)
    assert answers == [[3, 6, 4, 8]]


def test_a_signal_handler_may_wait_for_a_run_anywhere_in_run_async():
    session, futures, busy = neurun.load(counter()), [], []

    def handler(frame, event, _):
        if event == "c_return" and frame.f_globals["__name__"].startswith("neurun"):
            futures.append(session.run_async(ONES))
            busy.append(futures[-1].result(PATIENCE))

    sys.setprofile(handler)
    try:
        futures.append(session.run_async(ONES))
    finally:
        sys.setprofile(None)
    assert busy and sorted(x.result(PATIENCE)[0][0] for x in futures) == [*range(1, len(busy) + 2)]


def test_a_callback_that_exits_strands_no_run():
    go = threading.Event()
    session = neurun.load(counter("Hook"), kernels={"Hook": lambda x: go.wait(PATIENCE) and x})
    session.run_async(ONES).add_done_callback(sys.exit)
    second = session.run_async(ONES)
    go.set()
    assert second.result(PATIENCE)[0][0] == 2


def test_a_custom_kernel_may_run_its_own_session():
    def triangle(x):
        return x + session.run(x - 1)[0] if x[0] else x

    net = FlowNetwork()
    net.custom("Triangle", [net.plus(net.data(1), 0.0)], [y := net.result([1])])
    session = neurun.load(net.finish(net.plus(y, 0.0)), kernels={"Triangle": triangle})
    assert session.run([10])[0] == 55
    with pytest.raises(neurun.BackendError, match="RecursionError"):
        session.run([-1])
    assert session.run([4])[0] == 10


def test_state_that_changes_under_a_run_is_never_overwritten():
    jobs = []

    def hook(x):
        if jobs:
            jobs.pop()()
        return x

    session = neurun.load(counter("Hook"), kernels={"Hook": hook})
    jobs.append(lambda: session.run(10 * ONES))
    with pytest.raises(neurun.Error, match="changed the session's state"):
        session.run(ONES)
    assert session.run(ONES)[0][0] == 11

    seen = []  # reading is harmless, and does not wait for a run that is waiting for this one
    peek = session.signatures["peek"]
    jobs.append(lambda: seen.extend([session.run_async(ONES), peek.run(0 * ONES)[0][0]]))
    assert session.run(ONES)[0][0] == 12
    assert (seen[0].result(PATIENCE)[0][0], seen[1]) == (13, 11)
