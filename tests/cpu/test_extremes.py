"""Valid shapes and options far beyond those of real models."""

import numpy as np
import pytest

import neurun
from neurun.ir import ops
from support.extremes import EXTREMES, extreme
from support.guards import guarded
from support.oracle import assert_close

LEFT_TO_NUMPY = {"many parts", "many sizes", "many terms", "many pieces", "many groups", "window"}


@pytest.mark.parametrize("name", EXTREMES)
def test_it_gives_what_reference_gives(name):
    graph, feed = extreme(EXTREMES[name])
    session = neurun.load(graph)
    assert {p.method == "NumPy" for p in session.placements} == {name in LEFT_TO_NUMPY}
    expected = neurun.load(graph, backends="reference").run(*feed)
    assert_close(session.run(*map(guarded, feed)), expected)


def test_thousands_of_inputs_and_outputs():
    def build(graph):
        return [graph.apply(ops.Neg(), graph.input([3])) for _ in range(1500)]

    graph, feed = extreme(build)
    np.testing.assert_array_equal(neurun.load(graph).run(*feed), np.negative(feed))
