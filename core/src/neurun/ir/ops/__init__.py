"""One class per op, grouped by family."""

from neurun.ir.graph import Op
from neurun.ir.ops.elementwise import Add, Arithmetic, Dequantize, Mul, Quantize, Sub
from neurun.ir.ops.linear import Conv2D, Convolution, DepthwiseConv2D, FullyConnected
from neurun.ir.ops.movement import Concat, Pack, Pad, Reshape, ShapeOf, StridedSlice
from neurun.ir.ops.reduction import AvgPool2D, MaxPool2D, Mean, Pool2D, Softmax
from neurun.ir.ops.special import NOP, Custom

BUILTINS: tuple[type[Op], ...] = (
    Add,
    AvgPool2D,
    Concat,
    Conv2D,
    DepthwiseConv2D,
    Dequantize,
    FullyConnected,
    MaxPool2D,
    Mean,
    Mul,
    Pack,
    Pad,
    Quantize,
    Reshape,
    ShapeOf,
    Softmax,
    StridedSlice,
    Sub,
)

__all__ = [
    "BUILTINS",
    "NOP",
    "Add",
    "Arithmetic",
    "AvgPool2D",
    "Concat",
    "Conv2D",
    "Convolution",
    "Custom",
    "DepthwiseConv2D",
    "Dequantize",
    "FullyConnected",
    "MaxPool2D",
    "Mean",
    "Mul",
    "Pack",
    "Pad",
    "Pool2D",
    "Quantize",
    "Reshape",
    "ShapeOf",
    "Softmax",
    "StridedSlice",
    "Sub",
]
