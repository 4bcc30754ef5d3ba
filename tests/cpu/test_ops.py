"""Each op alone, in random shapes and options, against LiteRT's reference kernels."""

import pytest

import neurun
from neurun_cpu.codegen.targets import TARGETS
from support.cases import CASES
from support.network import DTYPES, Network
from support.oracle import assert_close, litert
from support.seeds import quick_and_slow_seeds, seeds

pytestmark = [pytest.mark.parametrize("dtype", DTYPES), pytest.mark.parametrize("op", CASES)]


def case(op, dtype, seed):
    net = Network(dtype, seed=[seed, DTYPES.index(dtype)])
    return net.finish(CASES[op](net)), net.feed()


@pytest.mark.parametrize("seed", quick_and_slow_seeds(3, 7))
def test_reference_is_exact_and_cpu_is_within_a_step(op, dtype, seed):
    model, feed = case(op, dtype, seed)
    expected = litert(model, *feed)
    assert_close(neurun.load(model, backends="reference").run(*feed), expected)
    assert_close(neurun.load(model, backends="cpu", threads=3).run(*feed), expected, steps=1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(1))
def test_every_target_gives_the_same_integers(op, dtype, seed, monkeypatch):
    model, feed = case(op, dtype, 1000 + seed)
    expected = neurun.load(model, threads=1).run(*feed)
    assert_close(expected, litert(model, *feed), steps=1)
    for target in TARGETS:
        monkeypatch.setenv("NEURUN_CPU_TARGET", target.name)
        assert_close(neurun.load(model, threads=2).run(*feed), expected)
