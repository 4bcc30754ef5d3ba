"""Brings a layer's data, weights, scales and bias into the forms that its kernels take."""

import math
from functools import partial

import numpy as np

from neurun.ir import Array, Node, NodeOf, Shape, Sweep, ops
from neurun_cpu.kernels.depthwise import depthwise, pack_depthwise, pixels_to_group
from neurun_cpu.kernels.dynamic_range import Ranges, quantize_rows
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.matmul import Patches, dot_for
from neurun_cpu.kernels.view import Coding, View
from neurun_cpu.lowering.homes import Home, margins_for, outset
from neurun_cpu.lowering.registry import keeps_type
from neurun_cpu.lowering.schedule import Schedule


def has_plain_weights(node: Node) -> bool:
    op, weights, coding = node.op, node.inputs[1], node.inputs[1].info.quantization
    return (
        keeps_type(node)
        and weights.info.size > 0
        and all(operand.is_constant for operand in (weights, ops.bias_of(node)) if operand)
        and (not coding or (not coding.blocks and len(set(coding.zero_points)) == 1))
        and not (isinstance(op, ops.FullyConnected) and (op.quant_spec or op.weights_format))
    )


def as_rows(schedule: Schedule, node: Node, data: View) -> View:
    """The data of a fully connected layer, with the output's leading axes."""
    shape = (*node.output.shape[:-1], node.inputs[1].shape[1])
    if data.shape == shape:
        return data
    return (data if data.is_dense else schedule.copied(data, data.dtype)).reshaped(shape)


def patches_of(padded: View, rows: Sweep, columns: Sweep) -> Patches:
    (batch, _, _, depth), (image, row, column, _) = padded.shape, padded.strides
    taps = [(rows.kernel, row * rows.dilation), (columns.kernel, column * columns.dilation)]
    run = depth
    while taps and (taps[-1][0] == 1 or taps[-1][1] == run):  # neighbouring taps form one run
        run *= taps.pop()[0]
    shape = (batch, rows.output, columns.output, run)
    strides = (image, row * rows.stride, column * columns.stride, 1)
    return Patches(padded.restrided(shape, strides), tuple(taps))


def depthwise_kernel(
    schedule: Schedule,
    node: NodeOf[ops.Convolution],
    padded: View,
    weights: Array,
    bias: Array,
    epilogue: Epilogue,
) -> Kernel:
    if (multiplier := node.output.shape[3] // padded.shape[3]) > 1:
        repeated = padded.with_new_axes([4]).broadcast_to((*padded.shape, multiplier))
        shape = (*padded.shape[:3], node.output.shape[3])
        padded = schedule.copied(repeated, padded.dtype).reshaped(shape)
    target, sweeps = schedule.target, node.op.sweeps(node)
    group = pixels_to_group(padded, sweeps[1], target.lanes)
    dtype = np.int32 if node.type == "qint16" else np.float32
    pack = partial(pack_depthwise, weights, target.lanes, group, dtype)
    packed = schedule.weights.get(node.inputs[1], ("depthwise", node.type, group), pack)
    return depthwise(target, padded, sweeps, packed, bias, sum_scales(node), epilogue)


def matmul_input(schedule: Schedule, node: Node) -> View:
    """With its margins, and if it is quantised, in the type that the dot product takes."""
    is_wide = node.type == "qint16"
    dot = schedule.target.pair_dot if is_wide else dot_for(schedule.target, node.data.is_quantized)
    image, margins = schedule.view(node.data), margins_for(node)
    # Only the arena has the slack that lets the kernel read whole groups of integers.
    if node.data.is_quantized and (image.dtype != dot.data or not image.buffer.in_arena):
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
