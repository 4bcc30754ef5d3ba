"""Finds the builder of each custom op, and lets it answer for the op."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

import numpy as np

from neurun.compiler.subgraphs import within
from neurun.errors import UnsupportedError, blamed_on
from neurun.ir import Array, Graph, Node, Operand, Shape, ShapeUnknown, ops
from neurun.plugin import (
    CustomNode,
    KernelBuilder,
)
from neurun.plugin.discovery import Plugins

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class SuppliedOp(ops.Custom):
    """A custom op, which answers the compiler's questions by asking its builder."""

    builder: KernelBuilder
    recorded: tuple[Shape, ...]  # the shapes that the file gives its inputs

    @property
    def sources(self) -> Mapping[str, str]:
        return self.builder.sources

    def output_shapes(self, node: Node) -> list[Shape]:
        if (shapes := self._ask(self._checked_rule, node)) is not None:
            return shapes
        # Without a rule, the file's shapes hold only for the inputs that it was written for.
        same_inputs = all(x.shape == s for x, s in zip(node.inputs, self.recorded, strict=False))
        if same_inputs and all(map(_is_settled, node.outputs)):
            return super().output_shapes(node)
        raise ShapeUnknown

    def expand(self, node: Node) -> Graph | None:
        graph = self._ask(self.builder.expand, node)
        for result, output in zip(graph.outputs if graph else (), node.outputs, strict=False):
            if not result.is_coded_like(output):  # its bytes would be taken for other values
                raise UnsupportedError(f"its expansion gives {result}, which is not like {output}")
        return graph

    def hidden_state(self) -> tuple[Array, ...]:
        state = self._ask(self.builder.initial_state, self)
        return tuple(map(np.asarray, state if isinstance(state, tuple | list) else [state]))

    def _checked_rule(self, node: CustomNode) -> list[Shape] | None:
        if (given := self.builder.output_shapes(node)) is None:
            return None
        shapes = [tuple(map(operator.index, shape)) for shape in given]
        if len(shapes) != len(node.outputs) or any(size < 0 for shape in shapes for size in shape):
            count = f"{len(node.outputs)} outputs, counting any state"
            raise ValueError(f"its shape rule gave {shapes} for {count}")
        return shapes

    def _ask(self, method: Callable[[Any], T], argument: object) -> T:
        with blamed_on(f"the builder of {self.name if argument is self else argument}"):
            try:
                return method(argument)
            except ShapeUnknown:
                pass
        raise ShapeUnknown


def _is_settled(operand: Operand) -> bool:
    """Converters record an unknown rank as a scalar."""
    return bool(operand.shape) and not (operand.info.open_axes or operand.info.dynamic)


def supply_custom_ops(
    graphs: Sequence[Graph], own: Mapping[str, KernelBuilder], plugins: Plugins
) -> list[Graph]:
    """Names all that is missing at once, so that nobody has to find it out one op at a time."""
    missing: dict[str, int] = {}

    def supplied_node(node: Node) -> Node:
        op = node.op
        if not isinstance(op, ops.Custom):
            return within(node, supplied)
        builder = own[op.id] if op.id in own else plugins.kernel_builder(op.id)
        if builder is None:
            missing.setdefault(op.id, node.index)
            return node
        shapes = tuple(operand.shape for operand in node.inputs)
        return replace(node, op=SuppliedOp(op.id, op.userdata, builder=builder, recorded=shapes))

    @cache
    def supplied(graph: Graph) -> Graph:
        return replace(graph, nodes=tuple(map(supplied_node, graph.nodes)))

    results = list(map(supplied, graphs))
    if missing:
        listed = "; ".join(
            f"{id!r} (op {index}{_nature(id, own)})" for id, index in missing.items()
        )
        functions = ", ".join(f"{id!r}: function" for id in missing)
        raise UnsupportedError(
            f"no kernel for {listed}. To supply kernels, pass kernels={{{functions}}} to load, or "
            f"install a plugin that offers them{plugins.failures()}"
        )
    return results


_ACCELERATORS = {
    "edgetpu-custom-op": "an Edge TPU",
    "ethos-u": "an Arm Ethos-U",
    "DISPATCH_OP": "an NPU",
}


def _nature(id: str, own: Iterable[str]) -> str:
    if close := get_close_matches(id, list(own), n=1, cutoff=0.85):
        return f": you gave {close[0]!r}"
    if id in _ACCELERATORS:
        return f": code compiled for {_ACCELERATORS[id]}; use the model from before that step"
    if id.startswith("Flex"):
        return ': a TensorFlow "Flex" op, which converting without SELECT_TF_OPS avoids'
    return ""
