"""Runs a plan's steps one after another, on one caller's tensors."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from neurun.compiler.plan import HOST, Plan, RunRegion, Transfer
from neurun.errors import blamed_on
from neurun.ir import Array, Operand
from neurun.plugin import ExecutionBuilder, HostTensor, Tensor
from neurun.plugin.stage import DirectCall


class LinearExecutor:
    """Holds all that a run writes, so it serves one caller at a time."""

    def __init__(self, plan: Plan) -> None:
        graph = plan.graph
        with blamed_on("allocating tensors"):
            tensors = {
                memory: dict(memory.allocate(arena)) for memory, arena in plan.arenas.items()
            }
            host = tensors.setdefault(HOST, {})
            host.update({x: HostTensor(x.info) for x in (*graph.inputs, *graph.outputs)})
            for step in plan.steps:
                if isinstance(step, RunRegion) and step.memory is HOST:
                    for x in set(step.region.outputs).difference(host):  # those without an arena
                        host[x] = HostTensor(x.info, np.empty(x.shape, x.dtype))

        self._borrowers: list[Tensor] = [host[x] for x in (*graph.inputs, *graph.outputs)]
        self._functions: list[tuple[str, Callable[[], object]]] = []
        self.call: DirectCall = _decline
        for step in plan.steps:
            if isinstance(step, Transfer):
                copy = partial(
                    _transfer, step, host[step.operand], tensors[step.memory][step.operand]
                )
                self._functions.append((f"copying {step.operand} between backends", copy))
                continue
            builder = self._bind(step, tensors.get(step.memory, {}))
            whole = (step.region.inputs, step.region.outputs) == (graph.inputs, graph.outputs)
            if builder.call and whole and len(plan.steps) == 1:
                self.call = builder.call

    def _bind(self, step: RunRegion, tensors: Mapping[Operand, Tensor]) -> ExecutionBuilder:
        culprit = f"backend {step.backend!r}, in the region from {step.region.nodes[0]},"
        builder = ExecutionBuilder(tensors)
        with blamed_on(culprit):
            step.stage(builder)
        self._functions += [(culprit, function) for function in builder.functions]
        return builder

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """`arrays` are the inputs and then the outputs, each as a HostTensor's buffer must be.

        It returns them, with new ones in place of the dynamic outputs.
        """
        culprit = "a backend's direct call"
        try:
            if self.call(*arrays):
                return arrays
            for tensor, array in zip(self._borrowers, arrays, strict=True):
                tensor.buffer = array
            for culprit, function in self._functions:  # noqa: B007
                function()
            return [tensor.buffer for tensor in self._borrowers]
        except Exception:
            with blamed_on(culprit):
                raise
        finally:
            for tensor in self._borrowers:
                tensor.buffer = None  # an idle executor must not keep a caller's arrays alive


def _decline(*arrays: object) -> bool:
    return False


def _transfer(step: Transfer, host: Tensor, remote: Tensor) -> None:
    copy = step.memory.copy_to_host if step.to_host else step.memory.copy_from_host
    copy(remote, host.buffer)
    step.memory.synchronize()
