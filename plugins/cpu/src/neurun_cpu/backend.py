"""The `cpu` backend: compiled kernels where it has them, and the reference ones elsewhere."""

import os
from dataclasses import dataclass
from functools import cache

from neurun import InputError
from neurun.ir import Node, ops
from neurun.plugin import (
    CompileContext,
    ExecutionBuilder,
    Region,
    Stage,
    StageGenerator,
    StoredStage,
    usable_cores,
)
from neurun_cpu.codegen.jit import COMPILER
from neurun_cpu.codegen.targets import choose_target
from neurun_cpu.lowering import has_control_flow, has_kernel, lower
from neurun_cpu.native.entry import start_runtime
from neurun_cpu.native.listing import assemble
from neurun_cpu.native.program import Program
from neurun_cpu.reference import ReferenceBackend


class _Uncompiled(ReferenceBackend):
    def method(self, node: Node) -> str:
        return "NumPy, while shapes keep changing"


class CpuBackend(StageGenerator):
    runs_dynamic_nodes = True  # with NumPy

    def __init__(self, context: CompileContext) -> None:
        self._context = context
        self._target = choose_target(os.environ.get("NEURUN_CPU_TARGET", "").strip())
        self._threads = min(context.settings.threads, usable_cores())  # more would only take turns
        self._reference = ReferenceBackend()
        self.fingerprint = f"{self._threads} of {self._target} with {COMPILER}"
        start_runtime(context.cache)  # which says why, on a machine that forbids generated code

    def reject(self, node: Node) -> str | None:
        if not isinstance(node.op, ops.ControlFlow):
            return self._reference.reject(node)
        if node.is_dynamic or not has_kernel(node):
            return "its shapes may change, or its graphs have other types than the kernels take"
        for inner in (x for graph in node.op.subgraphs.values() for x in graph.nodes):
            if not isinstance(inner.op, ops.NOP) and (self.reject(inner) or not has_kernel(inner)):
                return f"its graphs have {inner}, which is not compiled"
        return None

    def method(self, node: Node) -> str:
        return f"compiled for {self._target.name}" if has_kernel(node) else "NumPy"

    def for_passing_shapes(self) -> StageGenerator:
        return _Uncompiled()

    def generate(self, region: Region) -> Stage:
        if not has_kernel(region.nodes[0]):
            return self._reference.generate(region)
        context, target = self._context, self._target
        job = lower(region, target, self._threads, context.weights)
        listing = assemble(region, job.steps, job.works, target, self._threads, context.cache)
        return _NativeStage(region, Program(listing))


@dataclass(frozen=True)
class _NativeStage(StoredStage):
    region: Region
    program: Program

    def __call__(self, builder: ExecutionBuilder) -> None:
        tracer = builder.tracer  # holding the builder would make a cycle, which keeps the code
        log = self.program.new_log() if tracer else None
        (call, make), complaints = self.program.new_caller(log)
        if log and tracer:
            call = log.reporting(call, tracer)
        tensors = {x: builder.tensor(x) for x in (*self.region.inputs, *self.region.outputs)}
        borders = list(tensors.values())

        @cache
        def with_numpy() -> ExecutionBuilder:
            other = ExecutionBuilder(tensors, tracer)
            ReferenceBackend().generate(self.region)(other)
            return other

        def run() -> None:
            # NumPy has two equal dtypes for int64, and the entry point takes only one.
            if call(*[tensor.buffer.view(tensor.info.dtype.char) for tensor in borders]):
                return
            if not (found := complaints()):
                raise ValueError("a tensor's buffer does not match its operand")
            if has_control_flow(self.region):
                raise InputError(found[0])
            # NumPy says more about bad data than a kernel can, and keeps NaN where it belongs.
            for function in with_numpy().functions:
                function()

        builder.append(run)
        builder.offer_call(call, make)
