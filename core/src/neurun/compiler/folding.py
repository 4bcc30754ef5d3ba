"""Computes what needs no input data."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurun.compiler.subgraphs import within
from neurun.errors import InputError, ModelError, located
from neurun.ir import ABSENT, Graph, Node, Op, Operand, ops


def fold_constants(graph: Graph) -> Graph:
    """Computes what holds for all input shapes, so that they all share the results."""
    new: dict[Operand, Operand] = {}
    nodes = []
    for old in graph.nodes:
        node = within(old.renamed(new), fold_constants)
        with located(node):
            values = folded(node.with_derived_shapes()) if _is_constant(node) else None
        if values is not None:
            new.update(zip(node.outputs, values, strict=True))
            node = computed(node)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), outputs=tuple(new.get(x, x) for x in graph.outputs))


def folded(node: Node) -> list[Operand] | None:
    """The outputs as constants, if they can be. The node's shapes have been derived."""
    if not (_is_constant(node) or isinstance(node.op, ops.ShapeQuery)):
        return None
    if not node.op.can_evaluate(node):
        return None
    inputs: list[Any] = [None if x is ABSENT else x.value for x in node.inputs]
    try:
        with np.errstate(all="ignore"):
            results = node.op.evaluate(node, *inputs)
    except InputError as error:  # the values are the model's own
        raise ModelError(str(error)) from None
    arrays = results if isinstance(results, tuple) else [results]
    # In C order, as backends expect of every tensor.
    return [
        x.with_value(np.asarray(a, order="C")) for x, a in zip(node.outputs, arrays, strict=True)
    ]


def computed(node: Node) -> Node:
    return ops.NOP.replacing(node, "computed at load")


def _is_constant(node: Node) -> bool:
    is_light = type(node.op).evaluate is not Op.evaluate
    return is_light and all(operand.is_constant for operand in node.inputs)
