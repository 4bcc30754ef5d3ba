"""Indices and divisors that are wrong, and shapes and options far beyond those of real models."""

import pytest

import neurun
from neurun.ir import ops
from support.extremes import EXTREMES, convolution, extreme
from support.indices import INDEXING, check_divisors, check_indices
from support.oracle import assert_close

BACKENDS = "opencl,reference"


@pytest.mark.slow
@pytest.mark.parametrize(("looped", "dtype"), [(False, "int64"), (True, "int32")])
@pytest.mark.parametrize("name", INDEXING)
def test_indices(looped, name, dtype):
    check_indices(BACKENDS, looped, name, dtype)


@pytest.mark.slow
@pytest.mark.parametrize("looped", [False, True])
@pytest.mark.parametrize("op", [ops.Div, ops.FloorDiv, ops.FloorMod])
def test_divisors(looped, op):
    check_divisors(BACKENDS, looped, op, "int32")


@pytest.mark.slow
@pytest.mark.parametrize("name", EXTREMES)
def test_it_gives_what_reference_gives(name):
    graph, feed = extreme(EXTREMES[name])
    ours, theirs = (neurun.load(graph, backends=x).run(*feed) for x in (BACKENDS, "reference"))
    assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (convolution((1, 5, 1, 1), (1, 3, 1, 1), dilations=(2**30, 1)), "windows that reach"),
        (EXTREMES["many sizes"], "at most 64 different shapes"),
    ],
)
def test_what_it_leaves_to_others(build, reason):
    with pytest.raises(neurun.UnsupportedError, match=reason):
        neurun.load(extreme(build)[0], backends="opencl")
