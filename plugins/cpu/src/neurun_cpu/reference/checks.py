"""Conditions on types that many functions share. Each gives a reason to reject, or None."""

from neurun.ir import Node, Operand
from neurun_cpu.reference.registry import unsupported_types


def one_scale_each(node: Node, *operands: Operand) -> str | None:
    """The operands are all quantised as a whole, or none is quantised."""
    quantized = [x.quantization for x in operands if x.is_quantized]
    fits = len(quantized) in (0, len(operands)) and not any(q.per_channel for q in quantized)
    return None if fits else unsupported_types(node)


def alike(node: Node, *operands: Operand) -> str | None:
    """The operands have one type, and a single scale if they are quantised."""
    if len({x.type for x in operands}) > 1:
        return unsupported_types(node)
    return one_scale_each(node, *operands)


def output_like_data(node: Node) -> str | None:
    return alike(node, node.data, node.outputs[0])


def all_alike(node: Node) -> str | None:
    return alike(node, *node.inputs, *node.outputs)
