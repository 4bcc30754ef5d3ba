"""Random graphs of all types, with loops and branches, on the device and shared with the host."""

import pytest

import neurun
from support.agreement import check_mixed, check_tangle
from support.seeds import quick_and_slow_seeds


@pytest.mark.parametrize("seed", quick_and_slow_seeds(0, 4))
def test_both_tilings(seed, monkeypatch):
    monkeypatch.setenv("NEURUN_OPENCL_TILING", ["cpu", "gpu"][seed % 2])
    check_tangle(
        seed, monkeypatch, lambda model, _: neurun.load(model, backends="opencl,reference")
    )


@pytest.mark.parametrize("seed", quick_and_slow_seeds(0, 4))
def test_any_mix_with_the_host(seed, monkeypatch):
    check_mixed(seed, monkeypatch, "opencl,reference", ["cpu", "cpu", "reference"])
