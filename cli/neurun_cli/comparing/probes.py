"""Runs a graph op by op, with a probe on each tensor that can read it and replace it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import neurun
from neurun import ir
from neurun.ir import Array, Graph, Node, Operand, ops
from neurun.plugin import CustomNode, KernelBuilder, KernelParams

Tensors: TypeAlias = Mapping[Operand, Array]

_PROBE = "neurun compare probe"


def computed_tensors(graph: Graph) -> dict[Operand, Node]:
    """Those that a run computes, in order, and the node of each.

    What is computed at load has to stay constant, or its readers would get other kernels.
    """
    known = {x for x in graph.operands() if x.is_constant and not x.info.variable} | {ir.ABSENT}
    handles: set[Operand] = set()
    tensors: dict[Operand, Node] = {}
    for node in graph.nodes:
        is_light = type(node.op).evaluate is not ir.Op.evaluate
        if isinstance(node.op, ops.ShapeQuery) or (is_light and known.issuperset(node.inputs)):
            known.update(node.outputs)
        elif isinstance(node.op, ops.Handle):
            handles.update(node.outputs)
        else:
            if isinstance(node.op, ops.ControlFlow) and handles.intersection(node.inputs):
                handles.update(x for x in node.outputs if x.dtype == ir.STRING)
            tensors |= {x: node for x in node.outputs if not (x in handles or x.info.variable)}
    return tensors


class Probed:
    """A probe is a custom op. As it runs on the host, no backend can fuse across it."""

    def __init__(self, graph: Graph, backends: str | Sequence[str], threads: int | None) -> None:
        self._probes = _Probes()
        probed = self._probes.inserted(graph)
        kernels = {_PROBE: self._probes}
        self._chained = neurun.load(probed, backends=backends, threads=threads, kernels=kernels)
        self._isolated = self._chained.clone()  # for state of its own

    def run(self, inputs: Sequence[Array]) -> Tensors:
        """Each op reads the results of the ops before it."""
        return self._run(self._chained, inputs, {})

    def run_isolated(self, inputs: Sequence[Array], given: Tensors) -> Tensors:
        """Each op reads `given` tensors, so that it inherits no other op's error."""
        return self._run(self._isolated, inputs, given)

    def backends(self) -> dict[int, str]:
        """By the index of the op."""
        found: dict[int, dict[str, None]] = {}
        for placement in self._chained.placements:
            if placement.backend and placement.op != ops.Custom(_PROBE).name:
                found.setdefault(placement.index, {})[placement.backend] = None
        return {index: ",".join(names) for index, names in found.items()}

    def _run(self, session: neurun.Session, inputs: Sequence[Array], given: Tensors) -> Tensors:
        self._probes.given, self._probes.seen = given, {}
        session.run(*inputs)
        return self._probes.seen


class _Probes(KernelBuilder):
    def __init__(self) -> None:
        self.given: Tensors = {}
        self.seen: dict[Operand, Array] = {}
        self._watched: list[Operand] = []

    def inserted(self, graph: Graph) -> Graph:
        tensors, nodes = computed_tensors(graph), []
        for node in graph.nodes:
            raw = {x: Operand(x.info) for x in node.outputs if x in tensors}
            nodes.append(replace(node, outputs=tuple(raw.get(x, x) for x in node.outputs)))
            for operand, source in raw.items():
                probe = ops.Custom.with_options(_PROBE, number=len(self._watched))
                nodes.append(Node(probe, (source,), (operand,), node.index))
                self._watched.append(operand)
        return replace(graph, nodes=tuple(nodes))

    def output_shapes(self, node: CustomNode) -> list[ir.Shape]:
        return [node.data.shape]

    def build_kernel(self, id: str, params: KernelParams) -> Callable[[], None]:
        operand = self._watched[params.options["number"]]
        (source,), (result,) = params.inputs, params.outputs

        def run() -> None:
            self.seen[operand] = own = source.buffer.copy()
            given = self.given.get(operand, own)
            result.write(given if given.shape == own.shape else own)

        return run
