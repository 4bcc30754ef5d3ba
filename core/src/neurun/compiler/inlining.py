"""Moves nodes and constants across the border of a graph."""

from collections.abc import Mapping
from dataclasses import replace

from neurun.errors import ModelError
from neurun.ir import Graph, Node, Operand, ops


def inlined(graph: Graph, node: Node) -> list[Node]:
    """Copies of the graph's nodes, which read the node's inputs and write its outputs."""
    if (len(graph.inputs), len(graph.outputs)) != (len(node.inputs), len(node.outputs)):
        raise ModelError("it expands into a graph with other numbers of inputs and outputs")
    new: dict[Operand, Operand] = {}
    nodes = []

    def add(inner: Node) -> None:
        outputs = tuple(Operand(operand.info) for operand in inner.outputs)
        nodes.append(
            Node(inner.op, inner.inputs, outputs, node.index, node.part_of or node.op.name)
        )
        new.update(zip(inner.outputs, outputs, strict=True))

    for inner_input, operand in zip(graph.inputs, node.inputs, strict=True):
        if inner_input is not operand:
            add(Node(ops.Identity(), (operand,), (inner_input,), node.index))
    for inner in graph.nodes:
        add(inner.renamed(new))
    for result, operand in zip(graph.outputs, node.outputs, strict=True):
        nodes.append(Node(ops.Identity(), (new.get(result, result),), (operand,), node.index))
    return nodes


def bound(graph: Graph, arguments: Mapping[int, Operand]) -> Graph:
    """Has the nodes read constant arguments directly, so that they can be packed and folded."""
    constants = {
        graph.inputs[i]: operand
        for i, operand in arguments.items()
        if operand.is_constant and operand.is_coded_like(graph.inputs[i])
    }
    return replace(graph, nodes=tuple(node.renamed(constants) for node in graph.nodes))
