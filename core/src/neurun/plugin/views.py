"""Slices, transposes, splits, tiles and the like, each as offsets and strides into its input."""

from dataclasses import dataclass, replace

import numpy as np

from neurun.ir import Graph, Node, Op, Shape, ops


@dataclass(frozen=True)
class Strided(Op):
    """The output is these elements of the C-ordered input, in C order."""

    offset: int
    shape: Shape
    strides: Shape

    def output_shapes(self, node: Node) -> list[Shape]:
        return [node.output.shape]


def with_strided_ops(region: Graph) -> Graph:
    """After this, each node has one output. A reshaping stays, as it can be done in place."""
    nodes: list[Node] = []
    for node in region.nodes:
        if isinstance(node.op, ops.View) and not isinstance(node.op, ops.Reshaping):
            nodes += _strided(node, node.op)
        else:
            nodes.append(node)
    return replace(region, nodes=tuple(nodes))


def _strided(node: Node, op: ops.View) -> list[Node]:
    data = np.empty(node.data.shape, np.uint8)  # never touched, so it costs no memory
    steps = [
        Strided(view.ctypes.data - data.ctypes.data, view.shape, view.strides)
        for view in op.views(node, data)
    ]
    return [
        Node(s, (node.data,), (x,), node.index, node.part_of or op.name)
        for s, x in zip(steps, node.outputs, strict=True)
    ]
