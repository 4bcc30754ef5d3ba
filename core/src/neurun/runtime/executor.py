"""Runs a plan's steps one after another, on one caller's tensors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np

from neurun.compiler.plan import HOST, Plan, RunRegion, Step, Transfer, Wait
from neurun.errors import blamed_on
from neurun.ir import Array, Graph, Operand
from neurun.plugin import ExecutionBuilder, HostTensor, Tensor, TensorBuilder
from neurun.plugin.stage import DirectCall
from neurun.runtime.tracing.spans import Recording, StepTracer
from neurun.runtime.tracing.steps import timed

_Tensors: TypeAlias = Mapping[TensorBuilder, Mapping[Operand, Tensor]]
BoundStep: TypeAlias = tuple[str, Sequence[Callable[[], object]]]
"""Whom to blame if it fails, and its functions."""


class LinearExecutor:
    """Holds all that a run writes, so it serves one caller at a time."""

    is_reusable = True

    def __init__(self, plan: Plan, is_traced: bool = False) -> None:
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

        self._plan = plan
        self._borrowers: list[Tensor] = [host[x] for x in (*graph.inputs, *graph.outputs)]
        self.call: DirectCall = _decline
        self.make: DirectCall = _decline
        self._tracers: list[StepTracer] = []
        bind = self._bind_traced if is_traced else self._bind
        self._steps = [bind(step, tensors) for step in plan.steps]

    def _bind_traced(self, step: Step, tensors: _Tensors) -> BoundStep:
        self._tracers.append(tracer := StepTracer())
        culprit, functions = self._bind(step, tensors, tracer)
        return culprit, timed(step, functions, tracer)

    def _bind(self, step: Step, tensors: _Tensors, tracer: StepTracer | None = None) -> BoundStep:
        own, backend = tensors.get(step.memory, {}), f"backend {step.backend!r}"
        if isinstance(step, Wait):
            return f"waiting for {backend}", [step.memory.synchronize]
        if isinstance(step, Transfer):
            copy = step.memory.copy_to_host if step.to_host else step.memory.copy_from_host
            culprit = f"copying {step.operand} {'from' if step.to_host else 'to'} {backend}"
            return culprit, [partial(_copy, copy, own[step.operand], tensors[HOST][step.operand])]
        region, graph = step.region, self._plan.graph
        culprit = f"{backend}, in the region from {region.nodes[0]},"
        builder = ExecutionBuilder(own, tracer)
        with blamed_on(culprit):
            step.stage(builder)
        whole = (region.inputs, region.outputs) == (graph.inputs, graph.outputs)
        if builder.call and whole and len(self._plan.steps) == 1 and not tracer:
            self.call = builder.call
            self.make = builder.make or partial(_make, builder.call, graph)
        return culprit, builder.functions

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """`arrays` are the inputs and then the outputs, each as a HostTensor's buffer must be.

        It returns them, with new ones in place of the dynamic outputs.
        """
        try:
            if self.call(*arrays):
                return arrays
        except Exception:
            with blamed_on("a backend's direct call"):
                raise
        try:
            for tensor, array in zip(self._borrowers, arrays, strict=True):
                tensor.buffer = array
            self._run_steps()
            return [tensor.buffer for tensor in self._borrowers]
        finally:
            for tensor in self._borrowers:
                tensor.buffer = None  # an idle executor must not keep a caller's arrays alive

    def record_into(self, recording: Recording | None) -> None:
        for tracer in self._tracers:
            tracer.recording = recording

    def _run_steps(self) -> None:
        culprit = ""
        try:
            for culprit, functions in self._steps:  # noqa: B007
                for function in functions:
                    function()
        except BaseException:
            drain(self._plan.steps)
            with blamed_on(culprit):
                raise


def drain(steps: Iterable[Step]) -> None:
    """After a failure, waits until no queued copy can touch the caller's arrays."""
    for memory in {step.memory for step in steps}:
        with suppress(Exception):  # the first failure is the one to report
            memory.synchronize()


def _decline(*arrays: object) -> bool:
    return False


def _make(call: DirectCall, graph: Graph, kind: type, inputs: Sequence[object]) -> object:
    outputs = [np.empty(x.shape, x.dtype) for x in graph.outputs]
    return len(inputs) == len(graph.inputs) and call(*inputs, *outputs) and kind(outputs)


def _copy(copy: Callable[[Tensor, Array], None], remote: Tensor, host: Tensor) -> None:
    copy(remote, host.buffer)
