"""Joins the models of a package into one graph, so that they compile as a whole."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate

import numpy as np

from neurun.errors import ModelError, located
from neurun.frontend.nnpackage.manifest import Port, Wiring
from neurun.ir import Graph, GraphBuilder, Node, Operand, ops


def join(graphs: Sequence[Graph], wiring: Wiring) -> Graph:
    """Ops are numbered on from one model to the next, in the manifest's order."""
    _check_ports(graphs, wiring)
    first_indices = [0, *accumulate(len(graph.nodes) for graph in graphs)]
    fed: dict[Operand, Operand] = {}  # what takes the place of a model's input

    def output(port: Port) -> Operand:
        operand = graphs[port.model].outputs[port.position]
        return fed.get(operand, operand)

    nodes: list[Node] = []
    for model in _run_order(len(graphs), wiring):
        graph, first = graphs[model], first_indices[model]
        for source, target in (edge for edge in wiring.edges if edge[1].model == model):
            with located(f"the connection from {source} to {target}"):
                adapter = _adapter(output(source), graph.inputs[target.position])
            (fed[graph.inputs[target.position]],) = adapter.outputs
            nodes += [replace(node, index=first) for node in adapter.nodes]
        nodes += [replace(node, index=first + node.index) for node in graph.nodes]
    inputs = tuple(graphs[port.model].inputs[port.position] for port in wiring.inputs)
    outputs = tuple(map(output, wiring.outputs))
    joined = _substituted(Graph(inputs, outputs, tuple(nodes)), fed)
    renamed = _distinctly_named(outputs, wiring.outputs) | _distinctly_named(inputs, wiring.inputs)
    return _substituted(joined, renamed)


def _check_ports(graphs: Sequence[Graph], wiring: Wiring) -> None:
    sources = [*wiring.outputs, *(source for source, _ in wiring.edges)]
    targets = Counter([*wiring.inputs, *(target for _, target in wiring.edges)])
    inputs = {Port(m, i): x for m, graph in enumerate(graphs) for i, x in enumerate(graph.inputs)}
    outputs = {Port(m, i) for m, graph in enumerate(graphs) for i in range(len(graph.outputs))}
    for kind, named, existing in [("input", targets, inputs), ("output", sources, outputs)]:
        if missing := [port for port in named if port not in existing]:
            raise ModelError(f"its manifest names {kind} {missing[0]}, which does not exist")
    for port, operand in inputs.items():
        if targets[port] != 1:
            fault = "is fed twice" if targets[port] else "is not connected"
            raise ModelError(
                f'input {port}, {operand}, {fault}; list it once, in "pkg-inputs" or a "to"'
            )


def _run_order(count: int, wiring: Wiring) -> list[int]:
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(count), ()))
    for source, target in wiring.edges:
        sorter.add(target.model, source.model)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        cycle = " to ".join(map(str, error.args[1]))
        raise ModelError(f"its models feed each other in a cycle: {cycle}") from None


def _adapter(source: Operand, target: Operand) -> Graph:
    """Brings what one model gives into the form that the next one takes."""
    builder, result = GraphBuilder([source]), source
    if not source.is_coded_like(target):
        if not all(x.is_quantized or x.dtype == np.float32 for x in (source, target)):
            raise ModelError(f"{source} cannot be converted to {target}")
        if source.is_quantized:
            real = Operand(replace(source.info, dtype=np.dtype(np.float32), quantization=None))
            result = builder.apply(ops.Dequantize(), result, like=real)
    if not _may_have_one_shape(source, target):
        if source.info.size != target.info.size:
            raise ModelError(f"{source} does not fit {target}")
        # The batch stays free, if the two agree on it.
        is_batched = source.info.size and source.shape[:1] == target.shape[:1]
        shape = (-1, *target.shape[1:]) if is_batched else target.shape
        result = builder.apply(ops.Reshape(), result, builder.constant(shape, np.int32))
    if target.is_quantized and not result.is_quantized:
        result = builder.apply(ops.Quantize(), result, like=target)
    return builder.finish(result)


def _may_have_one_shape(source: Operand, target: Operand) -> bool:
    if len(source.shape) != len(target.shape):
        return not source.shape and target.info.size != 1  # a file may omit an output's shape
    open_axes = source.info.open_axes + target.info.open_axes
    sizes = enumerate(zip(source.shape, target.shape, strict=True))
    return all(ours == theirs or axis in open_axes for axis, (ours, theirs) in sizes)


def _distinctly_named(operands: Sequence[Operand], ports: Sequence[Port]) -> dict[Operand, Operand]:
    """Replacements for tensors that share a name, with their model's number before it."""
    counts = Counter(operand.info.name for operand in set(operands))
    return {
        x: replace(x, info=replace(x.info, name=f"{port.model}:{x.info.name}"))
        for x, port in zip(operands, ports, strict=True)
        if counts[x.info.name] > 1
    }


def _substituted(graph: Graph, new: Mapping[Operand, Operand]) -> Graph:
    def swap(operands: Sequence[Operand]) -> tuple[Operand, ...]:
        return tuple(new.get(x, x) for x in operands)

    nodes = (replace(n, inputs=swap(n.inputs), outputs=swap(n.outputs)) for n in graph.nodes)
    return Graph(swap(graph.inputs), swap(graph.outputs), tuple(nodes))
