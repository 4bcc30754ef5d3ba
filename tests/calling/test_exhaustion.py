"""A process that runs out of memory, or of memory mappings."""

import mmap
import os
import pickle
import re
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import neurun
from neurun.interpreter import Interpreter
from support.flow import FlowNetwork
from support.patterns import ONES, adder
from support.processes import in_new_process

SIZE = 1 << 24  # floats, which no heap has room for


@contextmanager
def room_for(nbytes):
    import resource

    used = int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (used + nbytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def large(with_state):
    net = FlowNetwork()
    x = net.data(SIZE)
    if with_state:
        total = net.tensor([SIZE], isVariable=True)
        return net.finish(net.op("ADD", [x, total], total, "AddOptions"))
    return net.finish(net.plus(x, x))


@pytest.mark.parametrize("backends", ["cpu", pytest.param("reference", marks=pytest.mark.slow)])
@in_new_process
def test_every_route_gives_an_error_and_works_again(backends):
    x, wide, swapped = np.ones(SIZE, "f"), np.ones(SIZE), np.ones(SIZE, ">f")
    plain, stateful = (neurun.load(large(y), backends=backends, threads=1) for y in (0, 1))
    io, rebound, packed = stateful.bind([x]), plain.bind([x]), pickle.dumps(plain)
    rebound.inputs[0].set_buffer(swapped)
    padded, longer = bytearray(adder() + bytes(4 * SIZE)), np.ones(SIZE + 1, "f")
    interpreter = Interpreter(model_content=large(False), backends=backends)
    interpreter.allocate_tensors()
    actions = [io.run, rebound.run, stateful.reset, stateful.clone, lambda: neurun.load(padded)]
    actions += [lambda: plain.run(longer), lambda: pickle.loads(packed).run(x)]
    for session in (plain, stateful):
        for method in (session.run, session.run_async, session.profile, session.bind):
            actions += [lambda m=method, y=y: m(y) for y in (x, swapped)]
        actions += [lambda s=session: s.run(wide), lambda s=session: s.run(range(SIZE))]
    with room_for(SIZE):
        for action in actions:
            with pytest.raises(neurun.UnsupportedError, match="more memory"):
                action()
        with pytest.raises(RuntimeError, match="more memory"):
            interpreter.invoke()
    assert (plain.run(x)[0] == 2).all() and (stateful.run(x)[0] == 1).all()


@pytest.mark.slow
@in_new_process
def test_llvm_is_never_left_without_room():
    os.environ["NEURUN_CACHE_DIR"] = os.devnull
    session = neurun.load(adder())
    with room_for(1 << 20), pytest.raises(neurun.UnsupportedError, match="more memory"):
        session.run(np.ones(3, "f"))
    if int(Path("/proc/sys/vm/max_map_count").read_text()) < 100_000:
        taken = []
        with suppress(OSError):
            while True:
                taken.append(mmap.mmap(-1, 1))
        del taken[-4:]
        with pytest.raises(neurun.UnsupportedError, match=r"vm\.max_map_count"):
            session.run(np.ones(3, "f"))
        assert session.run(ONES)[0][0] == 2
        taken.clear()
    assert session.run(np.ones(3, "f"))[0].tolist() == [2, 2, 2]
