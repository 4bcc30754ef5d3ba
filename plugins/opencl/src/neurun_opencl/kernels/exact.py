"""Kernels for 16-bit results, which must equal LiteRT's. Their arithmetic is all in integers."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add, and_

import numpy as np

from neurun.ir import Activation, Array, Node, NodeOf, Sweep, ops
from neurun.ir.fixed_point import Multiplier
from neurun.ir.fixed_tables import SUM_BITS, wide_reciprocals
from neurun.plugin import merge_axes
from neurun_opencl.codegen.grid import each_team, each_vector
from neurun_opencl.codegen.kernel import Kernel, unravel
from neurun_opencl.codegen.tuning import Tuning
from neurun_opencl.codegen.value import Int, Value
from neurun_opencl.codegen.view import Flat, Place, View
from neurun_opencl.kernels import integers
from neurun_opencl.kernels.elementwise import each_place
from neurun_opencl.kernels.integers import load, saturated, shift_right, store
from neurun_opencl.kernels.product import is_inside


def requantize(tuning: Tuning, node: Node, source: View, destination: View) -> Kernel:
    k, (source, destination) = Kernel(tuning), merge_axes([source, destination])
    factor = node.data.quantization.scale / node.output.quantization.scale
    mantissa, exponent = map(int, Multiplier.nearest(factor))
    for place, width in each_place(k, destination):
        steps = load(k, source, place, width)
        if node.output.dtype.itemsize == 4 and exponent > 0:  # `times` would saturate early
            steps = integers.shift_up(steps * mantissa, 31 - exponent)
        else:
            steps = integers.times(k, steps, factor)
        store(k, destination, place, steps, node.output)
    return k


def convolution(
    tuning: Tuning,
    node: Node,
    image: View,
    sweeps: Sequence[Sweep],
    weights: View,
    bias: View,
    rescale: Callable[[Kernel, Value, Int], Value],
    destination: View,
) -> Kernel:
    """The weights are [*kernel, channel of a group, unit]. `rescale` takes sums and their unit."""
    k, (*grid, units), depth = Kernel(tuning), destination.shape, weights.shape[-2]
    groups = image.shape[-1] // depth
    is_depthwise = groups == units and depth == 1
    width = tuning.width_for(units) if groups == 1 or is_depthwise else 1
    for pixel, unit in each_vector(k, math.prod(grid), units, width, weights.size // units):
        total, first = k.let(load(k, bias, [unit], width)), unit // (units // groups) * depth
        for tap, place in _each_tap(k, pixel, grid, sweeps):
            for channel in k.loop(0, depth):
                value = k.load(image, [*place, first + channel], width if is_depthwise else 1)
                product = k.load(weights, [*tap, channel, unit], width) * value.astype("int")
                k.assign(total, total + product.astype("long"))
        activation = getattr(node.op, "activation", Activation.NONE)
        steps = rescale(k, total, unit)
        store(k, destination, [Flat(pixel, len(grid)), unit], steps, node.output, activation)
    return k


def _each_tap(
    k: Kernel, pixel: Int, grid: Sequence[int], sweeps: Sequence[Sweep]
) -> Iterator[tuple[Place, Place]]:
    """The places in the window and in the image, without those in the padding."""
    n, *position = map(k.let, unravel(pixel, grid))
    kernel = [sweep.kernel for sweep in sweeps]
    for step in k.loop(0, math.prod(kernel)):
        axes = zip(position, unravel(step, kernel), sweeps, strict=True)
        under = [k.let(x * s.stride + tap * s.dilation - s.before) for x, tap, s in axes]
        conditions = [c for x, s in zip(under, sweeps, strict=True) for c in is_inside(x, s)]
        with k.when(reduce(and_, conditions, Value("1"))):
            yield [Flat(step, len(kernel))], [n, *under]


def average_pool(
    tuning: Tuning,
    node: NodeOf[ops.AvgPool2D],
    image: View,
    sweeps: Sequence[Sweep],
    destination: View,
) -> Kernel:
    k, (*grid, channels) = Kernel(tuning), destination.shape
    width, window = tuning.width_for(channels), math.prod(sweep.kernel for sweep in sweeps)
    for pixel, channel in each_vector(k, math.prod(grid), channels, width, window):
        total, count = k.let(Value.of(0, "long", width)), k.let(Value.of(0, "long"))
        for _, place in _each_tap(k, pixel, grid, sweeps):
            k.assign(total, total + load(k, image.as_integers, [*place, channel], width))
            k.assign(count, count + 1)
        average = (total + integers.sign(total) * (count >> 1)) / count
        steps, activation = average - node.output.quantization.zero_point, node.op.activation
        store(k, destination, [Flat(pixel, len(grid)), channel], steps, node.output, activation)
    return k


def softmax(tuning: Tuning, node: Node, source: View, powers: Array, destination: View) -> Kernel:
    """`powers` has the exponential for each gap below the peak of a row."""
    k, (*rows, length), is_wide = Kernel(tuning), source.shape, node.data.dtype == np.int16
    table = View.of_constant(powers.astype(np.int32))
    for team in each_team(k, math.prod(rows), length):
        outer = Flat(team.job, len(rows))
        peak, total = k.let(load(k, source, [outer, 0])), k.let(Value.of(0, "long"))
        for step in team.share(length):
            k.assign(peak, peak.call("max", load(k, source, [outer, step])))
        peak = team.combined(peak, lambda a, b: a.call("max", b))
        for step in team.share(length):
            power = load(k, table, [peak - load(k, source, [outer, step])])
            k.assign(total, total + shift_right(k, power, 0 if is_wide else SUM_BITS))
        share = (_wide_share if is_wide else _share)(k, team.combined(total, add))
        for step in team.share(length):
            power = load(k, table, [peak - load(k, source, [outer, step])])
            store(k, destination, [outer, step], share(power), node.output)
    return k


def _share(k: Kernel, total: Value) -> Callable[[Value], Value]:
    length = k.let(64 - total.call("clz"))
    reciprocal = integers.one_over_one_plus(k, (total << 32 >> length) - 2**31)
    bits = length + (SUM_BITS - 17)
    return lambda power: integers.shift_up(integers.high_product(reciprocal, power), bits)


def _wide_share(k: Kernel, total: Value) -> Callable[[Value], Value]:
    length, words = k.let(64 - total.call("clz")), np.arange(-(2**15), 2**15)
    word = saturated(integers.shift_up(total << 31 >> length, 14) - 3 * 2**15, 16)
    table = View.of_constant(wide_reciprocals(words).astype(np.int16))
    reciprocal = k.let(load(k, table, [word + 2**15]))
    return lambda power: integers.shift_up(power * reciprocal, length - 1)
