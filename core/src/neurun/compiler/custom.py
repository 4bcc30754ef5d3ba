"""Runs custom ops on the host, whatever the backend list, as if they had a backend of their own."""

from collections.abc import Callable, Mapping
from typing import cast

from neurun.errors import blamed_on
from neurun.ir import Node, Operand, ops
from neurun.plugin import (
    CustomNode,
    ExecutionBuilder,
    HostTensor,
    KernelBuilder,
    KernelParams,
    Region,
    Stage,
    StageGenerator,
)
from neurun.plugin.discovery import Plugins


class CustomKernels(StageGenerator):
    def __init__(self, own: Mapping[str, KernelBuilder], plugins: Plugins) -> None:
        self._own = own
        self._plugins = plugins

    def reject(self, node: Node) -> str | None:
        if self._builder(node):
            return None
        return (
            "no kernel has that id; install a plugin that offers it, or pass "
            f"kernels={{{_op(node).id!r}: function}} to load{self._plugins.failures()}"
        )

    def generate(self, region: Region) -> Stage:
        def stage(builder: ExecutionBuilder) -> None:
            (node,) = region.nodes
            builder.append(self._build(node, builder))

        return stage

    def _builder(self, node: Node) -> KernelBuilder | None:
        id = _op(node).id
        return self._own[id] if id in self._own else self._plugins.kernel_builder(id)

    def _build(self, node: Node, builder: ExecutionBuilder) -> Callable[[], None]:
        def tensor(operand: Operand) -> HostTensor:
            if operand.is_constant:
                return HostTensor(operand.info, operand.value)
            return cast(HostTensor, builder.tensor(operand))

        op, kernel_builder = _op(node), self._builder(node)
        assert kernel_builder is not None
        inputs, outputs = tuple(map(tensor, node.inputs)), tuple(map(tensor, node.outputs))
        with blamed_on(f"building {node}"):
            kernel = kernel_builder.build_kernel(
                op.id, KernelParams(cast(CustomNode, node), inputs, outputs)
            )

        def run() -> None:
            with blamed_on(str(node)):
                kernel()

        return run


def _op(node: Node) -> ops.Custom:
    assert isinstance(node.op, ops.Custom)
    return node.op
