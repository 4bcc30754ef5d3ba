"""Ops that the format does not define."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flatbuffers import flexbuffers

from neurun.ir.flexbuffer import decoded_map
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import require_same_dtype


@dataclass(frozen=True)
class NOP(Op):
    """What a rewrite leaves in place of a node, so that `explain` accounts for each op in the file.

    It has no operands and belongs to no region, so it costs nothing.
    """

    required_inputs = 0

    replaces: str
    reason: str

    @staticmethod
    def replacing(node: Node, reason: str) -> Node:
        return Node(NOP(node.op.name, reason), (), (), node.index)

    def output_shapes(self, node: Node) -> list[Shape]:
        return []


class Identity(Op):
    """The same bytes. It is left in a graph only where they get another quantisation."""

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        return [node.data.shape]

    def can_evaluate(self, node: Node) -> bool:
        return True

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return inputs[0]


@dataclass(frozen=True)
class Custom(Op):
    """An op that a kernel builder supplies."""

    required_inputs = 0
    optional_inputs = None
    output_count = None

    id: str
    userdata: bytes = b""

    @staticmethod
    def with_options(id: str, **options: Any) -> "Custom":
        return Custom(id, bytes(flexbuffers.Dumps(options)))

    @property
    def name(self) -> str:
        return f"Custom {self.id!r}"

    @cached_property
    def options(self) -> dict[str, Any]:
        """`userdata` decoded, if it is a FlexBuffers map, and otherwise empty."""
        return decoded_map(self.userdata)

    @property
    def sources(self) -> Mapping[str, str]:
        """The op as code for a device, by language. With any, backends are offered the op."""
        return {}

    def output_shapes(self, node: Node) -> list[Shape]:
        return [output.shape for output in node.outputs]
