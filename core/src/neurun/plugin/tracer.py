"""How a stage says where its time went."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from neurun.ir import ABSENT, Node, Operand, Shape, ops
from neurun.plugin.views import Strided

Within = tuple[int | str, ...]
"""The loops and branches round an op: (3, "body") is the body graph of op 3."""

_MOST_NAMES = 6
_PICKING = (ops.EmbeddingLookup, ops.Gather, ops.GatherNd, ops.View, Strided)


class Work(NamedTuple):
    """What is done in one stretch of time. It holds no node, so it is small and can be stored."""

    name: str  # such as "Conv2D+Add"
    ops: tuple[int, ...] = ()  # indices in the file
    within: Within = ()
    shape: Shape | None = None  # of the result
    multiply_adds: int = 0
    nbytes: int = 0  # the least that must be read and written, weights included

    @staticmethod
    def of(nodes: Sequence[Node], within: Within = ()) -> Work:
        """Of nodes that run as one, so that what they pass each other costs no bytes."""
        names = {node.index: node.part_of or node.op.name for node in nodes}
        listed = list(names.values())
        if len(listed) > _MOST_NAMES:
            listed[_MOST_NAMES - 1 :] = [f"{len(listed) - _MOST_NAMES + 1} more"]
        sized = [x for x in nodes if not (x.is_dynamic or isinstance(x.op, ops.ControlFlow))]
        return Work(
            "+".join(listed),
            tuple(names),
            within,
            next((x.shape for x in nodes[-1].outputs if not x.info.dynamic), None),
            sum(node.op.multiply_adds(node) for node in sized),
            _bytes_moved(sized),
        )


def _bytes_moved(nodes: Sequence[Node]) -> int:
    read = {x: _bytes(node, x) for node in nodes for x in node.inputs if x is not ABSENT}
    written = {x: _bytes(node, x) for node in nodes for x in node.outputs}
    sizes = read | written
    return sum(sizes[x] for x in read.keys() ^ written.keys())


def _bytes(node: Node, operand: Operand) -> int:
    """An op that picks or replaces some elements need touch no others."""
    elements, results = operand.info.size, sum(x.info.size for x in node.outputs)
    if isinstance(node.op, _PICKING) or not results:
        elements = min(elements, results)
    elif isinstance(node.op, ops.DynamicUpdateSlice):
        elements = 0 if operand is node.data else min(elements, node.inputs[1].info.size)
    return elements * operand.dtype.itemsize


class Tracer(ABC):
    @abstractmethod
    def report(self, work: Work, start_ns: int, end_ns: int) -> None:
        """Call it from a function of the stage, with times of `time.perf_counter_ns`."""
