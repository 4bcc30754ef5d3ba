"""Ops that run other graphs."""

from dataclasses import dataclass

from neurun.errors import ModelError
from neurun.ir.graph import Graph, Node, Op, ShapeUnknown
from neurun.ir.operand import Shape


@dataclass(frozen=True)
class Composite(Op):
    """Stands for a graph of other ops, which runs in its place."""

    builtin = "STABLEHLO_COMPOSITE"
    required_inputs = 0
    optional_inputs = None
    output_count = None

    decomposition: Graph

    def output_shapes(self, node: Node) -> list[Shape]:
        raise ShapeUnknown

    def expand(self, node: Node) -> Graph:
        if len(self.decomposition.inputs) != len(node.inputs):
            raise ModelError("its decomposition takes another number of inputs")
        return self.decomposition
