"""Computes what needs no input data."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from neurun.compiler.subgraphs import within
from neurun.errors import InputError, ModelError, located
from neurun.ir import ABSENT, Graph, Node, Op, Operand, ops
from neurun.limits import FREE_BYTES

_GROWTH = 16  # 8 bits to float32, and then a few rearrangements
_SHAPE_BYTES = 256  # always folded, as shapes may depend on them


class Room:
    """For computed constants. What does not fit is left for each run to compute."""

    def __init__(self) -> None:
        self._left = FREE_BYTES
        self._known: set[Operand] = set()
        self.widened: dict[object, list[Operand]] = {}  # weights that signatures may share

    def takes(self, node: Node) -> bool:
        """The model's own constants earn room, so that all its weights can be converted."""
        earned = {x for x in node.inputs if x.is_constant} - self._known
        self._known |= earned
        self._left += _GROWTH * sum(x.info.nbytes for x in earned)
        needed = sum(x.info.nbytes for x in node.outputs)
        if needed > max(self._left, _SHAPE_BYTES):
            return False
        self._left -= needed
        return True

    def add(self, constants: list[Operand]) -> list[Operand]:
        self._known.update(constants)
        return constants


def fold_constants(graph: Graph, room: Room) -> Graph:
    """Computes what holds for all input shapes, so that they all share the results."""
    new: dict[Operand, Operand] = {}
    nodes = []
    for old in graph.nodes:
        node = within(old.renamed(new), partial(fold_constants, room=room))
        with located(node):
            values = folded(node.with_derived_shapes(), room) if _is_constant(node) else None
        if values is not None:
            new.update(zip(node.outputs, values, strict=True))
            node = computed(node)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes), outputs=tuple(new.get(x, x) for x in graph.outputs))


def folded(node: Node, room: Room) -> list[Operand] | None:
    """The outputs as constants, if they can be. The node's shapes have been derived."""
    if not (_is_constant(node) or isinstance(node.op, ops.ShapeQuery)):
        return None
    if isinstance(node.op, ops.Dequantize) and node.op.can_evaluate(node):
        key = node.data, node.output.dtype
        if key not in room.widened and room.takes(node):
            room.widened[key] = room.add(_evaluated(node))
        return room.widened.get(key)
    return room.add(_evaluated(node)) if node.op.can_evaluate(node) and room.takes(node) else None


def _evaluated(node: Node) -> list[Operand]:
    inputs: list[Any] = [None if x is ABSENT else x.value for x in node.inputs]
    try:
        with np.errstate(all="ignore"):
            results = node.op.evaluate(node, *inputs)
    except InputError as error:  # the values are the model's own
        raise ModelError(str(error)) from None
    arrays = results if isinstance(results, tuple) else [results]
    # In C order, as backends expect of every tensor.
    pairs = zip(node.outputs, arrays, strict=True)
    return [x.with_value(np.asarray(array, order="C")) for x, array in pairs]


def computed(node: Node) -> Node:
    return ops.NOP.replacing(node, "computed at load")


def _is_constant(node: Node) -> bool:
    is_light = type(node.op).evaluate is not Op.evaluate
    return is_light and all(operand.is_constant for operand in node.inputs)
