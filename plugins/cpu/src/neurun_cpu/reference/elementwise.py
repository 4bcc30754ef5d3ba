"""Quantised arithmetic. The float forms are in the ops' own definitions."""

from neurun.ir import Array, Node, NodeOf, ops
from neurun_cpu.reference.fixed_point import Multiplier, centered, stored

_ADD_HEADROOM = 20  # bits of fraction that the inputs get on their common scale


def add_or_sub(node: NodeOf[ops.Arithmetic], *inputs: Array) -> Array:
    if node.op.can_evaluate(node):
        return node.op.evaluate(node, *inputs)
    common = 2 * max(operand.quantization.scale for operand in node.inputs)
    left, right = (
        Multiplier.nearest(x.quantization.scale / common).times(
            centered(values, x) << _ADD_HEADROOM
        )
        for values, x in zip(inputs, node.inputs, strict=True)
    )
    rescale = Multiplier.nearest(common / (2**_ADD_HEADROOM * node.output.quantization.scale))
    return stored(rescale.times(node.op.ufunc(left, right)), node.output, node.op.activation)


def mul(node: NodeOf[ops.Mul], *inputs: Array) -> Array:
    if node.op.can_evaluate(node):
        return node.op.evaluate(node, *inputs)
    left, right = map(centered, inputs, node.inputs)
    a, b, result = (x.quantization.scale for x in (*node.inputs, node.output))
    steps = Multiplier.nearest(a * b / result).times(left * right)
    return stored(steps, node.output, node.op.activation)


def quantize(node: Node, values: Array) -> Array:
    if node.op.can_evaluate(node):
        return node.op.evaluate(node, values)
    (source,) = node.inputs
    rescale = Multiplier.nearest(source.quantization.scale / node.output.quantization.scale)
    return stored(rescale.times(centered(values, source)), node.output)
