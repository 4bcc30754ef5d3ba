"""Reasons to reject a node that many rules share. Each function gives one, or None."""

from neurun.ir import ABSENT, Node, Operand, ops
from neurun_opencl.codegen.value import C_TYPES

MOST_ELEMENTS = 2**30  # so that an index fits an int, a window's reach beyond the edge included
_MOST_SHAPES = 64  # among a node's operands; each is a kernel to build


def reject_sizes(node: Node) -> str | None:
    operands = [x for x in (*node.inputs, *node.outputs) if x is not ABSENT]
    sizes = [x.info.size * (2 if x.dtype.kind == "c" else 1) for x in operands]
    if 0 in sizes:
        return "it takes no empty tensors"
    if max(sizes, default=0) > MOST_ELEMENTS:
        return "it takes no tensors of over 2**30 elements"
    if len({x.shape for x in operands}) > _MOST_SHAPES:
        return f"it takes tensors of at most {_MOST_SHAPES} different shapes"
    is_packed = any(x.is_quantized and x.quantization.bits for x in node.outputs)
    if is_packed and not isinstance(node.op, ops.Movement):
        return "it computes no integers of under 8 bits"
    slides = ops.Convolution, ops.Conv3D, ops.Pool2D
    sweeps = node.op.sweeps(node) if isinstance(node.op, slides) else ()
    if any(x.before + x.size + x.after > MOST_ELEMENTS for x in sweeps):
        return "it takes no windows that reach over 2**30 pixels"
    return None


def is_real(operand: Operand) -> bool:
    """float32, or 8 bits with one scale."""
    if operand.type in ("qint8", "quint8"):
        coding = operand.quantization
        return not coding.per_channel and not coding.bits and coding.scale > 0
    return operand.type == "float32"


def is_storable(operand: Operand) -> bool:
    return is_real(operand) or (operand.type in C_TYPES and operand.dtype.kind != "c")


def have_type(name: str, *operands: Operand | None) -> bool:
    """With one scale each, if any."""
    return all(
        x.type == name and not (x.is_quantized and x.quantization.per_channel)
        for x in filter(None, operands)
    )


def wrong_types(node: Node) -> str:
    inputs = ", ".join(x.type for x in node.inputs if x is not ABSENT)
    return f"it has no {node.op.name} from {inputs} to {', '.join(x.type for x in node.outputs)}"


def reject_unless_real(node: Node) -> str | None:
    fits = is_real(node.data) and is_real(node.output) and node.data.type == node.output.type
    return None if fits else wrong_types(node)


def reject_unless_constant(what: str, *operands: Operand) -> str | None:
    return None if all(x.is_constant for x in operands) else f"its {what} must be constant"
