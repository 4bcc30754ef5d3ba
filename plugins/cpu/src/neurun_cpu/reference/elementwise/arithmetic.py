"""Quantised arithmetic. The float forms are in the ops' own definitions."""

from neurun.ir import Array, NodeOf, ops
from neurun_cpu.reference.checks import all_alike
from neurun_cpu.reference.fixed_point import Multiplier, centered, stored
from neurun_cpu.reference.registry import Q8, implements

_ADD_HEADROOM = 20  # bits of fraction that the inputs get on their common scale


@implements(ops.Add, ops.Sub, types=Q8, reject=all_alike)
def add_or_sub(node: NodeOf[ops.Arithmetic], *inputs: Array) -> Array:
    common = 2 * max(operand.quantization.scale for operand in node.inputs)
    left, right = (
        Multiplier.nearest(x.quantization.scale / common).times(
            centered(values, x) << _ADD_HEADROOM
        )
        for values, x in zip(inputs, node.inputs, strict=True)
    )
    rescale = Multiplier.nearest(common / (2**_ADD_HEADROOM * node.output.quantization.scale))
    return stored(
        rescale.times(type(node.op).operate(left, right)), node.output, node.op.activation
    )


@implements(ops.Mul, types=Q8, reject=all_alike)
def mul(node: NodeOf[ops.Mul], *inputs: Array) -> Array:
    left, right = map(centered, inputs, node.inputs)
    a, b, result = (x.quantization.scale for x in (*node.inputs, node.output))
    steps = Multiplier.nearest(a * b / result).times(left * right)
    return stored(steps, node.output, node.op.activation)
