"""The expansion runs as built-in ops."""  # tutorial only

import numpy as np

import neurun
from neurun.ir import GraphBuilder, ops


def test_it_is_compiled():
    graph = GraphBuilder()
    y = graph.apply(ops.Custom.with_options("Swish", beta=2.0), graph.input([5]))
    session, x = neurun.load(graph.finish(y), backends="cpu"), np.linspace(-2, 2, 5)
    np.testing.assert_allclose(session.run(x)[0], x / (1 + np.exp(-2 * x)), rtol=1e-6)
    assert [p.op for p in session.placements if p.backend == "cpu"] == ["Mul", "Logistic", "Mul"]
