"""Rules for the ops that have weights."""

from functools import partial
from itertools import product

import numpy as np

from neurun.ir import Node, NodeOf, Sweep, ops
from neurun_cpu.kernels.depthwise import depthwise, pack_depthwise
from neurun_cpu.kernels.dynamic_range import Ranges
from neurun_cpu.kernels.elementwise import elementwise
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.matmul import Matmul, Patches, dot_for
from neurun_cpu.kernels.view import View
from neurun_cpu.kernels.weights import PackedWeights
from neurun_cpu.lowering.homes import margins_for
from neurun_cpu.lowering.layer_operands import (
    bias_values,
    centered,
    in_dynamic_range,
    matmul_input,
    sum_scales,
)
from neurun_cpu.lowering.schedule import Schedule


def lower_conv(schedule: Schedule, node: NodeOf[ops.Convolution]) -> None:
    image, ranges = in_dynamic_range(schedule, node, matmul_input(schedule, node))
    epilogue = schedule.epilogue()
    groups = node.op.groups(node) if isinstance(node.op, ops.Conv2D) else 1
    depth, units = image.shape[3] // groups, node.output.shape[3] // groups
    kernels = []
    for group in range(groups):
        patches = _patches(image.sliced(3, group * depth, depth), *node.op.sweeps(node))
        part = epilogue.with_views([x.sliced(3, group * units, units) for x in epilogue.views])
        kernels.append(_matmul(schedule, node, patches, part, ranges, group * units))
    schedule.write(*kernels)


def lower_transposed(schedule: Schedule, node: NodeOf[ops.TransposeConv]) -> None:
    """The output pixels that are a stride apart come from an ordinary convolution."""
    padded, ranges = in_dynamic_range(schedule, node, matmul_input(schedule, node))
    image, epilogue = padded.inset(margins_for(node)), schedule.epilogue()
    rows, columns = node.op.sweeps(node, node.output.shape)
    kernels = []
    for y, x in product(rows.phases(), columns.phases()):
        start = image.inset([(0, 0), (-y.sweep.before, 0), (-x.sweep.before, 0)])
        views = [
            v.stepped(1, y.first, rows.stride).stepped(2, x.first, columns.stride)
            for v in epilogue.views
        ]
        patches, part = _patches(start, y.sweep, x.sweep), epilogue.with_views(views)
        if y.taps and x.taps:
            kernels.append(_matmul(schedule, node, patches, part, ranges, taps=(y.taps, x.taps)))
        else:  # the stride steps over these pixels, which get only the bias
            bias = bias_values(node) * (sum_scales(node) if node.data.is_quantized else 1)
            source = View.of_constant(bias.astype(np.float32)).broadcast_to(part.destination.shape)
            kernels.append(elementwise(schedule.target, source, part))
    schedule.write(*kernels)


def lower_fully_connected(schedule: Schedule, node: Node) -> None:
    data, shape = matmul_input(schedule, node), (*node.output.shape[:-1], node.inputs[1].shape[1])
    if data.shape != shape:
        data = (data if data.is_dense else schedule.copied(data, data.dtype)).reshaped(shape)
    data, ranges = in_dynamic_range(schedule, node, data)
    schedule.write(_matmul(schedule, node, Patches(data), schedule.epilogue(), ranges))


def lower_depthwise(schedule: Schedule, node: NodeOf[ops.DepthwiseConv2D]) -> None:
    if node.data.shape[3] == 1:  # which makes it an ordinary convolution
        return lower_conv(schedule, node)
    image, target = schedule.padded(node.data, margins_for(node)), schedule.target
    image, _ = in_dynamic_range(schedule, node, image, as_floats=True)
    if (multiplier := node.op.multiplier(node)) > 1:
        repeated = image.with_new_axes([4]).broadcast_to((*image.shape, multiplier))
        shape = (*image.shape[:3], node.output.shape[3])
        image = schedule.copied(repeated, image.dtype).reshaped(shape)
    weights, bias, scales = (
        centered(node, node.inputs[1].constant[0]),
        bias_values(node),
        sum_scales(node),
    )
    if image.coding:
        bias = bias - image.coding.zero * weights.sum((0, 1), np.int64)
    elif node.type == "hybrid":
        weights = (weights * scales).astype(np.float32)
    pack = partial(pack_depthwise, weights, target.lanes)
    packed = schedule.weights.get(node.inputs[1], ("depthwise", node.type), pack)
    sweeps, epilogue = node.op.sweeps(node), schedule.epilogue()
    return schedule.write(depthwise(target, image, sweeps, packed, bias, scales, epilogue))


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
    schedule: Schedule,
    node: Node,
    patches: Patches,
    epilogue: Epilogue,
    ranges: Ranges | None,
    first: int = 0,
    taps: tuple[range, ...] = (),
) -> Kernel:
    """Computes the output channels from `first` that the epilogue covers, with some or all taps."""
    target, weights, shape = schedule.target, node.inputs[1], epilogue.destination.shape
    count, run = shape[-1], patches.first_runs.shape[-1]
    channels = slice(first, first + count)
    channel_axis = 3 if isinstance(node.op, ops.DepthwiseConv2D) else 0

    def pack() -> PackedWeights:
        values = np.moveaxis(weights.constant, channel_axis, 0)[channels]
        for axis, kept in enumerate(taps, 1):
            values = values.take(kept, axis)
        dot = dot_for(target, weights.is_quantized)
        return PackedWeights.pack(centered(node, values.reshape(count, -1, run)), dot, target.lanes)

    packed = schedule.weights.get(weights, (node.type, channel_axis, first, count, run, taps), pack)
    bias, scales = bias_values(node)[channels], sum_scales(node)[channels]
    ranges = ranges and Ranges(*(view.broadcast_to(shape) for view in ranges))
    return Matmul(target, patches, packed, bias, scales, epilogue, ranges).generate()
