"""Cuts a placed graph into the runs of nodes that backends compile as a whole."""

from collections.abc import Mapping
from itertools import groupby

from neurun.compiler.placement import Placement
from neurun.ir import Graph, Node
from neurun.plugin import Region
from neurun.plugin.discovery import CORE, CUSTOM


def cut_regions(graph: Graph, placements: Mapping[Node, Placement]) -> list[tuple[str, Region]]:
    """Each region with its backend's name, in an order in which they can run."""

    def kind(node: Node) -> tuple[str | None, object]:
        placement = placements[node]
        # What the core runs is a region for each node, so that all its tensors are on a border.
        return placement.backend, node if placement.backend in (CORE, CUSTOM) else placement.method

    readers = graph.readers()
    results = set(graph.outputs)
    regions = []
    for (backend, _), run in groupby((n for n in graph.nodes if placements[n].backend), kind):
        assert backend is not None
        nodes = list(run)
        inside = set(nodes)
        outputs = [
            operand
            for node in nodes
            for operand in node.outputs
            if operand in results or not readers[operand] or not inside.issuperset(readers[operand])
        ]
        regions.append((backend, _in_graph_order(Graph.enclosing(nodes, outputs), graph)))
    return regions


def _in_graph_order(region: Region, graph: Graph) -> Region:
    """A region that is the whole graph takes the same arguments, so it can be called directly."""
    same = all(
        len(ours) == len(theirs) and set(ours) == set(theirs)
        for ours, theirs in [(region.inputs, graph.inputs), (region.outputs, graph.outputs)]
    )
    return Graph(graph.inputs, graph.outputs, region.nodes) if same else region
