"""Rules for the few ops that take or give quantised values of more than 8 bits."""

from neurun.ir import Node, ops
from neurun_cpu.kernels import wide
from neurun_cpu.lowering.schedule import Schedule

_NARROW, _WIDE = ("qint8", "quint8"), ("qint16", "qint32")


def applies(node: Node) -> bool:
    """Such a node is never fused, as floats cannot stand for its numbers."""
    is_ours = isinstance(node.op, ops.Quantize | ops.Softmax)
    return is_ours and any(x.type in _WIDE for x in (node.data, node.output))


def in_limits(node: Node) -> bool:
    data, output = node.data, node.output
    if data.type not in (*_NARROW, "qint16") or output.type not in (*_NARROW, *_WIDE):
        return False
    if data.info.size == 0 or any(
        x.info.dynamic or x.quantization.per_channel for x in (data, output)
    ):
        return False
    if isinstance(node.op, ops.Softmax):
        return data.type in _NARROW and data.shape[-1] <= wide.MAX_SOFTMAX_LENGTH
    return 0 < data.quantization.scale < 2**29 * output.quantization.scale


def lower(schedule: Schedule, node: Node) -> None:
    target, source, destination = schedule.target, schedule.view(node.data), schedule.destination
    if isinstance(node.op, ops.Softmax):
        rate = node.op.beta * node.data.quantization.scale
        schedule.write(wide.softmax(target, source, rate, destination))
    else:
        schedule.write(wide.requantize(target, node, source, destination))
