"""Devices, memory, custom ops, and models that share the work with `cpu`."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

import neurun
from neurun.ir import GraphBuilder, ops
from neurun.plugin import Kernel
from neurun_opencl.codegen.tuning import Limits, choose_tuning
from neurun_opencl.driver import devices
from support.cases import random_graph
from support.network import DTYPES, Network, classifier
from support.oracle import assert_close, litert
from support.seeds import seeds


def backends_of(session):
    return [p.backend for p in session.placements if p.backend]


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_whole_model_at_two_shapes_from_many_threads(dtype):
    net, model = classifier(dtype)
    session = pickle.loads(pickle.dumps(neurun.load(model, backends="opencl")))
    images = [net.feed()[0] for _ in range(8)]
    images += [np.concatenate(images[i : i + 2]) for i in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for image, outputs in zip(images, pool.map(session.run, images), strict=True):
            assert_close(outputs, litert(model, image), steps=1)


@pytest.mark.parametrize("seed", seeds(2))
def test_any_mix_with_cpu(seed, monkeypatch):
    net = Network(seed=seed)
    model, feed = net.finish(*random_graph(net)), net.feed()
    chosen = [i for i in range(len(net.graph.operators)) if i % 3 == seed % 3]
    monkeypatch.setenv("NEURUN_OP_BACKEND_MAP", ";".join(f"{i}=cpu" for i in chosen))
    for executor in ("linear", "parallel"):
        monkeypatch.setenv("NEURUN_EXECUTOR", executor)
        session = neurun.load(model, backends="opencl")
        assert set(backends_of(session)) == {"cpu", "opencl"}
        assert_close(session.run(*feed), litert(model, *feed))


def test_a_run_waits_once(monkeypatch):
    net = Network()
    a, b = net.data(4), net.data(4)
    session = neurun.load(
        net.finish(net.arithmetic("ADD", a, b), net.arithmetic("MUL", a, b)), backends="opencl"
    )
    waits, finish = [], cl.CommandQueue.finish
    monkeypatch.setattr(cl.CommandQueue, "finish", lambda queue: waits.append(finish(queue)))
    assert [x.tolist() for x in session.run([1] * 4, [2] * 4)] == [[3] * 4, [2] * 4]
    assert len(waits) == 1


def test_an_index_out_of_range_and_then_a_good_one():
    graph = GraphBuilder()
    picked = graph.apply(ops.Gather(), np.float32([5, 6, 7]), graph.input([2], "int64"))
    session = neurun.load(graph.finish(picked), backends="opencl")
    for wrong in (3, -1, 2**32):
        with pytest.raises(neurun.InputError, match=r"op 0 \(Gather\).*outside the sizes \[3\]"):
            session.run([0, wrong])
    assert session.run([2, 0])[0].tolist() == [7, 5]


def filled(**options):
    graph = GraphBuilder()
    doubled = graph.apply(ops.Mul(), graph.input([2, 3]), 2.0)
    return graph.finish(
        graph.apply(ops.Neg(), graph.apply(ops.Custom.with_options("FillFrom", **options), doubled))
    )


def test_a_custom_op_in_opencl_c():
    for backends, expected in [("opencl", ["opencl"] * 3), ("cpu", ["cpu", "custom", "cpu"])]:
        session = neurun.load(filled(idx=4, val=-1.5), backends=backends)
        assert backends_of(session) == expected
        assert session.run(np.ones((2, 3)))[0].tolist() == [[-2, -2, -2], [-2, 1.5, 1.5]]


def test_text_from_a_model_never_reaches_the_source():
    session = neurun.load(filled(idx=4, val="7"), backends="opencl")
    assert backends_of(session) == ["opencl", "custom", "opencl"]
    assert "needs the option 'val' as a number" in session.explain()


@pytest.mark.parametrize("tiling", ["cpu", "gpu"])
def test_a_body_sees_the_files_types_and_may_return(tiling, monkeypatch):
    monkeypatch.setenv("NEURUN_OPENCL_TILING", tiling)
    net = Network("int8")
    x = net.pool("MAX_POOL_2D", net.data(1, 4, 4, 2))
    y = net.pool("MAX_POOL_2D", net.custom("Odd", [x], net.like(x)), (1, 1))
    model, feed = net.finish(y), net.feed()
    kernel = Kernel(lambda x: x | 1, opencl="out0[i] = in0[i]; if (in0[i] & 1) return; out0[i]++;")
    ours, theirs = (
        neurun.load(model, backends=x, kernels={"Odd": kernel}) for x in ("opencl", "reference")
    )
    assert "custom" not in backends_of(ours)
    assert_close(ours.run(*feed), theirs.run(*feed))


def test_a_body_that_does_not_build():
    kernels = {"FillFrom": Kernel(np.copy, shapes=lambda x: x, opencl="out0[i] = nonsense;")}
    with pytest.raises(neurun.BackendError, match=r"(?s)backend 'opencl'.*nonsense"):
        neurun.load(filled(), backends="opencl", kernels=kernels)


def test_choosing_a_device(monkeypatch):
    _, model = classifier()
    name = devices.choose_device().name
    assert devices.choose_device(name.upper()[2:12]).name == name
    assert devices.choose_device("0").name
    for wrong in ("99", "no such card"):
        monkeypatch.setenv("NEURUN_OPENCL_DEVICE", wrong)
        with pytest.raises(neurun.SettingError, match=f"is '{wrong}', and the devices are 0: "):
            neurun.load(model, backends="opencl")


class FakeDevice:
    def __init__(self, name, type, unified):
        self.name, self.type, self.host_unified_memory, self.platform = name, type, unified, self


def test_the_first_gpu_that_works_comes_before_a_processor(monkeypatch):
    cpu, gpu, tried = cl.device_type.CPU, cl.device_type.GPU, []
    found = [FakeDevice("cpu", cpu, 1), FakeDevice("built-in", gpu, 1), FakeDevice("card", gpu, 0)]

    def opened(device):
        tried.append(device.name)
        if device.name == "card":
            raise ArithmeticError("wrong")
        return device

    monkeypatch.setattr(devices, "_installed", lambda: found)
    monkeypatch.setattr(devices, "_opened", opened)
    assert (devices.choose_device().name, tried) == ("built-in", ["card", "built-in"])


@pytest.mark.parametrize(
    ("limits", "group"),
    [
        ((1024, 49152), 256),
        ((192, 32768), 128),
        ((256, 8192), 64),
        ((32, 32768), 1),
        ((256, 1024), 1),
    ],
)
def test_groups_stay_within_a_devices_limits(limits, group):
    assert choose_tuning(Limits(False, 8, 1, *limits)).group == group


def test_too_little_memory(monkeypatch):
    net, model = classifier()
    device = devices.choose_device()
    monkeypatch.setattr(device, "largest_arena", 100)  # each tensor gets its own buffer
    feed = net.feed()
    assert_close(neurun.load(model, backends="opencl").run(*feed), litert(model, *feed))
    monkeypatch.setattr(device, "largest_buffer", 2000)
    with pytest.raises(
        neurun.BackendError, match=r"needs 4608 bytes.*allows 2000.*another backend"
    ):
        neurun.load(model, backends="opencl")


def in_a_new_process(script, **variables):
    start = "import os, sys, neurun, numpy\n"
    start += "model, x = sys.stdin.buffer.read(), numpy.ones((1, 12, 12, 3))\n"
    command, environment = [sys.executable, "-c", start + script], {**os.environ, **variables}
    done = subprocess.run(
        command, input=classifier()[1], env=environment, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


TRYING = """
def attempt(action):
    try:
        action()
    except neurun.BackendError as error:
        print(error, flush=True)
