"""The recurrent and the wide kernels on every target, against `reference`. Integers are exact."""

import numpy as np
import pytest

import neurun
from neurun_cpu import backend
from neurun_cpu.codegen.targets import TARGETS
from support.oracle import assert_close
from support.recurrent import CELL_ACTIVATIONS, Cell, RecurrentNetwork
from support.seeds import quick_and_slow_seeds, seeds


@pytest.fixture(autouse=True, params=[target.name for target in TARGETS])
def target(request, monkeypatch, default_settings):
    monkeypatch.setenv("NEURUN_CPU_TARGET", request.param)


@pytest.fixture(autouse=True)
def nothing_runs_on_numpy(monkeypatch):
    def has_kernel(node, real=backend.has_kernel):
        assert real(node)
        return True

    monkeypatch.setattr(backend, "has_kernel", has_kernel)


def assert_like_reference(net, *outputs, feeds=None):
    model = net.finish(*outputs)
    ours, reference = (neurun.load(model, backends=x, threads=2) for x in ("cpu", "reference"))
    for feed in feeds or net.feeds(6):
        assert_close(ours.run(*feed), reference.run(*feed))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("seed", quick_and_slow_seeds(1, 3))
def test_lstm(dtype, seed):
    net = RecurrentNetwork(dtype, seed=seed)
    rank, cell = 2 + net.chance(0.7), net.any_cell(norm=False, units=net.size(70))
    options = net.any_clips() | ({"timeMajor": net.chance()} if rank == 3 else {})
    if dtype == "int8":
        options["memory_scale"] = 2.0 ** -net.size(15, 9)
    else:
        options["activation"] = net.rng.choice(CELL_ACTIVATIONS)
    assert_like_reference(net, net.lstm(net.any_data(rank), cell, **options))


def test_stacked_lstms_share_a_batch_among_threads():
    net = RecurrentNetwork("int8")
    first = net.lstm(net.data(9, 12, 33), Cell(50, width=140, peepholes=True))
    assert_like_reference(net, net.lstm(first, Cell(21)))


def test_nan_stays_in_its_row():
    net = RecurrentNetwork()
    output = net.lstm(net.data(2, 3, 5), Cell(7), cellClip=1.0)
    (data,) = net.feed()
    data[0, 1, 2] = np.nan
    assert_like_reference(net, output, feeds=[[data]])


@pytest.mark.parametrize("seed", seeds(3))
def test_svdf(seed):
    net = RecurrentNetwork("int8", seed=seed)
    first = net.svdf(net.any_data(2), activation="NONE")
    assert_like_reference(net, first, net.svdf(first, activation="RELU"))


def test_requantizing_every_value():
    net, outputs = RecurrentNetwork("int8"), []
    for old, new in [
        *[("int16", new) for new in ("int8", "int16", "int32")],
        *[(old, new) for old in ("int8", "uint8") for new in ("int16", "int32")],
    ]:
        x = net.input([2 ** np.iinfo(old).bits], old, 0.01, net.size(100))
        for factor in (1e-3, 1, 3e5):
            scale = 0.01 / factor * net.rng.uniform(0.5, 1)
            outputs.append(net.op("QUANTIZE", [x], net.tensor(x.shape, new, scale, net.size(9))))
    feed = [np.arange(x.shape[0]).astype(x.dtype) for x in net.inputs]
    assert_like_reference(net, *outputs, feeds=[feed])


@pytest.mark.parametrize("length", [1, 2, 37, 4095])
def test_wide_ends_of_a_narrow_model(length):
    net = RecurrentNetwork("int8", seed=length)
    x = net.input([40, length], "int16", net.rng.uniform(1e-5, 3e-4))
    logits = net.op("QUANTIZE", [x], net.tensor(x.shape, "int8", x.scale * 300, 3))
    scores = net.tensor(x.shape, "int16", 2**-16, -(2**15))
    net.op("SOFTMAX", [logits], scores, "SoftmaxOptions", beta=net.rng.uniform(0.5, 2))
    output = net.op("QUANTIZE", [scores], net.tensor(x.shape, "int32", 2**-20))
    assert_like_reference(net, output, feeds=[net.feed(), [np.zeros(x.shape, np.int16)]])
