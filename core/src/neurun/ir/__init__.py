"""The form in which the compiler and every backend see a model."""

from neurun.ir import ops
from neurun.ir.activation import Activation
from neurun.ir.builder import GraphBuilder
from neurun.ir.graph import Graph, Model, Node, NodeOf, Op, ShapeUnknown, Signature
from neurun.ir.layout import Layout
from neurun.ir.operand import ABSENT, STRING, Array, Operand, OperandInfo, Shape
from neurun.ir.quantization import Blocks, Quantization, round_half_away
from neurun.ir.window import Padding, Pair, Sweep, Window

__all__ = [
    "ABSENT",
    "STRING",
    "Activation",
    "Array",
    "Blocks",
    "Graph",
    "GraphBuilder",
    "Layout",
    "Model",
    "Node",
    "NodeOf",
    "Op",
    "Operand",
    "OperandInfo",
    "Padding",
    "Pair",
    "Quantization",
    "Shape",
    "ShapeUnknown",
    "Signature",
    "Sweep",
    "Window",
    "ops",
    "round_half_away",
]
