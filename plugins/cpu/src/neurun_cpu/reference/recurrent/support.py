"""Which types, and which combinations of parts, each arithmetic is defined for."""

from collections.abc import Iterable

from neurun.ir import Node, NodeOf, Operand, ops
from neurun_cpu.reference.registry import unsupported_types

FLOAT_WEIGHTS = ("float32", "qint8", "quint8")


def typed(node: Node, **operands: Iterable[Operand | None]) -> str | None:
    """Each keyword is a type, and lists operands that must have it, with one scale if any."""
    for name, group in operands.items():
        for x in filter(None, group):
            if name == "int32":  # a bias needs no scale of its own
                fits = x.dtype == name
            else:
                fits = x.type == name and not (x.is_quantized and x.quantization.per_channel)
            if not fits:
                return unsupported_types(node)
    return None


def float_types(
    node: Node, weights: list[Operand | None], floats: Iterable[Operand | None]
) -> str | None:
    """The weights are all float, or all of one 8-bit type."""
    name = next(filter(None, weights)).type
    if name not in FLOAT_WEIGHTS:
        return unsupported_types(node)
    return typed(node, **{name: weights}) or typed(node, float32=floats)


def reject_float(node: NodeOf[ops.Swept]) -> str | None:
    weights: list[Operand | None] = []
    floats: list[Operand | None] = []
    for direction in node.op.directions(node):
        for gate in direction.gates.values():
            weights += gate.weights, gate.aux, gate.peephole
            floats += gate.bias, gate.norm
            (floats if len(gate.recurrent.shape) == 1 else weights).append(gate.recurrent)
        weights.append(direction.projection)
        floats += direction.projection_bias, *direction.state
    return float_types(node, weights, floats)


def reject_integer(node: NodeOf[ops.SweptLSTM]) -> str | None:
    (direction,) = node.op.directions(node)
    output, memory = direction.state
    weights, recurrent, biases, _, peepholes, norms = zip(*direction.gates.values(), strict=True)
    if reason := typed(
        node,
        qint8=[node.data, node.outputs[0], output, *weights, *recurrent, direction.projection],
        qint16=[memory, *peepholes, *norms],
        int32=[*biases, direction.projection_bias],
    ):
        return reason
    return ops.integer_lstm_fault(node)
