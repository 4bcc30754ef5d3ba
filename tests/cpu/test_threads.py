"""Worker threads, concurrent callers and processes."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import neurun
from support.network import classifier, random_array
from support.oracle import assert_close


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_any_number_of_threads_gives_the_same_answer(dtype):
    net, model = classifier(dtype, size=64, channels=24)
    feed = net.feed()
    expected = neurun.load(model, threads=1).run(*feed)
    for threads in (2, 3, 16):
        session = neurun.load(model, threads=threads)
        for _ in range(20):
            session.run(*net.feed())
            assert_close(session.run(*feed), expected)


@pytest.mark.parametrize("backends", ["cpu", "reference"])
def test_many_callers_share_a_session(backends):
    net, model = classifier(size=48, channels=16)
    images = [random_array(net.rng, (1 + i % 2, 48, 48, 3), "float32") * i for i in range(8)]
    alone = neurun.load(model, backends=backends, threads=1)
    expected = [alone.run(image) for image in images]
    session = neurun.load(model, backends=backends, threads=2)

    def call(i):
        for _ in range(25):
            assert_close(session.run(images[i]), expected[i])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(8)))


def run_script(body):
    prelude = """
        import glob, os, sys, threading, time, numpy as np, neurun
        session = neurun.load(sys.stdin.buffer.read(), threads=2)
        image = np.random.default_rng(0).normal(size=(1, 64, 64, 3)).astype("float32")
        (expected,) = session.run(image)

        def keep_running():
            while True:
                session.run(image)
    """
    script = textwrap.dedent(prelude) + textwrap.dedent(body)
    model = classifier(size=64, channels=24)[1]
    subprocess.run([sys.executable, "-c", script], input=model, check=True, timeout=120)


def test_fork_and_exit_in_the_middle_of_runs():
    run_script("""
        threading.Thread(target=keep_running, daemon=True).start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                right = all((session.run(image)[0] == expected).all() for _ in range(5))
                resized = session.run(image[:, :40])[0].shape == (1, 5)
                os._exit(0 if right and resized else 1)
            assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_idle_workers_sleep_and_wake():
    run_script("""
        def running_threads():
            states = [open(path).read() for path in glob.glob("/proc/self/task/*/stat")]
            return sum(state.rpartition(")")[2].split()[0] == "R" for state in states)

        for _ in range(3):
            assert (session.run(image)[0] == expected).all()
            while running_threads() > 1:
                time.sleep(0.01)
    """)
