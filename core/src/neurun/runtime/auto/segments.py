"""Cuts a graph into a few runs of nodes, each of which is timed on each backend."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from neurun.compiler.regions import part_of
from neurun.ir import Graph, Node

MAX_SEGMENTS = 12
_MULTIPLY_ADDS_PER_BYTE = 4  # about what a processor does in the time that it moves one
_BYTES_PER_OP = 1000  # what an op costs however small it is


def cut_segments(graph: Graph, takers: Callable[[Node], object]) -> list[Graph]:
    """Of about equal work. It cuts where `takers` changes, or else where few bytes cross."""
    nodes = graph.nodes
    running = [i for i, node in enumerate(nodes) if node.outputs or node.inputs]
    cuts = running[1:]
    if len(running) > MAX_SEGMENTS:
        done = np.cumsum([0.0, *map(_work, nodes)])
        marks = np.rint(done * MAX_SEGMENTS / max(done[-1], 1)).astype(int).tolist()
        crossing = _crossing_bytes(graph)
        best: dict[int, tuple[bool, int, int]] = {}
        for before, i in pairwise(running):
            if 0 < marks[i] < MAX_SEGMENTS:
                merit = takers(nodes[before]) == takers(nodes[i]), crossing[i], i
                best[marks[i]] = min(best.get(marks[i], merit), merit)
        cuts = [i for *_, i in best.values()]
    readers, results = graph.readers(), set(graph.outputs)
    return [part_of(nodes[a:b], readers, results) for a, b in pairwise([0, *cuts, len(nodes)])]


def _work(node: Node) -> float:
    if node.is_dynamic or not node.outputs:
        return 0
    moved = sum(operand.info.nbytes for operand in (*node.inputs, *node.outputs))
    return _BYTES_PER_OP + moved + node.op.multiply_adds(node) / _MULTIPLY_ADDS_PER_BYTE


def _crossing_bytes(graph: Graph) -> list[int]:
    """For each node, those that earlier nodes write for it or for later ones."""
    last_reads = {x: i for i, node in enumerate(graph.nodes) for x in node.inputs}
    changes = np.zeros(len(graph.nodes) + 1, np.int64)
    for i, node in enumerate(graph.nodes):
        for operand in node.outputs:
            changes[i + 1] += operand.info.nbytes
            changes[last_reads.get(operand, i) + 1] -= operand.info.nbytes
    totals: list[int] = changes.cumsum().tolist()
    return totals
