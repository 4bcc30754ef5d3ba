"""Forks, spawned workers, killed writers and exits, each at the worst moment."""

import gc
import itertools
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from operator import methodcaller

import numpy as np
import pytest

import neurun
from support.network import classifier
from support.oracle import assert_close, litert
from support.patterns import ONES, adder, counter, endless
from support.processes import SLOW_OPENCL, after, in_child, in_new_process, keep_doing, linux_only


def compile_afresh(sizes=itertools.count(3)):  # noqa: B008
    size = next(sizes) + os.getpid() % 1000 * 1000
    assert (neurun.load(adder()).run(np.ones(size, "f"))[0] == 2).all()


@pytest.mark.slow
@in_new_process
def test_fork_during_the_first_load_and_later_compiles():
    adder()
    first = threading.Thread(target=compile_afresh)
    first.start()
    while "neurun_cpu" not in sys.modules:
        time.sleep(0.001)
    in_child(compile_afresh)
    first.join()
    keep_doing(compile_afresh)
    for _ in range(5):
        in_child(compile_afresh)


@in_new_process
def test_fork_while_another_thread_frees_code():
    from llvmlite.binding import ffi

    sessions, inside = [neurun.load(adder())], threading.Event()
    dropper = threading.Thread(target=sessions.clear)

    def dawdle():
        if threading.current_thread() is dropper:
            inside.set()
            time.sleep(0.1)

    ffi.register_lock_callback(dawdle, lambda: None)
    dropper.start()
    inside.wait()
    in_child(compile_afresh)


@pytest.mark.slow
@in_new_process
def test_fork_from_a_signal_handler_in_a_compile():
    from llvmlite.binding import ffi

    compile_afresh()
    once, children = [signal.SIGALRM], []

    def interrupt():
        if once and threading.current_thread() is not threading.main_thread():
            signal.pthread_kill(threading.main_thread().ident, once.pop())
            time.sleep(0.1)

    signal.signal(signal.SIGALRM, lambda *_: children.append(in_child(compile_afresh)))
    ffi.register_lock_callback(interrupt, lambda: None)
    compile_afresh()
    assert children


@pytest.mark.slow
@in_new_process
def test_fork_from_a_signal_handler_in_a_native_loop():
    net, model = classifier(size=64, channels=24)
    feed, session = net.feed(), neurun.load(model, threads=2)
    expected = session.run(*feed)

    def handler():
        in_child(lambda: assert_close(session.run(*feed), expected))
        assert_close(session.run(*feed), expected)
        raise KeyboardInterrupt

    loop = neurun.load(endless(), threads=2)
    with pytest.raises(KeyboardInterrupt):
        after(0.02, handler)
        loop.run(0)


@pytest.mark.parametrize("backends", [SLOW_OPENCL])
@in_new_process
def test_a_child_that_was_forked_during_device_runs_gets_an_error_and_can_exit(backends):
    net, model = classifier(size=96, channels=24)
    feed, sessions = net.feed(), [neurun.load(model, backends=backends)]
    keep_doing(lambda: sessions[0].run(*feed))
    for _ in range(4):
        if (child := os.fork()) == 0:
            signal.alarm(20)
            with pytest.raises(neurun.BackendError, match="'spawn'"):
                sessions.pop().run(*feed)
            gc.collect()
            sys.exit()
        for _ in range(2500):
            if (ended := os.waitpid(child, os.WNOHANG))[0]:
                break
            time.sleep(0.01)
        else:
            os.kill(child, signal.SIGKILL)
        assert ended == (child, 0)


@pytest.mark.parametrize("backends", ["cpu", SLOW_OPENCL])
def test_a_spawned_worker_goes_on_from_the_pickled_state(backends):
    session = neurun.load(counter(), backends=backends)
    session.run(ONES)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(methodcaller("run", ONES), session).result()["total"][0] == 2
        with pytest.raises(neurun.InputError, match="cannot take"):
            pool.submit(methodcaller("run", np.ones(2, "i")), session).result()
    assert session.run(ONES)[0][0] == 2


@pytest.mark.parametrize("doing", ["runs", pytest.param("compiles", marks=pytest.mark.slow)])
@pytest.mark.parametrize("backends", ["cpu", SLOW_OPENCL])
@in_new_process
def test_exit_while_other_threads_are_busy(backends, doing):
    net, model = classifier(size=64, channels=24)
    session, sizes = neurun.load(model, backends=backends, threads=2), itertools.count(8)
    feed = net.feed()
    if doing == "runs":
        keep_doing(lambda: session.run(*feed))
        keep_doing(lambda: session.run(*feed))
        session.run_async(*feed)
    else:
        os.environ["NEURUN_CACHE_DIR"] = os.devnull
        keep_doing(lambda: neurun.load(classifier(size=next(sizes))[1], backends=backends))
        time.sleep(0.05)


@linux_only
def test_writers_that_are_killed_leave_a_sound_cache_and_no_pile(tmp_path, monkeypatch):
    monkeypatch.setenv("NEURUN_CACHE_DIR", str(folder := tmp_path / "cache"))
    models = [classifier(size=size) for size in (5, 6)]
    cases = [(model, feed := net.feed(), litert(model, *feed)) for net, model in models]

    def load_all():
        for model, feed, expected in cases:
            assert_close(neurun.load(model).run(*feed), expected, 1e-5)

    def worker(fatal_write):
        writes, create = itertools.count(), tempfile.mkstemp

        def mkstemp(*arguments):
            handle, name = create(*arguments)
            if next(writes) == fatal_write:
                os.write(handle, b"half")
                os.kill(os.getpid(), signal.SIGKILL)
            return handle, name

        tempfile.mkstemp = mkstemp
        load_all()

    fork = multiprocessing.get_context("fork")
    for batch in [(0, 0, 1), (1, 2, None, None)]:
        workers = [fork.Process(target=worker, args=[fatal]) for fatal in batch]
        for action in ("start", "join"):
            list(map(methodcaller(action), workers))
        assert {x.exitcode for x in workers} <= {0, -signal.SIGKILL}
    drafts = list(folder.glob("*.part"))
    assert workers[-1].exitcode == 0 and drafts
    load_all()

    for draft in drafts:
        os.utime(draft, (time.time() - 120,) * 2)
    drafts[0].with_stem(f"{drafts[0].stem}x").touch()  # of a writer that is still at work
    neurun.load(adder())
    assert len(list(folder.glob("*.part"))) == 1
