"""Derives every shape from the inputs' shapes, expanding ops and folding values on the way.

These are one forward pass, because a shape may depend on computed values (SHAPE, PACK, RESHAPE).
Kernels see only these shapes, never those that the file records for built-in ops' results.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from neurun.compiler.folding import Room, computed, folded
from neurun.compiler.inlining import bound, inlined
from neurun.errors import ModelError, located
from neurun.ir import Graph, Node, Operand, Shape, ShapeUnknown, ops
from neurun.limits import check_op_count


class Specialized(NamedTuple):
    graph: Graph  # all that can run now; no node of it reads a dynamic operand
    rest: Graph | None  # takes the outputs of `graph`, once a run has found their shapes

    @property
    def is_static(self) -> bool:
        return not self.rest and not any(node.is_dynamic for node in self.graph.nodes)


def specialize(
    graph: Graph, input_shapes: Sequence[Shape], room: Room | None = None
) -> Specialized:
    room = room or Room()
    inputs = tuple(
        _reused(x, x.with_shape(s)) for x, s in zip(graph.inputs, input_shapes, strict=True)
    )
    new = dict(zip(graph.inputs, inputs, strict=True))
    waiting: set[Operand] = set()  # for their shapes
    now: list[Node] = []
    later: list[Node] = []
    pending = deque(graph.nodes)
    while pending:
        node = pending.popleft().renamed(new)
        if isinstance(node.op, ops.Identity) and node.data.is_coded_like(node.output):
            new[node.output] = node.data
        elif waiting.intersection(node.inputs):
            waiting.update(node.outputs)
            later.append(node)
        else:
            with located(node):
                if expansion := _expansion(node):
                    now.append(ops.NOP.replacing(node, "replaced by the ops below"))
                    pending.extendleft(reversed(inlined(expansion, node)))
                    check_op_count(len(now) + len(pending))
                    continue
                derived, results = _derived(node, room)
            new.update(zip(node.outputs, results, strict=True))
            waiting.update(x for x in derived.outputs if x.info.dynamic)
            now.append(derived)
    outputs = tuple(new.get(x, x) for x in graph.outputs)
    if not later:
        return Specialized(Graph(inputs, outputs, tuple(now)), None)
    rest = Graph.enclosing(later, outputs)
    return Specialized(Graph(inputs, rest.inputs, tuple(now)), rest)


def _reused(old: Operand, new: Operand) -> Operand:
    """What keeps its shape stays the same object, which halves a stored program."""
    return old if old.info is new.info and not old.is_constant else new


def _expansion(node: Node) -> Graph | None:
    try:
        return node.op.expand(node)
    except ShapeUnknown:
        return None


def _derived(node: Node, room: Room) -> tuple[Node, Sequence[Operand]]:
    """The node to run, and what later nodes read in place of its outputs."""
    if isinstance(node.op, ops.While):
        return _derived_loop(node, node.op, room)
    if isinstance(node.op, ops.Branch):
        node = _derived_branch(node, node.op, room)
        return node, node.outputs
    outputs = tuple(map(_reused, node.outputs, node.with_derived_shapes().outputs))
    node = node if outputs == node.outputs else replace(node, outputs=outputs)
    values = folded(node, room)
    return (node, node.outputs) if values is None else (computed(node), values)


def _derived_loop(node: Node, op: ops.While, room: Room) -> tuple[Node, Sequence[Operand]]:
    carried = len(node.outputs)
    updated_by_cond = range(carried - len(op.cond.outputs) + 1, carried)
    unchanged = {
        i: operand
        for i, operand in enumerate(node.inputs)
        if i >= carried or (op.body.outputs[i] is op.body.inputs[i] and i not in updated_by_cond)
    }
    graphs = [bound(graph, unchanged) for graph in (op.cond, op.body)]
    shapes = [operand.shape for operand in node.inputs]
    cond, body = parts = [specialize(graph, shapes, room) for graph in graphs]
    keeps_shapes = (
        all(part.is_static for part in parts)
        and [x.shape for x in body.graph.outputs] == shapes[:carried]
        and [x.shape for x in cond.graph.outputs[1:]] == [shapes[i] for i in updated_by_cond]
    )
    node = _with_graphs(node, op, graphs, parts if keeps_shapes else None)
    same = {i: x for i, x in unchanged.items() if i < carried and x.is_coded_like(node.outputs[i])}
    return node, [same.get(i, operand) for i, operand in enumerate(node.outputs)]


def _derived_branch(node: Node, op: ops.Branch, room: Room) -> Node:
    arguments = op.arguments(node)
    graphs = [bound(graph, dict(enumerate(arguments))) for graph in op.subgraphs.values()]
    try:
        parts = [specialize(graph, [x.shape for x in arguments], room) for graph in graphs]
    except ModelError:  # the selector may be there to keep these shapes from that branch
        return _with_graphs(node, op, graphs, None)
    shapes = {tuple(x.shape for x in part.graph.outputs) for part in parts}
    agree = len(shapes) == 1 and all(part.is_static for part in parts)
    return _with_graphs(node, op, graphs, parts if agree else None)


def _with_graphs(
    node: Node, op: ops.ControlFlow, graphs: list[Graph], final: list[Specialized] | None
) -> Node:
    """With the `final` graphs and the shapes of the last one's outputs, or else dynamic."""
    if final is None:
        return replace(node, op=op.with_subgraphs(graphs)).with_derived_shapes()
    shapes = [operand.shape for operand in final[-1].graph.outputs]
    outputs = tuple(map(Operand.with_shape, node.outputs, shapes))
    return replace(node, op=op.with_subgraphs([part.graph for part in final]), outputs=outputs)
