"""Runs small cases once each. `test_oclgrind.py` starts it under that simulator."""

import sys

import numpy as np

import neurun
from neurun.ir import GraphBuilder, ops
from neurun.plugin import Kernel
from neurun.testing import cases
from neurun_opencl.driver.devices import choose_device
from support.network import DTYPES, Network
from support.oracle import assert_close

MOST_WORK = 60_000


def check(model, feed):
    session = neurun.load(model, backends="opencl,reference")
    on_device = [p for p in session.placements if p.backend == "opencl"]
    if not on_device:
        return False
    expected = neurun.load(model, backends="reference").run(*feed)
    print(session.explain().splitlines()[1], file=sys.stderr)  # for a failure to show
    assert_close(session.run(*feed), expected, steps=1)
    return True


def small_cases(op):
    seen = set()
    for case in cases(op, effort=0.5):
        node = case.graph.nodes[-1]
        size = sum(x.info.size for x in (*node.inputs, *node.outputs))
        kind = node.type if node.type in ("float32", "hybrid") else node.type[0]
        few_more = sum(name == kind for name, _ in seen) < (3 if kind == "float32" else 1)
        is_small = 12 * size + node.op.multiply_adds(node) < MOST_WORK
        if few_more and is_small and check(case.graph, case.feeds):
            seen.add((kind, case.id))
    assert seen, op


def each_op(*names):
    for name in names:
        small_cases(name)


def several_groups():
    """Each way to tile a product, and teams of every size, with ragged edges all round."""
    for dtype in DTYPES[:2]:
        for build in [
            lambda net: net.conv(net.data(2, 9, 8, 3), 70, (3, 2), strides=(1, 2)),
            lambda net: net.conv(net.data(1, 13, 11, 2), 3, dilations=(2, 1)),
            lambda net: net.conv(net.data(1, 12, 11, 6), 18, (1, 1), groups=2),
            lambda net: net.conv(net.data(1, 2, 3, 21), 37),
            lambda net: net.dense(net.data(1, 1100), 9),
            lambda net: net.depthwise(net.data(1, 9, 11, 22)),
            lambda net: net.softmax(net.data(3, 1031)),
            lambda net: net.softmax(net.data(70, 36)),
            lambda net: net.mean(net.data(2, 13, 11, 39), [1, 2]),
        ]:
            net = Network(dtype)
            assert check(net.finish(build(net)), net.feed())


def planted(body):
    graph = GraphBuilder()
    x = graph.input([64])
    model = graph.finish(graph.apply(ops.Custom("Bad"), x), graph.apply(ops.Neg(), x))
    kernels = {"Bad": Kernel(np.copy, shapes=lambda x: x, opencl=body)}
    neurun.load(model, backends="opencl", kernels=kernels).run(np.arange(64.0))


if __name__ == "__main__":
    device = choose_device("oclgrind")
    device.largest_arena = 0  # a buffer for each tensor, so that no overrun lands in a neighbour
    kind, *arguments = sys.argv[1:]
    {"ops": each_op, "groups": several_groups, "planted": planted}[kind](*arguments)
