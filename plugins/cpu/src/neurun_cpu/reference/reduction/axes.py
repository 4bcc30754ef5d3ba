"""Reductions and running sums along axes."""

import numpy as np

from neurun import InputError
from neurun.ir import Array, NodeOf, ops
from neurun.ir.fixed_point import Multiplier, centered, stored
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.reduction.types import NATIVE_FLOATS, NUMBERS, ORDERED
from neurun_cpu.reference.registry import BOOL, QUANTIZED, SIGNED, evaluates, implements

evaluates(ops.Sum, ops.ReduceProd, types=NUMBERS | BOOL)
evaluates(ops.ReduceMax, ops.ReduceMin, types=ORDERED | BOOL)
evaluates(ops.ReduceAny, ops.ReduceAll, types=BOOL)


@implements(ops.Mean, types=NATIVE_FLOATS, reject=output_like_data)
def float_mean(node: NodeOf[ops.Mean], data: Array, _: Array) -> Array:
    return np.asarray(_sums(node, data, np.float64) / node.op.count(node), data.dtype)


@implements(ops.Mean, types=SIGNED | {"uint8"}, reject=output_like_data)
def integer_mean(node: NodeOf[ops.Mean], data: Array, _: Array) -> Array:
    sums, count = _sums(node, data, np.int64), max(node.op.count(node), 1)
    return np.asarray((sums - np.fmod(sums, count)) // count, data.dtype)


@implements(ops.Mean, ops.Sum, types=QUANTIZED, reject=output_like_data)
def quantized_sum(node: NodeOf[ops.Reduce], data: Array, _: Array) -> Array:
    source, output, count = node.data.quantization, node.output, node.op.count(node)
    if count == 0:
        return np.zeros(output.shape, output.dtype)
    rescale = Multiplier.nearest(source.scale / output.quantization.scale)
    if isinstance(node.op, ops.Mean):
        # The division joins the multiplier, which first gains as many bits as the division takes.
        bits = min(count.bit_length() - 1, 32, 31 + int(rescale.exponent))
        rescale = Multiplier((rescale.mantissa << bits) // count, rescale.exponent - bits)
    return stored(rescale.times(_sums(node, data, np.int64) - count * source.zero_point), output)


def _sums(node: NodeOf[ops.Reduce], data: Array, dtype: type[np.generic]) -> Array:
    return np.asarray(data.sum(node.op.axes(node), dtype)).reshape(node.output.shape)


@implements(ops.ReduceProd, types={"qint8", "qint16"}, reject=output_like_data)
def quantized_product(node: NodeOf[ops.ReduceProd], data: Array, _: Array) -> Array:
    """Each factor takes an equal share of the rescaling, and is rounded before the next."""
    output, axes, count = node.output, node.op.axes(node), node.op.count(node)
    if count == 0:
        return output.quantization.quantize(np.ones(output.shape), output.dtype)
    share = node.data.quantization.scale / output.quantization.scale ** (1 / count)
    rescale = Multiplier.nearest(share)
    factors = np.moveaxis(centered(data, node.data), axes, range(len(axes)))
    product, *others = factors.reshape(count, *output.shape)
    for factor in others:
        product = rescale.times_wide(product * factor).clip(-(2**31), 2**31 - 1)
    return stored(rescale.times_wide(product), output)


@implements(ops.CumSum, types=NUMBERS, reject=output_like_data)
def cumulative_sum(node: NodeOf[ops.CumSum], data: Array, axis_input: Array) -> Array:
    axis = axis_input.item()
    if not -data.ndim <= axis < data.ndim:
        raise InputError(f"axis {axis} is outside a tensor of rank {data.ndim}")
    sums = np.zeros_like(data)
    source, target = (x.swapaxes(0, axis)[:: -1 if node.op.reverse else 1] for x in (data, sums))
    if node.op.exclusive:
        source, target = source[:-1], target[1:]
    np.cumsum(source, 0, data.dtype, out=target)
    return sums
