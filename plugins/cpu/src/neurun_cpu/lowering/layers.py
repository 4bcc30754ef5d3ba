"""Rules for the ops that have weights."""

from functools import partial

import numpy as np

from neurun.ir import Array, Node, NodeOf, Sweep, ops
from neurun_cpu.kernels.depthwise import depthwise, pack_depthwise
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.matmul import Matmul, Patches, dot_for
from neurun_cpu.kernels.view import View
from neurun_cpu.kernels.weights import PackedWeights
from neurun_cpu.lowering.homes import margins_for, outset
from neurun_cpu.lowering.schedule import Schedule


def lower_conv(schedule: Schedule, node: NodeOf[ops.Convolution]) -> None:
    image, epilogue = _matmul_input(schedule, node), schedule.epilogue()
    groups = node.op.groups(node) if isinstance(node.op, ops.Conv2D) else 1
    depth, units = image.shape[3] // groups, node.output.shape[3] // groups
    kernels = []
    for group in range(groups):
        patches = _patches(image.sliced(3, group * depth, depth), *node.op.sweeps(node))
        part = epilogue.with_views([x.sliced(3, group * units, units) for x in epilogue.views])
        kernels.append(_matmul(schedule, node, patches, part, group * units))
    schedule.write(*kernels)


def lower_fully_connected(schedule: Schedule, node: Node) -> None:
    data, shape = _matmul_input(schedule, node), (*node.output.shape[:-1], node.inputs[1].shape[1])
    if data.shape != shape:
        data = (data if data.is_dense else schedule.copied(data, data.dtype)).reshaped(shape)
    schedule.write(_matmul(schedule, node, Patches(data), schedule.epilogue()))


def lower_depthwise(schedule: Schedule, node: NodeOf[ops.DepthwiseConv2D]) -> None:
    if node.inputs[0].shape[3] == 1:  # which makes it an ordinary convolution
        return lower_conv(schedule, node)
    image, target = schedule.padded(node.inputs[0], margins_for(node)), schedule.target
    if (multiplier := node.op.multiplier(node)) > 1:
        repeated = image.with_new_axes([4]).broadcast_to((*image.shape, multiplier))
        shape = (*image.shape[:3], node.output.shape[3])
        image = schedule.copied(repeated, image.dtype).reshaped(shape)
    weights = _steps(node, node.inputs[1].constant[0])
    pack = partial(pack_depthwise, weights, target.lanes)
    packed = schedule.weights.get(node.inputs[1], "depthwise", pack)
    bias = _bias(node)
    if image.coding:
        bias = bias - image.coding.zero * weights.sum((0, 1), np.int64)
    sweeps, epilogue = node.op.sweeps(node), schedule.epilogue()
    return schedule.write(depthwise(target, image, sweeps, packed, bias, _scales(node), epilogue))


def _matmul_input(schedule: Schedule, node: Node) -> View:
    dot = dot_for(schedule.target, node.inputs[0].is_quantized)
    image, margins = schedule.view(node.inputs[0]), margins_for(node)
    # Only the arena has the slack that lets the kernel read whole groups of integers.
    if image.coding and (image.dtype != dot.data or not image.buffer.in_arena):
        return outset(schedule.copied(image, dot.data, margins), margins)
    return schedule.padded(node.inputs[0], margins)


def _patches(padded: View, rows: Sweep, columns: Sweep) -> Patches:
    (batch, _, _, depth), (image, row, column, _) = padded.shape, padded.strides
    taps = [(rows.kernel, row * rows.dilation), (columns.kernel, column * columns.dilation)]
    run = depth
    while taps and (taps[-1][0] == 1 or taps[-1][1] == run):  # neighbouring taps form one run
        run *= taps.pop()[0]
    shape = (batch, rows.output, columns.output, run)
    strides = (image, row * rows.stride, column * columns.stride, 1)
    return Patches(padded.restrided(shape, strides), tuple(taps))


def _matmul(
    schedule: Schedule, node: Node, patches: Patches, epilogue: Epilogue, first: int = 0
) -> Kernel:
    """Computes the output channels from `first` that the epilogue covers."""
    target, weights = schedule.target, node.inputs[1]
    count, run = epilogue.destination.shape[-1], patches.first_runs.shape[-1]
    channels = slice(first, first + count)
    channel_axis = 3 if isinstance(node.op, ops.DepthwiseConv2D) else 0

    def pack() -> PackedWeights:
        values = np.moveaxis(weights.constant, channel_axis, 0)[channels].reshape(count, -1, run)
        dot = dot_for(target, weights.is_quantized)
        return PackedWeights.pack(_steps(node, values), dot, target.lanes)

    packed = schedule.weights.get(weights, ("matmul", channel_axis, first, count, run), pack)
    bias, scales = _bias(node)[channels], _scales(node)[channels]
    return Matmul(target, patches, packed, bias, scales, epilogue).generate()


def _steps(node: Node, weights: Array) -> Array:
    """Floats as they are, and quantised weights as steps from zero."""
    if quantization := node.inputs[1].info.quantization:
        return np.subtract(weights, quantization.zero_points[0], dtype=np.int16)
    return weights


def _bias(node: Node) -> Array:
    bias = node.optional_input(2)
    return bias.constant.ravel() if bias else np.zeros(node.output.shape[-1], np.int32)


def _scales(node: Node) -> Array:
    """The real value of one unit of each channel's sum."""
    data, weights = node.inputs[:2]
    scales = np.ones(node.output.shape[-1])
    if data.is_quantized:
        scales *= np.multiply(data.quantization.scale, weights.quantization.scales)
    return scales
