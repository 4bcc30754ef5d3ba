"""Rules for the ops that have weights."""

import numpy as np

from neurun.ir import Array, Node, NodeOf, Sweep, ops
from neurun_cpu.kernels.depthwise import depthwise, pack_depthwise
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.matmul import Patches, dot_for, matmul
from neurun_cpu.kernels.view import View
from neurun_cpu.kernels.weights import PackedWeights
from neurun_cpu.lowering.homes import margins_for
from neurun_cpu.lowering.schedule import Schedule


def lower_conv(schedule: Schedule, node: NodeOf[ops.Convolution]) -> None:
    image, epilogue = _matmul_input(schedule, node), schedule.epilogue()
    groups = node.op.groups if isinstance(node.op, ops.Conv2D) else 1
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
    if node.op.multiplier > 1:
        repeated = image.with_new_axes([4]).broadcast_to((*image.shape, node.op.multiplier))
        image = schedule.copied(repeated, image.dtype).reshaped(
            (*image.shape[:3], node.output.shape[3])
        )
    weights = _weights(node)[0]
    packed = schedule.weights.get(
        node.inputs[1], "depthwise", lambda: pack_depthwise(weights, target.lanes)
    )
    bias = _bias(node)
    if image.coding:
        bias = bias - image.coding.zero * weights.sum((0, 1), np.int64)
    sweeps, epilogue = node.op.sweeps(node), schedule.epilogue()
    return schedule.write(depthwise(target, image, sweeps, packed, bias, _scales(node), epilogue))


def _matmul_input(schedule: Schedule, node: Node) -> View:
    dot = dot_for(schedule.target, node.inputs[0].is_quantized)
    return schedule.padded(node.inputs[0], margins_for(node), dot.data)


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
    target, count, run = (
        schedule.target,
        epilogue.destination.shape[-1],
        patches.first_runs.shape[-1],
    )
    channels, dot = slice(first, first + count), dot_for(target, node.inputs[0].is_quantized)
    is_depthwise = isinstance(node.op, ops.DepthwiseConv2D)

    def pack() -> PackedWeights:
        weights = (
            _weights(node, channels) if not is_depthwise else np.moveaxis(_weights(node), 3, 0)
        )
        return PackedWeights.pack(weights.reshape(count, -1, run), dot, target.lanes)

    packed = schedule.weights.get(node.inputs[1], ("matmul", is_depthwise, first, count, run), pack)
    return matmul(target, patches, packed, _bias(node)[channels], _scales(node)[channels], epilogue)


def _weights(node: Node, part: slice = slice(None)) -> Array:
    """Floats, or steps from zero."""
    weights = node.inputs[1]
    if not weights.is_quantized:
        return weights.constant[part]
    return np.subtract(weights.constant[part], weights.quantization.zero_points[0], dtype=np.int16)


def _bias(node: Node) -> Array:
    bias = node.optional_input(2)
    return bias.constant.ravel() if bias else np.zeros(node.output.shape[-1], np.int32)


def _scales(node: Node) -> Array:
    """The real value of one unit of each channel's sum."""
    data, weights = node.inputs[:2]
    scales = (
        np.multiply(data.quantization.scale, weights.quantization.scales)
        if data.is_quantized
        else 1.0
    )
    return np.broadcast_to(scales, node.output.shape[-1])
