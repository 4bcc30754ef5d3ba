"""Layers with 16-bit data and 8-bit weights, bit for bit as in LiteRT.

The usual kernels leave sums in int32, and a second step rescales them in float64, which holds them
exactly.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from neurun.ir import Array, Node, NodeOf, ops
from neurun.ir.fixed_point import Multiplier
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.elementwise import mapped
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.matmul import Matmul, Patches
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.scaling import Results
from neurun_cpu.kernels.view import View
from neurun_cpu.kernels.weights import PackedWeights
from neurun_cpu.lowering.homes import Home, margins_for
from neurun_cpu.lowering.layer_operands import (
    as_rows,
    bias_values,
    depthwise_kernel,
    has_plain_weights,
    matmul_input,
    patches_of,
    sum_scales,
)
from neurun_cpu.lowering.registry import WIDE, lowers
from neurun_cpu.lowering.schedule import Schedule

_MOST_PRODUCTS = 2**31 // (2**15 * 2**7) - 1  # that surely add up within an int32
_LARGEST_SUM = 2**37  # which times a mantissa of 15 bits is still exact


def _is_plain(node: Node) -> bool:
    op, weights, bias = node.op, node.inputs[1], ops.bias_of(node)
    if not has_plain_weights(node) or weights.dtype != np.int8:
        return False
    if weights.quantization.zero_points[0] or node.data.quantization.zero_point:
        return False
    if isinstance(op, ops.Conv2D) and (op.groups(node) > 1 or not bias or bias.dtype != np.int64):
        return False  # with int32 sums, it rounds otherwise
    depth = op.multiply_adds(node) // node.output.info.size
    largest = depth * 2**22 + int(np.abs(bias_values(node), dtype=np.float64).max())
    factors = sum_scales(node) / node.output.quantization.scale
    in_range = largest < _LARGEST_SUM and factors.min() > 2**-31 and factors.max() < 2**14
    return bool(in_range) and math.prod(weights.shape[1:-1]) <= _MOST_PRODUCTS


@lowers(ops.Conv2D, ops.FullyConnected, types=WIDE, accepts=_is_plain)
def lower_dense(schedule: Schedule, node: NodeOf[ops.Conv2D | ops.FullyConnected]) -> None:
    """A deep layer goes in parts of its input channels."""
    target, weights, data = schedule.target, node.inputs[1], matmul_input(schedule, node)
    units, depth = weights.shape[0], weights.shape[-1]
    size = _MOST_PRODUCTS // (weights.info.size // (units * depth))
    if np.abs(weights.constant.reshape(units, -1), dtype=np.int32).sum(1).max() < 2**16:
        size = depth
    data = data if isinstance(node.op, ops.Conv2D) else as_rows(schedule, node, data)
    kernels, sums = [], []
    for first in range(0, depth, size):
        part = data.sliced(-1, first, min(size, depth - first))
        patches = Patches(part)
        if isinstance(node.op, ops.Conv2D):
            patches = patches_of(part, *node.op.sweeps(node))
        values = weights.constant[..., first : first + size].reshape(units, patches.runs, -1)
        pack = partial(PackedWeights.pack, values, target.pair_dot, target.lanes)
        packed = schedule.weights.get(weights, (node.type, first, patches.runs), pack)
        sums.append(_new_sums(node))
        kernels.append(Matmul(target, patches, packed, Results(sums[-1], np.zeros(1))).generate())
    schedule.steps.append(kernels)
    _rescale(schedule, node, [epilogue.destination for epilogue in sums])


@lowers(ops.DepthwiseConv2D, types=WIDE, accepts=_is_plain)
def lower_depthwise(schedule: Schedule, node: NodeOf[ops.DepthwiseConv2D]) -> None:
    image, sums = schedule.padded(node.data, margins_for(node)), _new_sums(node)
    weights, zeros = node.inputs[1].constant[0], np.zeros(node.output.shape[3])
    schedule.steps.append([depthwise_kernel(schedule, node, image, weights, zeros, sums)])
    _rescale(schedule, node, [sums.destination])


def _new_sums(node: Node) -> Epilogue:
    return Epilogue(Home.new(node.output.shape, np.dtype(np.int32), None).view, Rounding(None))


def _rescale(
    schedule: Schedule, node: NodeOf[ops.Convolution | ops.FullyConnected], sums: Sequence[View]
) -> None:
    output, is_conv = node.output, isinstance(node.op, ops.Convolution)
    factors, zero = sum_scales(node) / output.quantization.scale, output.quantization.zero_point
    if is_conv:
        mantissas, shifts, _ = Multiplier.nearest(factors).narrowed()
        factors = np.ldexp(mantissas.astype(np.float64), -shifts)
    low, high = (bound - zero for bound in node.op.activation.bounds(output))

    def rescaled(k: Kernel, factor: Value, total: Value, *parts: Value) -> Value:
        for part in parts:
            total += part.astype(np.float64)
        if is_conv:  # halves go up
            steps = total.multiply_add(factor, 0.5).intrinsic("floor")
        else:
            steps = total * factor
            steps += steps.like(0.5 - 2**-54).intrinsic("copysign", steps)
        steps = steps.where(steps > low, low)
        return steps.where(steps < high, high).astype(np.int32) + zero

    def table(values: Array) -> View:
        return View.of_constant(values.astype(np.float64)).broadcast_to(output.shape)

    sources = [table(factors), table(bias_values(node)), *sums]
    schedule.write(mapped(schedule.target, sources, schedule.destination, rescaled))
