"""Settings, and the placements that follow from them."""

import os

import pytest

import neurun
from neurun.settings import usable_cores
from support.network import Network, classifier
from support.oracle import assert_close, litert

NET, MODEL = classifier()  # Conv2D, DepthwiseConv2D, Conv2D, Add, Mean, FullyConnected, Softmax


def initials(**arguments):
    session, feed = neurun.load(MODEL, **arguments), NET.feed()
    assert_close(session.run(*feed), litert(MODEL, *feed))
    return "".join(placement.backend[0] for placement in session.placements)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "ccccccc"),
        ({"BACKENDS": ""}, "ccccccc"),
        ({"BACKENDS": " reference ; cpu"}, "rrrrrrr"),
        ({"BACKENDS": "cpu,reference"}, "ccccccc"),
        ({"OP_BACKEND_Conv2D": "reference"}, "rcrcccc"),
        ({"OP_BACKEND_FULLY_CONNECTED": "reference"}, "cccccrc"),
        ({"OP_BACKEND_MAP": "1=reference;3 = reference"}, "crcrccc"),
        ({"OP_BACKEND_CONV_2D": "reference", "OP_BACKEND_MAP": "0=cpu"}, "ccrcccc"),
    ],
)
def test_variables_place_ops(variables, expected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"NEURUN_{name}", value)
    assert initials() == expected


def test_arguments_win_over_variables(monkeypatch):
    monkeypatch.setenv("NEURUN_BACKENDS", "nonsense")
    monkeypatch.setenv("NEURUN_NUM_THREADS", "5")
    assert initials(backends=["reference"]) == "rrrrrrr"
    assert neurun.load(MODEL, backends="reference").settings.threads == 5
    assert neurun.load(MODEL, backends="reference", threads=2).settings.threads == 2


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("BACKENDS", "cpu,refrence", "'refrence' is not available; did you mean 'reference'"),
        ("BACKENDS", "auto,cpu", "give 'auto' alone"),
        ("BACKENDS", ",", "backend list"),
        ("OP_BACKEND_Conv2D", "cpuu", "did you mean 'cpu'"),
        ("OP_BACKEND_Conv2", "cpu", "names no op; did you mean 'Conv2D'"),
        ("OP_BACKEND_MAP", "first=cpu", "write it like"),
        ("OP_BACKEND_MAP", "7=cpu", "names op 7; the last op is 6"),
        ("NUM_THREADS", "0", "NEURUN_NUM_THREADS is '0'"),
        ("NUM_THREADS", "many", "whole number"),
        ("EXECUTOR", "lineer", "did you mean 'linear'"),
        ("CPU_TARGET", "avx3", "choose from .*'avx2'"),
    ],
)
def test_bad_settings(name, value, cause, monkeypatch):
    monkeypatch.setenv(f"NEURUN_{name}", value)
    with pytest.raises(neurun.Error, match=cause):
        neurun.load(MODEL)


def test_explain_accounts_for_every_op(monkeypatch):
    net = Network()
    x = net.conv(net.pad(net.data(1, 4, 4, 2), [(0, 0), (1, 1), (1, 1), (0, 0)]), 3)
    x = net.softmax(x)
    model = net.finish(net.op("SIN", [x], net.like(x)))
    monkeypatch.setenv("NEURUN_OP_BACKEND_Softmax", "reference")
    monkeypatch.setenv("NEURUN_CPU_TARGET", "generic")
    assert [" ".join(line.split()) for line in neurun.load(model).explain().splitlines()] == [
        "op name output backend region note",
        "0 Pad - - NOP: merged into op 1",
        "1 Conv2D float32 [1, 6, 6, 3] cpu 0 compiled for generic",
        "2 Softmax float32 [1, 6, 6, 3] reference 1 set by NEURUN_OP_BACKEND_Softmax",
        "3 Sin float32 [1, 6, 6, 3] cpu 2 NumPy",
        "",
        "step backend ops multiply-adds bytes tensor",
        "region 0 cpu 1 100.0%",
        "region 1 reference 1 0.0%",
        "region 2 cpu 1 0.0%",
        "",
        "total regions ops multiply-adds bytes copied device",
        "cpu 2 2 100.0% 0",
        "reference 1 1 0.0% 0",
    ]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_default_threads_respect_the_container(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores
