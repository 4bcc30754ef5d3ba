"""Brings a layer's data, weights, scales and bias into the forms that its kernels take."""

import math

import numpy as np

from neurun.ir import Array, Node, Shape, ops
from neurun_cpu.kernels.dynamic_range import Ranges, quantize_rows
from neurun_cpu.kernels.matmul import dot_for
from neurun_cpu.kernels.view import Coding, View
from neurun_cpu.lowering.homes import Home, margins_for, outset
from neurun_cpu.lowering.schedule import Schedule


def matmul_input(schedule: Schedule, node: Node) -> View:
    """With its margins, and if it is quantised, in the type that the dot product takes."""
    dot = dot_for(schedule.target, node.data.is_quantized)
    image, margins = schedule.view(node.data), margins_for(node)
    # Only the arena has the slack that lets the kernel read whole groups of integers.
    if image.coding and (image.dtype != dot.data or not image.buffer.in_arena):
        return outset(schedule.copied(image, dot.data, margins), margins)
    return schedule.padded(node.data, margins)


def in_dynamic_range(
    schedule: Schedule, node: Node, data: View, as_floats: bool = False
) -> tuple[View, Ranges | None]:
    """Float data for quantised weights, quantised row by row or image by image. Others as they are.

    The ranges broadcast against the layer's output. Margins change no range, as each includes 0.
    """
    if node.type != "hybrid":
        return data, None
    op, dot = node.op, dot_for(schedule.target, quantized=True)
    if isinstance(op, ops.FullyConnected):
        outer, asymmetric = data.shape[:-1], op.asymmetric_quantize_inputs
    else:
        outer, asymmetric = (
            data.shape[:1],
            not (isinstance(op, ops.Conv2D) and op.is_symmetric(node)),
        )
    rows = (math.prod(outer), data.size // math.prod(outer))
    source = (data if data.is_dense else schedule.copied(data, data.dtype)).reshaped(rows)
    if as_floats:
        result, ranges = _new(rows, data.dtype), None
    else:  # the coding says only that these are integers
        result = _new(rows, dot.data).recoded(Coding(1.0, 128 * (dot.data == np.int8)))
        ranges = Ranges(_new(rows[:1], np.dtype(np.float32)), _new(rows[:1], np.dtype(np.int32)))
    schedule.steps.append([quantize_rows(schedule.target, source, asymmetric, result, ranges)])
    each = (*outer, *[1] * (len(data.shape) - len(outer)))
    return result.reshaped(data.shape), ranges and Ranges(*(x.reshaped(each) for x in ranges))


def _new(shape: Shape, dtype: np.dtype[np.generic]) -> View:
    return Home.new(shape, dtype, None).view


def centered(node: Node, weights: Array) -> Array:
    """Floats as they are, and quantised weights as steps from zero."""
    quantization = node.inputs[1].info.quantization
    if quantization is None:
        return weights
    if node.type == "hybrid" and not quantization.zero_points[0]:
        weights = weights.view(np.int8)  # old files label them uint8
    return np.subtract(weights, quantization.zero_points[0], dtype=np.int16)


def bias_values(node: Node) -> Array:
    bias = ops.bias_of(node)
    return bias.constant.ravel() if bias else np.zeros(node.output.shape[-1], np.int32)


def sum_scales(node: Node) -> Array:
    """The real value of one unit of each channel's sum, besides any dynamic range."""
    scales = np.ones(node.output.shape[-1])
    for operand in (node.data, node.inputs[1]):
        scales *= operand.quantization.scales if operand.is_quantized else 1
    return scales
