"""Quantised ops for whose numbers floats cannot stand, bit for bit as in LiteRT."""

import math

import numpy as np

from neurun.ir import Activation, Node, NodeOf, Op, ops
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import pooling, wide
from neurun_cpu.kernels.elementwise import mapped
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.functions import larger, round_half_away
from neurun_cpu.kernels.integers import clamped, looked_up, times
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.view import View
from neurun_cpu.lowering.registry import FLOAT, LEVELS, WIDE, Types, is_uniform, keeps_type, lowers
from neurun_cpu.lowering.schedule import Schedule
from neurun_cpu.reference import ReferenceBackend
from neurun_cpu.reference.elementwise.arithmetic import power_of_two

_QUANTIZED = LEVELS | WIDE


def _rescales_in_range(node: Node) -> bool:
    return 0 < node.data.quantization.scale < 2**29 * node.output.quantization.scale


@lowers(ops.Quantize, types=_QUANTIZED, accepts=_rescales_in_range)
def lower_requantize(schedule: Schedule, node: Node) -> None:
    source = schedule.view(node.data)
    schedule.write(wide.requantize(schedule.target, node, source, schedule.destination))


@lowers(ops.Dequantize, types=WIDE, accepts=lambda node: node.output.type in FLOAT)
def lower_dequantize(schedule: Schedule, node: Node) -> None:
    coding = node.data.quantization

    def real(k: Kernel, x: Value) -> Value:
        return (x.astype(np.float32) - coding.zero_point) * coding.scale

    schedule.write(mapped(schedule.target, [schedule.view(node.data)], schedule.destination, real))


@lowers(ops.Quantize, types=FLOAT, accepts=lambda node: node.output.type in WIDE)
def lower_quantize(schedule: Schedule, node: Node) -> None:
    coding = node.output.quantization

    def stored(k: Kernel, x: Value) -> Value:
        steps = round_half_away(x / coding.scale) + coding.zero_point
        steps = steps.where(steps > -(2**15), -(2**15))
        return steps.where(steps < 2**15, 2**15 - 1)

    schedule.write(
        mapped(schedule.target, [schedule.view(node.data)], schedule.destination, stored)
    )


def _has_short_rows(node: NodeOf[ops.Softmax]) -> bool:
    return node.output.type in WIDE and node.data.shape[-1] <= wide.MAX_SOFTMAX_LENGTH


@lowers(ops.Softmax, types=_QUANTIZED, accepts=_has_short_rows)
def lower_softmax(schedule: Schedule, node: NodeOf[ops.Softmax]) -> None:
    generate = wide.softmax if node.type in LEVELS else wide.softmax_of_words
    rate, source = node.op.beta * node.data.quantization.scale, schedule.view(node.data)
    schedule.write(generate(schedule.target, source, rate, schedule.destination))


def _has_small_window(node: NodeOf[ops.Pool2D]) -> bool:
    return keeps_type(node) and math.prod(node.op.kernel) < 2**15


@lowers(ops.AvgPool2D, ops.MaxPool2D, types=WIDE, accepts=_has_small_window)
def lower_pool(schedule: Schedule, node: NodeOf[ops.Pool2D]) -> None:
    reducer = pooling.rounded_average(np.int16)
    if isinstance(node.op, ops.MaxPool2D):
        reducer = pooling.Reducer(np.int16, -(2**15), larger, lambda best, _: best)
    rounding = Rounding(None, *node.op.activation.bounds(node.output))
    source, sweeps = schedule.view(node.data), dict(enumerate(node.op.sweeps(node), 1))
    epilogue = Epilogue(schedule.destination, rounding)
    schedule.write(pooling.pool(schedule.target, source, sweeps, reducer, epilogue))


def _unary_types(op: type[Op]) -> Types:
    return _QUANTIZED if op.required_inputs == 1 and op.optional_inputs == 0 else frozenset()


@lowers(ops.Elementwise, types=_unary_types, accepts=is_uniform)
def lower_table(schedule: Schedule, node: Node) -> None:
    """The reference function's result for each value that the type can hold."""
    limits, is_root = np.iinfo(node.data.dtype), isinstance(node.op, ops.Sqrt | ops.Rsqrt)
    lowest = node.data.quantization.zero_point if is_root else limits.min
    values = np.arange(limits.min, limits.max + 1).clip(lowest).astype(node.data.dtype)
    data, output = (operand.with_shape(values.shape) for operand in (node.data, node.output))
    every = Node(node.op, (data,), (output,), node.index)
    table = ReferenceBackend().function(every)(every, values).astype(np.int32)
    first = 0 if node.type in LEVELS else limits.min  # what the kernel sees for the lowest value

    def look_up(k: Kernel, x: Value) -> Value:
        place = x.astype(np.int32) - first
        if lowest > limits.min:
            is_negative = place < lowest - limits.min
            k.complain(
                is_negative,
                f"{schedule.job.within}{node}: it needs values of 0 or more",
            )
        return looked_up(k.at(View.of_constant(table + (first - limits.min))), place)

    schedule.write(
        mapped(schedule.target, [schedule.view(node.data)], schedule.destination, look_up)
    )


def _is_plain_arithmetic(node: Node) -> bool:
    if not is_uniform(node) or any(x.quantization.zero_point for x in node.inputs):
        return False
    may_shift = isinstance(node.op, ops.Additive) and node.op.pot_scale_int16
    is_rescaled = not may_shift or power_of_two(node.output) is None
    return is_rescaled and type(node.op) in (ops.Add, ops.Sub, ops.Mul)


@lowers(ops.Add, ops.Sub, ops.Mul, types=WIDE, accepts=_is_plain_arithmetic)
@lowers(ops.SquaredDifference, types=LEVELS, accepts=is_uniform)
def lower_arithmetic(schedule: Schedule, node: Node) -> None:
    op, output = node.op, node.output
    views = [schedule.view(x).broadcast_to(output.shape) for x in node.inputs]
    offset = 128 * (output.dtype == np.int8)  # from what is stored to a level
    a, b, result = (x.quantization.scale for x in (*node.inputs, output))
    bits, common = 7 if node.type in LEVELS else 15, 2 * max(a, b)
    low, high = getattr(op, "activation", Activation.NONE).bounds(output)

    def compute(k: Kernel, *values: Value) -> Value:
        pairs = zip(values, node.inputs, strict=True)
        x, y = (v.astype(np.int32) - (x.quantization.zero_point + offset) for v, x in pairs)
        if isinstance(op, ops.Mul):
            steps = times(x * y, a * b / result)
        else:
            x, y, unit = (
                times(x << bits, a / common),
                times(y << bits, b / common),
                common / 2**bits,
            )
            if isinstance(op, ops.Additive):
                steps = times(type(op).operate(x, y), unit / result)
            else:
                steps = times((x - y) * (x - y), unit * unit / result)
        zero = output.quantization.zero_point
        return clamped(steps, int(low) - zero, int(high) - zero) + (zero + offset)

    schedule.write(mapped(schedule.target, views, schedule.destination, compute))
