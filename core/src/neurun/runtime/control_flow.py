"""Runs the loops and branches that no backend takes. Their graphs still go to the backends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from neurun.errors import InputError, ModelError, located
from neurun.ir import Array, Graph, Node, ops
from neurun.plugin import ExecutionBuilder, Region, Stage, StageGenerator
from neurun.runtime.tracing.spans import StepTracer

if TYPE_CHECKING:
    from neurun.runtime.specializations import Specializations


_Call = Callable[[Sequence[Array]], list[Array]]


class ControlFlow(StageGenerator):
    runs_dynamic_nodes = True

    def __init__(self, specializations: Callable[[Graph], Specializations]) -> None:
        self._specializations = specializations

    def reject(self, node: Node) -> str | None:
        return None

    def generate(self, region: Region) -> Stage:
        (node,) = region.nodes
        assert isinstance(node.op, ops.ControlFlow)
        graphs = {name: self._specializations(x) for name, x in node.op.subgraphs.items()}
        shapes = tuple(operand.shape for operand in node.op.arguments(node))
        for name, graph in graphs.items():
            # A branch that cannot take these shapes is at fault only if a run chooses it.
            with suppress(ModelError), located(f"{node}, in its {name} graph"):
                graph.get(shapes)
        return ControlStage(node, graphs)


class ControlStage:
    def __init__(self, node: Node, graphs: dict[str, Specializations]) -> None:
        self.node = node
        self.graphs = graphs

    def __call__(self, builder: ExecutionBuilder) -> None:
        node = self.node
        inputs = list(map(builder.host_tensor, node.inputs))
        outputs = list(map(builder.host_tensor, node.outputs))
        compute = self._loop if isinstance(node.op, ops.While) else self._branch
        calls: list[_Call] = [graph.call for graph in self.graphs.values()]
        if isinstance(builder.tracer, StepTracer):
            calls = [partial(self._call_traced, name, builder.tracer) for name in self.graphs]

        def run() -> None:
            with located(node):
                results = compute(calls, [tensor.buffer for tensor in inputs])
            for tensor, array in zip(outputs, results, strict=False):
                tensor.write(array)

        builder.append(run)

    def _call_traced(self, name: str, tracer: StepTracer, values: Sequence[Array]) -> list[Array]:
        recording = tracer.recording and tracer.recording.inside(self.node.index, name)
        return self.graphs[name].call(values, recording)

    def _loop(self, calls: Sequence[_Call], values: list[Array]) -> list[Array]:
        cond, body = calls
        carried = len(self.node.outputs)
        while True:
            answer, *updates = cond(values)
            values[carried - len(updates) : carried] = updates
            if answer.size != 1:
                raise InputError(f"its cond graph gave {answer.size} values, and must give one")
            if not answer:
                return values
            values[:carried] = body(values)

    def _branch(self, calls: Sequence[_Call], values: list[Array]) -> list[Array]:
        assert isinstance(self.node.op, ops.Branch)
        return calls[self.node.op.choice(values[0])](values[1:])
