"""An integer SVDF after its features' sums: it pushes them into the state, and weighs that."""

from operator import add
from typing import NamedTuple

import numpy as np

from neurun.ir import Array, NodeOf, ops
from neurun_cpu.codegen.index import Int
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.integers import LEVEL_OF_ZERO, saturated, saturated_sum, times
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.view import View

_CYCLES_PER_FILTER = 10


class Filters(NamedTuple):
    """Each view is [batch, position]."""

    sums: View  # of the features; the kernel overwrites them
    before: View  # the state
    after: View
    outputs: View


def svdf(target: Target, node: NodeOf[ops.SVDF], views: Filters, bias: Array) -> Kernel:
    """As in LiteRT, RELU is left to the output's range."""
    weights = View.of_constant(np.ascontiguousarray(node.inputs[2].constant).ravel())
    (batch, units), (to_state, to_output) = views.outputs.shape, node.op.factors(node)
    k = Kernel(target, batch, views.sums.size * _CYCLES_PER_FILTER + views.after.size / 8)
    biases, zero = k.per_channel(bias, units, np.int32), node.outputs[0].quantization.zero_point
    for row in k.each_unit():
        _push(k, views, row, to_state)
        _weigh(k, views, row, weights)
        for start, count in k.blocks(units, k.lanes):
            total = k.at(views.sums, [row, start]).load(count).resized(k.lanes)
            total = times(total + (biases + start).load(k.lanes), to_output)
            level = saturated_sum(total, zero, 8) + LEVEL_OF_ZERO
            stored = numbers.to_memory(level, views.outputs.dtype)
            k.at(views.outputs, [row, start]).store(stored.resized(count))
    return k


def _push(k: Kernel, views: Filters, row: Int, factor: float) -> None:
    """All the state moves along by one, and then each filter's last place gets its feature."""
    filters, size = views.sums.shape[1], views.after.shape[1]
    for start, count in k.blocks(size - 1, 2 * k.lanes):
        k.at(views.after, [row, start]).store(k.at(views.before, [row, start + 1]).load(count))
    for start, count in k.blocks(filters, k.lanes):
        sums = k.at(views.sums, [row, start])
        sums.store(saturated(times(sums.load(count).resized(k.lanes), factor), 16).resized(count))
    for index in k.range(0, filters):
        feature = k.at(views.sums, [row, index]).load().astype(np.int16)
        k.at(views.after, [row, (index + 1) * (size // filters) - 1]).store(feature)


def _weigh(k: Kernel, views: Filters, row: Int, weights: View) -> None:
    units = views.outputs.shape[1]
    length = weights.size // units
    lanes = min(k.lanes, 1 << (length - 1).bit_length())
    for unit in k.range(0, units):
        sums = [k.splat(0, np.int32).resized(lanes)]
        for start, count in k.blocks(length, lanes, sums):
            place = unit * length + start
            pointers = k.at(views.after, [row, place]), k.at(weights, [place])
            state, weight = (x.load(count).resized(lanes).astype(np.int32) for x in pointers)
            sums[0] += state * weight
        k.at(views.sums, [row, unit]).store(sums[0].reduce(add).resized(1))
