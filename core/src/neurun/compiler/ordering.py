"""Puts nodes in an order that keeps a backend's together, and groups them."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from heapq import heappop, heappush
from itertools import chain, groupby, pairwise
from typing import TypeAlias

from neurun.ir import Node, ops

Edges: TypeAlias = Mapping[Node, Sequence[Node]]

_MAX_PARTS = 8  # of a group; each costs a compilation, and a signal between threads


def parents_of(nodes: Sequence[Node]) -> Edges:
    """The nodes that each must follow. A custom kernel, even in a loop, may have side effects."""
    writers = {operand: node for node in nodes for operand in node.outputs}
    parents = {node: [writers[x] for x in node.inputs if x in writers] for node in nodes}
    for first, second in pairwise(filter(_has_custom_op, nodes)):
        parents[second].append(first)
    return parents


def _has_custom_op(node: Node) -> bool:
    if isinstance(node.op, ops.ControlFlow):
        return any(_has_custom_op(x) for graph in node.op.subgraphs.values() for x in graph.nodes)
    return isinstance(node.op, ops.Custom)


def _reversed(parents: Edges) -> Edges:
    children: dict[Node, list[Node]] = {node: [] for node in parents}
    for node, its_parents in parents.items():
        for parent in its_parents:
            children[parent].append(node)
    return children


def gather(parents: Edges, kind: Callable[[Node], Hashable]) -> list[list[Node]]:
    """Keeps to one kind while any of its nodes is ready, and otherwise to the file's order."""
    nodes, children = list(parents), _reversed(parents)
    positions = {node: i for i, node in enumerate(nodes)}
    missing = {node: len(parents[node]) for node in nodes}
    ready = defaultdict[Hashable, list[int]](list)  # a heap of positions for each kind
    for node in nodes:
        if not missing[node]:
            ready[kind(node)].append(positions[node])
    groups, taken = [], set[Node]()
    for first in nodes:  # the first that is left is always ready
        if first in taken:
            continue
        group, heap = [], ready[kind(first)]
        while heap:
            group.append(nodes[heappop(heap)])
            for child in children[group[-1]]:
                missing[child] -= 1
                if not missing[child]:
                    heappush(ready[kind(child)], positions[child])
        taken.update(group)
        groups.append(group)
    return groups


def split_for_overlap(
    groups: Sequence[Sequence[Node]], parents: Edges, lanes: Mapping[Node, str]
) -> list[list[Node]]:
    """Parts the nodes of a group that wait for, or hold up, different nodes of other lanes.

    What can start soonest comes first, and then what another lane needs soonest.
    """
    children = _reversed(parents)
    for _ in range(2):  # the order in one lane decides what is soonest for the others
        order = [node for group in groups for node in group]
        needs = _last_ancestors(order, parents, lanes)
        dues = _last_ancestors(order[::-1], children, lanes)
        keys = {x: (needs[x], [-position for position in dues[x]]) for x in order}
        groups = [sorted(group, key=keys.__getitem__) for group in groups]
    result = []
    for group in groups:
        parts = [list(part) for _, part in groupby(group, keys.__getitem__)]
        stride = math.ceil(len(parts) / _MAX_PARTS)
        result += [[*chain(*parts[i : i + stride])] for i in range(0, len(parts), stride)]
    return result


def _last_ancestors(
    order: Sequence[Node], parents: Edges, lanes: Mapping[Node, str]
) -> dict[Node, list[int]]:
    """For each node, the position of its last ancestor in each other lane, or -1."""
    columns = {lane: i for i, lane in enumerate(sorted(set(lanes.values())))}
    none = [-1] * len(columns)
    last: dict[Node, list[int]] = {}
    for position, node in enumerate(order):
        last[node] = list(map(max, zip(none, *(last[x] for x in parents[node]), strict=True)))
        last[node][columns[lanes[node]]] = position
    for node in order:
        last[node][columns[lanes[node]]] = -1
    return last
