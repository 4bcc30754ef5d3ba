"""Cuts a placed graph into the runs of nodes that backends compile as a whole."""

from collections.abc import Container, Mapping, Sequence
from itertools import groupby

from neurun.compiler.ordering import gather, parents_of, split_for_overlap
from neurun.compiler.placement import Placement
from neurun.ir import Graph, Node, Operand
from neurun.plugin import Region
from neurun.plugin.discovery import CORE, CUSTOM


def cut_regions(
    graph: Graph, placements: Mapping[Node, Placement], lanes: Mapping[str, str] | None
) -> list[tuple[str, Region]]:
    """Each region with its backend's name, in an order in which they can run.

    Given each backend's lane, it also cuts wherever that lets two lanes work at once.
    """

    def kind(node: Node) -> tuple[str | None, object]:
        placement = placements[node]
        # What the core runs is a region for each node, so that all its tensors are on a border.
        return placement.backend, node if placement.backend in (CORE, CUSTOM) else placement.method

    backends = {node: name for node in graph.nodes if (name := placements[node].backend)}
    parents = parents_of(list(backends))
    groups = gather(parents, kind)
    if lanes:
        groups = split_for_overlap(groups, parents, {x: lanes[backends[x]] for x in backends})
    else:  # on a tie, the file's order keeps fewer tensors alive
        groups = min([list(group) for _, group in groupby(backends, kind)], groups, key=len)
    readers, results = graph.readers(), set(graph.outputs)
    return [(backends[x[0]], _in_graph_order(part_of(x, readers, results), graph)) for x in groups]


def part_of(
    nodes: Sequence[Node], readers: Mapping[Operand, Sequence[Node]], results: Container[Operand]
) -> Graph:
    """Some nodes of a graph with these `readers` and `results`, as a graph of their own."""
    inside = set(nodes)
    outputs = [
        operand
        for node in nodes
        for operand in node.outputs
        if operand in results or not readers[operand] or not inside.issuperset(readers[operand])
    ]
    return Graph.enclosing(nodes, outputs)


def _in_graph_order(region: Region, graph: Graph) -> Region:
    """A region that is the whole graph takes the same arguments, so it can be called directly."""
    same = all(
        len(ours) == len(theirs) and set(ours) == set(theirs)
        for ours, theirs in [(region.inputs, graph.inputs), (region.outputs, graph.outputs)]
    )
    return Graph(graph.inputs, graph.outputs, region.nodes) if same else region