"""


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("OCL_ICD_VENDORS", "OpenCL has no device"),
        ("PYOPENCL_BUILD_OPTIONS", "no OpenCL device can build"),
    ],
)
def test_a_broken_driver_says_what_to_install_and_spares_cpu(variable, cause, tmp_path):
    script = "neurun.load(model).run(x); assert 'pyopencl' not in sys.modules\n"
    script += "attempt(lambda: neurun.load(model, backends='opencl,cpu'))\n"
    script += "neurun.load(model, backends='auto').run(x)"
    value = str(tmp_path) if variable == "OCL_ICD_VENDORS" else "-Dprobe=nonsense+"
    message = in_a_new_process(TRYING + script, **{variable: value})
    assert cause in message and "pocl-opencl-icd" in message


def test_use_after_fork():
    script = """
session = neurun.load(model, backends="opencl")
session.run(x)
if (pid := os.fork()) == 0:
    attempt(lambda: session.run(x))
    attempt(lambda: session.run(x.repeat(2, 0)))
    attempt(lambda: neurun.load(model, backends="opencl"))
    neurun.load(model).run(x)
    sys.exit()
assert os.waitpid(pid, 0)[1] == 0
session.run(x)
"""
    assert in_a_new_process(TRYING + script).count("'spawn'") == 3
