"""For tests that may crash, hang, fork or exit."""

import functools
import gc
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import neurun

PATIENCE = 40  # seconds after which a test has hung
SLOW_OPENCL = pytest.param("opencl", marks=pytest.mark.slow)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, forks or sets limits")


def in_new_process(test):
    """The test's process must end well, and print nothing. Its arguments must be literals."""

    @functools.wraps(test)
    def launch(**arguments):
        script = f"""if True:
            import faulthandler, runpy, sys
            sys.path.insert(0, {str(Path(__file__).parents[1])!r})
            faulthandler.enable()
            module = runpy.run_path({test.__code__.co_filename!r})
            module[{test.__name__!r}].__wrapped__(**{arguments!r})
        """
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
        done = subprocess.run(command, capture_output=True, text=True, timeout=3 * PATIENCE)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr

    return linux_only(launch)


def in_child(check, patience=PATIENCE):
    """Forks."""
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(patience)
        try:
            check()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def keep_doing(action):
    """In a thread that is still at it when the process ends."""
    began = threading.Event()

    def repeat():
        while True:
            action()
            began.set()

    threading.Thread(target=repeat, daemon=True).start()
    assert began.wait(PATIENCE)


def after(seconds, handler, repeat=False):
    """Has a signal call `handler()`."""
    signal.signal(signal.SIGALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds * repeat)


def ctrl_c():
    raise KeyboardInterrupt


def usage():
    gc.collect()
    sys._clear_type_cache()  # which keeps up to 4,096 names
    maps = Path("/proc/self/maps").read_text().splitlines()
    return {
        "objects": len(gc.get_objects()),
        "blocks": sys.getallocatedblocks(),
        "threads": len(list(Path("/proc/self/task").iterdir())),
        "descriptors": len(list(Path("/proc/self/fd").iterdir())),
        "mappings": len(maps),
        "code bytes": code_bytes(),
    }


def code_bytes():
    """Of executable memory that no file backs."""
    rows = map(str.split, Path("/proc/self/maps").read_text().splitlines())
    spans = (row[0].split("-") for row in rows if len(row) == 5 and "x" in row[1])
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def require(backends):
    """Skips the test if it needs OpenCL, and there is none."""
    if "opencl" in backends and (problem := _opencl_problem()):
        (pytest.fail if os.environ.get("NEURUN_TEST_OPENCL") else pytest.skip)(problem)


@functools.cache
def _opencl_problem():
    problems = {status.name: status.problem for status in neurun.installed_backends()}
    return problems.get("opencl", "neurun-opencl is not installed")
