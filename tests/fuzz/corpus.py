"""The sound models that the fuzzers start from."""

from collections import defaultdict
from contextlib import suppress

import neurun
from support.cases import CASES, random_graph
from support.flow import FlowNetwork
from support.network import DTYPES, Network


def seed_models(folder=None):
    """Those that `harvest` left in the folder, or else a few that are quick to build."""
    if folder:
        return [path.read_bytes() for path in sorted(folder.iterdir())]
    models = [_loop_with_state()]
    for seed, case in enumerate(CASES.values()):
        for dtype in DTYPES:
            net = Network(dtype, seed)
            models.append(net.finish(case(net)))
    for seed, dtype in enumerate(DTYPES):
        net = Network(dtype, seed)
        models.append(net.finish(*random_graph(net, layers=3)))
    return models


def by_op(models):
    """So that a rare op is drawn as often as a common one."""
    groups = defaultdict(list)
    for model in models:
        with suppress(neurun.Error):
            for name in {node.op.name for node in neurun.read_model(model).main.nodes}:
                groups[name].append(model)
    return dict(sorted(groups.items()))


def _loop_with_state():
    net = FlowNetwork()
    x, handle = net.data(2, 3), net.variable("total")
    net.call_once(lambda graph: graph.assign(graph.variable("total"), graph.fixed(2, 3)))
    count, y = net.loop(
        lambda graph, i, _: graph.less(i, 3),
        lambda graph, i, v: [graph.plus(i, 1), graph.plus(v, v)],
        [net.integer(0), net.plus(x, net.read(handle, x))],
    )
    branches = [lambda graph, v: [graph.plus(v, 1.0)], lambda _, v: [v]]
    (z,) = net.branch(net.less(count, 2), *branches, [y])
    net.assign(handle, z)
    net.signature({"x": x}, {"z": z})
    return net.finish(z)
