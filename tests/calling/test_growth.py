"""Nothing piles up, and code goes with its session."""

import gc
import itertools
import os
from contextlib import suppress

import numpy as np
import pytest

import neurun
from neurun.interpreter import Interpreter
from neurun_cpu.native import loaded
from support.network import classifier
from support.patterns import ONES, adder, alternating, counter, lookup
from support.processes import SLOW_OPENCL, code_bytes, in_new_process, linux_only, usage

pytestmark = linux_only


def assert_steady(action, count, warm_up=20):
    """A leak of one object, block or mapping for every other call would fail."""
    for _ in range(warm_up):
        action()
    before = usage()
    for _ in range(count):
        action()
    growth = {key: value - before[key] for key, value in usage().items()}
    assert growth.pop("descriptors") <= 0 and growth.pop("threads") <= 1  # which is just ending
    assert growth.pop("code bytes") < count * 2048 and max(growth.values()) < count / 2, growth


@pytest.mark.parametrize("backends", ["cpu", SLOW_OPENCL])
@in_new_process
def test_runs(backends):
    add, count, look = (neurun.load(x(), backends=backends) for x in (adder, counter, lookup))
    io, interpreter = add.bind([ONES]), Interpreter(model_content=adder(), backends=backends)
    interpreter.allocate_tensors()

    def run_every_way():
        add.run(ONES), add.run([1, 2]), count.run(ONES), count.run_async(ONES).result()
        io.inputs[0].set_buffer(ONES.copy())
        io.run(), interpreter.set_tensor(0, ONES), interpreter.invoke(), count.clone()
        with suppress(neurun.InputError):
            look.run(np.int32([4]))

    assert_steady(run_every_way, 400)


@pytest.mark.slow
@in_new_process
def test_loads_and_shapes():
    session, sizes = neurun.load(model := adder()), itertools.count(1)
    assert_steady(lambda: session.bind([np.ones(next(sizes), "f")]).run(), 300, warm_up=100)
    assert_steady(lambda: neurun.load(model).run(ONES), 300, warm_up=100)
    os.environ["NEURUN_CACHE_DIR"] = os.devnull
    assert_steady(lambda: neurun.load(model).run(ONES), 300, warm_up=100)


def test_code_goes_with_its_session_and_needs_no_collector():
    model = classifier(size=11, channels=7)[1]
    neurun.load(adder())
    gc.collect()
    before = code_bytes()
    gc.disable()
    try:
        for _ in ("compiled", "from the cache"):
            session = neurun.load(model)
            outputs = session.run(image := np.ones((1, 11, 11, 3), "f"))
            session.bind([image]).run()
            assert code_bytes() > before
            del session
            assert code_bytes() == before and outputs[0].sum() == pytest.approx(1)
    finally:
        gc.enable()


def test_regions_with_the_same_code_share_it():
    first = neurun.load(alternating(3))
    before = code_bytes()
    session = neurun.load(alternating(60))
    assert code_bytes() <= before
    assert sum("compiled" in x for x in session.explain().splitlines()) == 60
    assert session.run([1])[0] == first.run([1])[0] == pytest.approx(np.pi / 4)


def test_too_much_code_is_refused_until_some_is_dropped(monkeypatch):
    gc.collect()
    monkeypatch.setattr(loaded, "MAX_LOADED", len(loaded._loaded) + 3)
    cycle = [neurun.load(adder())]
    cycle.append(cycle)
    with pytest.raises(neurun.UnsupportedError, match=r"limit of \d+ different compiled regions"):
        for size in range(101, 105):
            cycle[0].run(np.ones(size, "f"))
    del cycle
    assert (neurun.load(adder()).run(np.ones(105, "f"))[0] == 2).all()
