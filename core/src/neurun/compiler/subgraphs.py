"""Takes a pass into the graphs that ops hold."""

from collections.abc import Callable
from dataclasses import replace

from neurun.errors import located
from neurun.ir import Graph, Node, ops


def within(node: Node, transform: Callable[[Graph], Graph]) -> Node:
    """The node, with `transform` applied to any graphs that it runs."""
    if isinstance(node.op, ops.CallOnce):
        with located(node):
            return replace(node, op=ops.CallOnce(transform(node.op.init)))
    if not isinstance(node.op, ops.ControlFlow):
        return node
    graphs = []
    for name, graph in node.op.subgraphs.items():
        with located(f"{node}, in its {name} graph"):
            graphs.append(transform(graph))
    return replace(node, op=node.op.with_subgraphs(graphs))
