"""Compiled loops, where memory that looks free is still needed."""

import numpy as np

import neurun
from support.flow import FlowNetwork
from support.oracle import assert_close


def run_compiled(net, *outputs, feed):
    session = neurun.load(net.finish(*outputs))
    assert all(x.method.startswith("compiled") for x in session.placements)
    return session.run(*feed)


def test_what_a_loop_only_reads_lasts_through_every_turn():
    def body(g, i, y, fixed):
        y = g.plus(y, fixed)
        for _ in range(4):  # each takes a new block, after the last read of `fixed`
            y = g.op("SOFTMAX", [y], g.like(y), "SoftmaxOptions", beta=1.0)
        return [g.plus(i, 1), y, fixed]

    net = FlowNetwork()
    x = net.data(64)
    _, result, _ = net.loop(
        lambda g, i, *_: g.less(i, 3), body, [net.integer(0), x, net.plus(x, x)]
    )
    feed = net.feed()
    expected = feed[0]
    for _ in range(3):
        expected = expected + 2 * feed[0]
        for _ in range(4):
            expected = np.exp(expected) / np.exp(expected).sum()
    assert_close(run_compiled(net, result, feed=feed), [expected])


def test_a_value_that_is_read_after_its_update_is_not_updated_in_place():
    def body(g, i, items, total):
        start = g.op("RESHAPE", [i, g.integer([1])], g.tensor([1], "int32"))
        new = g.op("DYNAMIC_UPDATE_SLICE", [items, g.constant([9], "f"), start], g.like(items))
        return [g.plus(i, 1), new, g.plus(total, items)]

    net = FlowNetwork()
    _, *results = net.loop(
        lambda g, i, *_: g.less(i, 2), body, [net.integer(0), net.data(3), net.data(3)]
    )
    items, total = run_compiled(net, *results, feed=[[1, 2, 3], [0, 0, 0]])
    assert (items.tolist(), total.tolist()) == ([9, 9, 3], [10, 4, 6])
