"""Quantised ops of one input, as a table with an entry for each value that the type can hold."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from neurun import InputError
from neurun.ir import Array, Node, NodeOf, Op, Operand, ops, round_half_away
from neurun.ir.fixed_point import centered, stored
from neurun.ir.fixed_tables import interpolated, knots
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.registry import Rejection, Types, implements, per_node

Rule: TypeAlias = Callable[[Any, Array], Array]
"""`rule(node, steps)` gives the output's steps from zero for the input's, before saturation."""

Function: TypeAlias = Callable[[Array], Array]

_RULES: dict[tuple[type[Op], int], Rule] = {}  # by op and bytes in a value


def tabulates(
    *op_types: type[Op], types: Types, reject: Rejection = output_like_data
) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        implements(*op_types, types=types, reject=reject)(_look_up)
        _RULES.update({(op, np.dtype(t[1:]).itemsize): rule for op in op_types for t in types})
        return rule

    return register


@per_node
def table(node: Node) -> Array:
    """Indexed by the input's bits, so that a negative value counts from the end."""
    dtype = node.data.dtype
    steps = centered(np.arange(256**dtype.itemsize).astype(dtype), node.data)
    with np.errstate(all="ignore"):
        return stored(_RULES[type(node.op), dtype.itemsize](node, steps), node.output)


def _look_up(node: Node, values: Array) -> Array:
    if isinstance(node.op, ops.Sqrt | ops.Rsqrt):
        coding = node.data.quantization
        if (lowest := values.min(initial=coding.zero_point)) < coding.zero_point:
            raise InputError(
                f"tensor {node.data} holds {coding.dequantize(lowest):g}; a root needs 0 or more"
            )
    return np.asarray(table(node).take(values))


def symmetric_if_wide(node: Node) -> str | None:
    """A reason to reject, for the 16-bit rules that have no place for a zero point."""
    if (reason := output_like_data(node)) or node.data.dtype.itemsize == 1:
        return reason
    for operand in (node.data, node.output):
        if operand.quantization.zero_point:
            return f"tensor {operand} needs zero point 0, not {operand.quantization.zero_point}"
    return None


def scale32(operand: Operand) -> np.float32:
    """For the ratios that LiteRT works out in single precision."""
    return np.float32(operand.quantization.scale)


class _RoundedPrimitives:
    """Rounds each function once, from float64: NumPy's float32 ones vary with the processor."""

    def __getattr__(self, name: str) -> Any:
        function = getattr(ops.NumpyPrimitives(), name)
        return lambda *xs: function(*(np.asarray(x, np.float64) for x in xs)).astype(np.float32)


def real_function(node: NodeOf[ops.Elementwise]) -> Function:
    primitives: Any = _RoundedPrimitives()
    return lambda x: np.asarray(node.op.formula(primitives, x))


def sampled(function: Function, node: Node, steps: Array) -> Array:
    """With 8 bits, the function at every value. With 16, at every 128th, and lines between."""
    source, result = scale32(node.data), scale32(node.output)
    if node.data.dtype.itemsize == 1:
        return round_half_away(function(steps.astype(np.float32) * source) * (1 / result))
    gain = 65536 / (result * 32767 - result * -32768)
    return interpolated(knots(function, source * -32768, source * 32767, gain), steps)
