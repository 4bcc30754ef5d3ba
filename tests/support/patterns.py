"""Small models whose answers are plain to see, for tests of how a session is called."""

import numpy as np

from support.flow import FlowNetwork

ONES = np.ones(2, np.float32)


def adder(amount=1.0):
    net = FlowNetwork()
    return net.finish(net.plus(net.data(2), float(amount)))


def counter(through=None):
    """Adds its input to a total, which it returns. `through` is a custom op on the way."""
    net = FlowNetwork()
    net.call_once(lambda g: g.assign(g.variable("total"), g.constant([0, 0], "float32")))
    for graph, key in [(net, "add"), (net.subgraph(), "peek")]:
        x, handle = graph.data(2), graph.variable("total")
        total = graph.plus(graph.read(handle, x), x)
        if key == "add":
            if through:
                net.custom(through, [total], [total := net.like(x)])
            net.assign(handle, total)
        graph.returns(total)
        graph.signature({"x": x}, {"total": total}, key)
    return net.finish()


def lookup():
    """Gives ten times an index from 0 to 3."""
    net = FlowNetwork()
    table, index = net.constant([0, 10, 20, 30], "float32"), net.input([1], "int32")
    return net.finish(net.op("GATHER", [table, index], net.result([1]), "GatherOptions"))


def endless():
    """Op 0 doubles the input, and op 1 is a loop that never ends for an input below 1."""
    net = FlowNetwork()
    x = net.input([], "int32")
    double = net.plus(x, x)
    (same,) = net.loop(lambda g, i: g.less(i, 1), lambda g, i: [g.plus(i, 0)], [x])
    return net.finish(same, double)


def alternating(count):
    """So many native regions, with NumPy between them. A positive input gives pi / 4."""
    net = FlowNetwork()
    x = net.data(1)
    for _ in range(count):
        x = net.plus(x, x)
        x = net.op("ATAN2", [x, x], net.like(x))
    return net.finish(x)
