"""Loops and branches, whose graphs become steps between jumps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from neurun.ir import Graph, Node, NodeOf, Operand, ops
from neurun_cpu.kernels.steps import Jump
from neurun_cpu.kernels.view import View
from neurun_cpu.lowering.graphs import lower_graph
from neurun_cpu.lowering.homes import Home, coding_of
from neurun_cpu.lowering.registry import MOVABLE, is_storable, lowers
from neurun_cpu.lowering.schedule import Schedule

_FALSE = View.of_constant(np.zeros((), np.bool_))


def _has_plain_borders(node: NodeOf[ops.ControlFlow]) -> bool:
    graphs = node.op.subgraphs.values()
    if isinstance(node.op, ops.While) and [x.info.size for x in node.op.cond.outputs] != [1]:
        return False
    inner = (x for graph in graphs for x in (*graph.inputs, *graph.outputs))
    return bool(node.outputs) and all(map(is_storable, (*node.inputs, *inner)))


@lowers(ops.While, types=MOVABLE, accepts=_has_plain_borders)
def lower_while(schedule: Schedule, node: NodeOf[ops.While]) -> None:
    body, steps = node.op.body, schedule.steps
    changing = [i for i, result in enumerate(body.outputs) if result is not body.inputs[i]]
    values = list(map(schedule.dense, node.inputs))
    for i in changing:
        values[i] = schedule.copied(values[i], node.inputs[i].dtype)

    start = len(steps)
    (answer,) = _results(schedule, node, "cond", values)
    steps.append(leave := Jump(unless=answer))
    in_place = {body.outputs[i]: values[i] for i in changing if _is_updated_in_place(body, i)}
    results = _results(schedule, node, "body", values, in_place)
    copies = [(results[i], values[i]) for i in changing if body.outputs[i] not in in_place]
    carried = {view.buffer for view in values}  # one value may take the place of another
    copies = [(schedule.copied(a, a.dtype) if a.buffer in carried else a, b) for a, b in copies]
    steps.append([kernel for pair in copies for kernel in schedule.moves(*pair)])
    steps.append(Jump(unless=_FALSE, to=start))
    leave.to = len(steps)
    _deliver(schedule, node, values)


@lowers(ops.If, types=MOVABLE, accepts=_has_plain_borders)
def lower_if(schedule: Schedule, node: NodeOf[ops.If]) -> None:
    selector, *arguments = map(schedule.dense, node.inputs)
    outputs = [Home.new(x.shape, x.dtype, coding_of(x)).view for x in node.outputs]

    def branch(name: str) -> None:
        pairs = zip(_results(schedule, node, name, arguments), outputs, strict=True)
        steps.append([kernel for pair in pairs for kernel in schedule.moves(*pair)])

    steps = schedule.steps
    steps.append(to_otherwise := Jump(unless=selector))
    branch("then")
    steps.append(to_end := Jump(unless=_FALSE))
    to_otherwise.to = len(steps)
    branch("otherwise")
    to_end.to = len(steps)
    _deliver(schedule, node, outputs)


def _results(
    schedule: Schedule,
    node: NodeOf[ops.ControlFlow],
    name: str,
    arguments: Sequence[View],
    settled: Mapping[Operand, View] | None = None,
) -> list[View]:
    graph, within = node.op.subgraphs[name], f"{schedule.job.within}{node}, in its {name} graph: "
    views = {**dict(zip(graph.inputs, arguments, strict=True)), **(settled or {})}
    given = {operand: view.recoded(coding_of(operand)) for operand, view in views.items()}
    schedule.job.attribute([node])
    job = replace(schedule.job, within=within, path=(*schedule.job.path, node.index, name))
    inner = lower_graph(graph, given, job)
    return list(map(inner.view, graph.outputs))


def _deliver(schedule: Schedule, node: Node, values: Sequence[View]) -> None:
    pairs = zip(values, map(schedule.view, node.outputs), strict=False)
    schedule.write(*(kernel for pair in pairs for kernel in schedule.moves(*pair)))


def _is_updated_in_place(body: Graph, position: int) -> bool:
    """Whether nothing but an update reads the value, and that update's result replaces it."""
    value, result, readers = body.inputs[position], body.outputs[position], body.readers()
    if value in body.outputs or body.outputs.count(result) > 1 or len(readers[value]) != 1:
        return False
    (update,) = readers[value]
    if not isinstance(update.op, ops.DynamicUpdateSlice) or update.data is not value:
        return False
    casts = [x.output for x in readers[update.output] if isinstance(x.op, ops.Cast)]
    return result in (update.output, *casts)
