"""Finds where a converter spelled `list[i] = item` as two slices and a concatenation.

That is how a Keras recurrent layer collects its outputs in a loop. The slices' shapes depend on
`i`, so each turn of the loop would need a plan of its own.
"""

from dataclasses import replace

import numpy as np

from neurun.compiler.subgraphs import within
from neurun.errors import ModelError
from neurun.ir import Activation, Graph, GraphBuilder, Node, Op, Operand, Shape, ops


class SetItem(Op):
    """Inputs are (list, item with a first axis of 1, index)."""

    required_inputs = 3

    def output_shapes(self, node: Node) -> list[Shape]:
        return [node.data.shape]

    def expand(self, node: Node) -> Graph:
        rows, item, index = node.inputs
        if not rows.shape or item.shape != (1, *rows.shape[1:]) or index.info.size != 1:
            raise ModelError(f"tensor {item} is no item of {rows}")
        starts = np.zeros((rows.shape[0], len(rows.shape)), np.int32)
        starts[:, 0] = np.arange(len(starts))
        graph = GraphBuilder(node.inputs)
        # The gather refuses an index out of range, which the update would clamp.
        start = graph.apply(ops.Reshape(), graph.apply(ops.Gather(), starts, index), [-1])
        update = item if len(starts) else rows  # a loop over nothing must still compile
        return graph.finish(graph.apply(ops.DynamicUpdateSlice(), rows, update, start))


def set_items(graph: Graph) -> Graph:
    writers = {operand: node for node in graph.nodes for operand in node.outputs}

    def made_by(operand: Operand, op: type[Op]) -> tuple[Operand, ...]:
        node = writers.get(operand)
        is_plain = node and getattr(node.op, "activation", Activation.NONE) is Activation.NONE
        return node.inputs if node and is_plain and isinstance(node.op, op) else ()

    def leading(vector: Operand, rest: int) -> Operand | None:
        """The `x` of [x, rest, rest, ...]."""
        first, *others = made_by(vector, ops.Concat) or [vector]
        if not all(_is_all(x, rest) for x in others):
            return None
        return next(iter(made_by(first, ops.Reshaping)), None)

    def is_one_row(item: Operand) -> bool:
        if expanded := made_by(item, ops.ExpandDims):
            return _is_all(expanded[1], 0)
        shapes = made_by(item, ops.Reshape)[1:]
        return any(x.is_constant and x.constant.ravel()[:1].tolist() == [1] for x in shapes)

    def rewritten(node: Node) -> Node:
        if node.op != ops.Concat(axis=0) or len(node.inputs) != 3:
            return within(node, set_items)
        before, after = (made_by(operand, ops.Slice) for operand in node.inputs[::2])
        item = node.inputs[1]
        if not (before and after and before[0] is after[0] and is_one_row(item)):
            return node
        index, following = leading(before[2], rest=-1), leading(after[1], rest=0)
        terms = made_by(following, ops.Add) if following else ()
        matches = (
            any(x is index and _is_all(y, 1) for x, y in zip(terms, terms[::-1], strict=True))
            and all(map(_is_all, (before[1], after[2]), (0, -1)))
            and all(x.is_coded_like(node.output) for x in (before[0], *node.inputs))
        )
        if not (index and matches):
            return node
        return replace(node, op=SetItem(), inputs=(before[0], item, index))

    return replace(graph, nodes=tuple(map(rewritten, graph.nodes)))


def _is_all(operand: Operand, value: int) -> bool:
    return operand.is_constant and bool((operand.constant == value).all())
