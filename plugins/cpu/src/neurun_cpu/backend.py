"""The `cpu` backend: compiled kernels where it has them, and the reference ones elsewhere."""

import os

from neurun.ir import Node
from neurun.plugin import CompileContext, ExecutionBuilder, Region, Stage, StageGenerator
from neurun_cpu.codegen.targets import choose_target
from neurun_cpu.lowering import has_kernel, lower
from neurun_cpu.native.entry import method_definition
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
        self._reference = ReferenceBackend()
        method_definition()  # fails here, and says why, on a machine that forbids generated code

    def reject(self, node: Node) -> str | None:
        return self._reference.reject(node)

    def method(self, node: Node) -> str:
        return f"compiled for {self._target.name}" if has_kernel(node) else "NumPy"

    def for_passing_shapes(self) -> StageGenerator:
        return _Uncompiled()

    def generate(self, region: Region) -> Stage:
        if not has_kernel(region.nodes[0]):
            return self._reference.generate(region)
        steps = lower(region, self._target, self._context.weights)
        program = Program(region, steps, self._target, self._context.settings.threads)
        borders = (*region.inputs, *region.outputs)

        def stage(builder: ExecutionBuilder) -> None:
            call, reason = program.new_caller()
            tensors = [builder.tensor(operand) for operand in borders]

            def run() -> None:
                # NumPy has two equal dtypes for int64, and the entry point takes only one.
                if not call(*[tensor.buffer.view(tensor.info.dtype) for tensor in tensors]):
                    raise reason()

            builder.append(run)
            builder.offer_call(call)

        return stage
