import numpy as np

import neurun
from neurun.ir import GraphBuilder, ops


def test_it_fills_from_an_index_at_any_shape():
    graph = GraphBuilder()
    filled = graph.apply(ops.Custom.with_options("FillFrom", idx=2, val=9.0), graph.input([4]))
    session = neurun.load(graph.finish(graph.apply(ops.Add(), filled, 1.0)), backends="example")
    assert session.run([1, 2, 3, 4])[0].tolist() == [2, 3, 10, 10]
    assert session.run(np.zeros(3))[0].tolist() == [1, 1, 10]
