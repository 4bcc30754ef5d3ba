"""Rules for the nodes that read or write quantised values of over 8 bits."""

import math
from functools import partial
from typing import Any

import numpy as np

from neurun.ir import Array, Node, NodeOf, Sweep, fixed_tables, ops
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels import exact
from neurun_opencl.kernels.integers import times_double, times_wide
from neurun_opencl.lowering.limits import have_type, reject_unless_constant, wrong_types
from neurun_opencl.lowering.matrices import derived
from neurun_opencl.lowering.operands import centered
from neurun_opencl.lowering.reductions import reject_normalization_options
from neurun_opencl.lowering.schedule import Schedule

_LONGEST_SOFTMAX = 4095  # whose sum is sure to fit its 32 bits
_LARGEST_WINDOW = 2**16


def applies(node: Node) -> bool:
    return any(x.type in ("qint16", "qint32") for x in (node.data, *node.outputs[:1]))


def _reject_unless(node: Node, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> str | None:
    fits = all(
        x.type in names
        and have_type(x.type, x)
        and x.quantization.scale > 0
        and not x.quantization.bits
        for x, names in [(node.data, inputs), (node.output, outputs)]
    )
    return None if fits else wrong_types(node)


def reject_quantize(node: Node) -> str | None:
    types = ("qint8", "quint8", "qint16")
    if reason := _reject_unless(node, types, (*types, "qint32")):
        return reason
    is_modest = node.data.quantization.scale < 2**30 * node.output.quantization.scale
    return None if is_modest else "its scales differ by a factor of 2**30 or more"


def lower_quantize(schedule: Schedule, node: Node) -> None:
    destination = schedule.room_as_in_the_file(node.output)  # a float cannot hold 32 bits
    schedule.add(exact.requantize(schedule.tuning, node, schedule.view(node.data), destination))


def reject_layer(node: NodeOf[Any]) -> str | None:
    op, weights, bias = node.op, node.inputs[1], ops.bias_of(node)
    is_plain = not isinstance(op, ops.FullyConnected) or not (op.weights_format or op.quant_spec)
    fits = weights.type == "qint8" and not weights.quantization.blocks and is_plain
    if not fits or (bias.dtype != np.int64 if bias else isinstance(op, ops.Conv2D)):
        return "with 16 bits, it needs plain int8 weights and an int64 bias"
    return _reject_unless(node, ("qint16",), ("qint16",)) or reject_unless_constant(
        "weights and bias", *filter(None, [weights, bias])
    )


def lower_layer(schedule: Schedule, node: NodeOf[Any]) -> None:
    op, operand, bias = node.op, node.inputs[1], ops.bias_of(node)
    image, destination, units = (
        schedule.view(node.data),
        schedule.destination,
        node.output.shape[-1],
    )
    is_matrix = isinstance(op, ops.FullyConnected)
    sweeps: list[Sweep] = [] if is_matrix else list(op.sweeps(node))
    if is_matrix:
        rows = math.prod(destination.shape[:-1])
        image = schedule.reshaped(image, (rows, operand.shape[1]))
        destination = destination.reshaped((rows, units))

    def arranged() -> Array:
        if isinstance(op, ops.DepthwiseConv2D):
            return np.moveaxis(centered(node), 0, 2)
        return np.moveaxis(centered(node), 0, -1)

    weights = schedule.view(derived(schedule, operand, ("exact", op.name), arranged))
    offsets = View.of_constant(bias.constant.ravel() if bias else np.zeros(units, np.int64))
    scales = operand.quantization.arrays[0].astype(np.float64) * node.data.quantization.scale
    factors = np.broadcast_to(scales / node.output.quantization.scale, units)
    rescale = partial(times_double if is_matrix else times_wide, factors)
    schedule.add(
        exact.convolution(
            schedule.tuning, node, image, sweeps, weights, offsets, rescale, destination
        )
    )


def reject_average_pool(node: NodeOf[ops.AvgPool2D]) -> str | None:
    if math.prod(sweep.kernel for sweep in node.op.sweeps(node)) > _LARGEST_WINDOW:
        return f"with 16 bits, its window can have at most {_LARGEST_WINDOW} pixels"
    return _reject_unless(node, ("qint16",), ("qint16",))


def lower_average_pool(schedule: Schedule, node: NodeOf[ops.AvgPool2D]) -> None:
    image, sweeps = schedule.view(node.data), node.op.sweeps(node)
    schedule.add(exact.average_pool(schedule.tuning, node, image, sweeps, schedule.destination))


def reject_max_pool(node: Node) -> str | None:
    return _reject_unless(node, ("qint16",), ("qint16",))


def reject_softmax(node: NodeOf[ops.Softmax]) -> str | None:
    if reason := _reject_unless(node, ("qint8", "quint8", "qint16"), ("qint16",)):
        return reason
    if node.data.shape[-1] > _LONGEST_SOFTMAX:
        return f"with 16 bits, its rows can have at most {_LONGEST_SOFTMAX} values"
    return reject_normalization_options(node)


def lower_softmax(schedule: Schedule, node: NodeOf[ops.Softmax]) -> None:
    rate = node.data.quantization.scale * node.op.beta
    if node.data.dtype == np.int16:
        powers = fixed_tables.wide_powers(rate, np.arange(2**16))
    else:
        powers = fixed_tables.softmax_tables(rate).powers
    source = schedule.view(node.data)
    schedule.add(exact.softmax(schedule.tuning, node, source, powers, schedule.destination))
