"""The ops that have weights."""

import math
from functools import partial
from itertools import product

import numpy as np

from neurun.ir import Array, Node, NodeOf, ops
from neurun_cpu.kernels.dynamic_range import Ranges
from neurun_cpu.kernels.elementwise import elementwise
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.matmul import Matmul, Patches, dot_for
from neurun_cpu.kernels.scaling import Results
from neurun_cpu.kernels.thin import pack_thin, suits_thin, thin
from neurun_cpu.kernels.view import View
from neurun_cpu.kernels.weights import PackedWeights, fits
from neurun_cpu.lowering.homes import is_depthwise, margins_for
from neurun_cpu.lowering.layer_operands import (
    as_rows,
    bias_values,
    centered,
    depthwise_kernel,
    has_plain_weights,
    in_dynamic_range,
    matmul_input,
    patches_of,
    sum_scales,
)
from neurun_cpu.lowering.registry import MOST_KERNELS, REALS, lowers
from neurun_cpu.lowering.schedule import Schedule
from neurun_cpu.lowering.winograd import choose_tiling, lower_winograd


def _is_plain(node: Node) -> bool:
    weights, bias = node.inputs[1], ops.bias_of(node)
    return (
        has_plain_weights(node)
        and (weights.dtype == node.data.dtype or node.type == "hybrid")
        and (not bias or bias.dtype == (np.int32 if node.data.is_quantized else np.float32))
        and _sums_fit(node)
    )


def _sums_fit(node: Node) -> bool:
    """In an int32, whatever the data. The weights are read only if their count leaves a doubt."""
    weights = node.inputs[1]
    if not weights.is_quantized or is_depthwise(node):  # which adds up floats
        return True
    bias = bias_values(node) if node.data.is_quantized else np.zeros(1)
    room = (2**31 - 1 - np.abs(bias, dtype=np.float64)) / 255
    if weights.info.size // node.output.shape[-1] * 255 <= room.min():
        return True
    channels = np.moveaxis(weights.constant, _channel_axis(node), 0)
    sizes = [np.abs(centered(node, x)).sum(dtype=np.int64) for x in channels]
    return bool((sizes <= room).all())


def _channel_axis(node: Node) -> int:
    return 3 if isinstance(node.op, ops.DepthwiseConv2D) else 0


def _has_few_phases(node: NodeOf[ops.TransposeConv]) -> bool:
    sweeps = node.op.sweeps(node, node.output.shape)
    return _is_plain(node) and math.prod(sweep.stride for sweep in sweeps) <= MOST_KERNELS


def _has_few_groups(node: NodeOf[ops.Convolution]) -> bool:
    return _is_plain(node) and (is_depthwise(node) or _groups(node) <= MOST_KERNELS)


def _groups(node: NodeOf[ops.Convolution]) -> int:
    return node.op.groups(node) if isinstance(node.op, ops.Conv2D) else 1


_layer = partial(lowers, types=REALS | {"hybrid"}, accepts=_is_plain, has_epilogue=True)


@_layer(ops.Conv2D, ops.DepthwiseConv2D, accepts=_has_few_groups)
def lower_conv(schedule: Schedule, node: NodeOf[ops.Convolution]) -> None:
    if is_depthwise(node):
        return _lower_depthwise(schedule, node)
    image, ranges = in_dynamic_range(schedule, node, matmul_input(schedule, node))
    epilogue, groups = schedule.epilogue(), _groups(node)
    if (
        isinstance(node.op, ops.Conv2D)
        and groups == 1
        and (tiling := choose_tiling(schedule, node))
    ):
        results = _results(node, epilogue, ranges, slice(None))
        return lower_winograd(schedule, node, tiling, image, results)
    depth, units = image.shape[3] // groups, node.output.shape[3] // groups
    kernels = []
    for group in range(groups):
        patches = patches_of(image.sliced(3, group * depth, depth), *node.op.sweeps(node))
        part = epilogue.with_views([x.sliced(3, group * units, units) for x in epilogue.views])
        kernels.append(_matmul(schedule, node, patches, part, ranges, group * units))
    return schedule.write(*kernels)


@_layer(ops.TransposeConv, accepts=_has_few_phases)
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
        patches, part = patches_of(start, y.sweep, x.sweep), epilogue.with_views(views)
        if y.taps and x.taps:
            kernels.append(_matmul(schedule, node, patches, part, ranges, taps=(y.taps, x.taps)))
        else:  # the stride steps over these pixels, which get only the bias
            bias = bias_values(node) * (sum_scales(node) if node.data.is_quantized else 1)
            source = View.of_constant(bias.astype(np.float32)).broadcast_to(part.destination.shape)
            kernels.append(elementwise(schedule.target, source, part))
    schedule.write(*kernels)


@_layer(ops.FullyConnected)
def lower_fully_connected(schedule: Schedule, node: Node) -> None:
    data = as_rows(schedule, node, matmul_input(schedule, node))
    data, ranges = in_dynamic_range(schedule, node, data)
    schedule.write(_matmul(schedule, node, Patches(data), schedule.epilogue(), ranges))


def _lower_depthwise(schedule: Schedule, node: NodeOf[ops.Convolution]) -> None:
    """It serves a convolution with a group for each channel too."""
    filters = node.inputs[1].constant
    filters = (
        filters[0]
        if isinstance(node.op, ops.DepthwiseConv2D)
        else np.moveaxis(filters[..., 0], 0, 2)
    )
    image = schedule.padded(node.data, margins_for(node))
    image, _ = in_dynamic_range(schedule, node, image, as_floats=True)
    weights, bias = centered(node, filters), bias_values(node)
    if image.coding:
        bias = bias - image.coding.zero * weights.sum((0, 1), np.int64)
    elif node.type == "hybrid":
        weights = (weights * sum_scales(node)).astype(np.float32)
    schedule.write(depthwise_kernel(schedule, node, image, weights, bias, schedule.epilogue()))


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
    channel_axis = _channel_axis(node)
    dot = dot_for(target, weights.is_quantized)
    results = _results(node, epilogue, ranges, channels)
    form = (node.type, channel_axis, first, count, run, taps)

    def values() -> Array:
        kept = np.moveaxis(weights.constant, channel_axis, 0)[channels]
        for axis, indices in enumerate(taps, 1):
            kept = kept.take(indices, axis)
        return centered(node, kept.reshape(count, -1, run))

    if suits_thin(target, dot, patches, count) and fits(dot, few := values()):
        filters = schedule.weights.get(
            weights, (*form, "thin"), partial(pack_thin, few, dot, target.lanes)
        )
        return thin(target, dot, patches, filters, results)
    packed = schedule.weights.get(
        weights, form, lambda: PackedWeights.pack(values(), dot, target.lanes)
    )
    return Matmul(target, patches, packed, results, schedule.job.threads).generate()


def _results(node: Node, epilogue: Epilogue, ranges: Ranges | None, channels: slice) -> Results:
    ranges = ranges and Ranges(*(view.broadcast_to(epilogue.destination.shape) for view in ranges))
    return Results(epilogue, bias_values(node)[channels], sum_scales(node)[channels], ranges)
