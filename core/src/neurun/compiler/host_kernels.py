"""Runs custom ops on the host under any backend list, as if they had a backend of their own."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from neurun.compiler.custom import SuppliedOp
from neurun.errors import blamed_on, located
from neurun.ir import Node
from neurun.plugin import (
    CustomNode,
    ExecutionBuilder,
    HostTensor,
    KernelParams,
    Region,
    Stage,
    StageGenerator,
)


class CustomKernels(StageGenerator):
    runs_dynamic_nodes = True

    def reject(self, node: Node) -> str | None:
        return None

    def generate(self, region: Region) -> Stage:
        (node,) = region.nodes
        op = cast(SuppliedOp, node.op)

        def stage(builder: ExecutionBuilder) -> None:
            tensors = (tuple(map(builder.host_tensor, xs)) for xs in (node.inputs, node.outputs))
            params = KernelParams(cast(CustomNode, node), *tensors)
            with blamed_on(f"building {node}"), located(node):
                kernel = op.builder.build_kernel(op.id, params)
                if not callable(kernel):
                    raise TypeError(f"build_kernel returned {kernel!r}, and not a function")

            def run() -> None:
                try:
                    _require_written(kernel(), params.outputs)
                except Exception:
                    with blamed_on(str(node)), located(node):
                        raise

            builder.append(run)

        return stage


def _require_written(returned: object, outputs: Sequence[HostTensor]) -> None:
    """A kernel that returns its result, as a plain function would, has left its output unset."""
    for array in returned if isinstance(returned, tuple | list) else [returned]:
        is_stray = isinstance(array, np.ndarray | np.generic) and array.size > 0
        if is_stray and not any(np.may_share_memory(array, x.buffer) for x in outputs):
            raise TypeError("a builder's kernel must write into its outputs, and return nothing")
