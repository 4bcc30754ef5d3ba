"""The rule for elementwise ops and conversions."""

from dataclasses import replace

from neurun.ir import Node, ops
from neurun_opencl.kernels.elementwise import elementwise
from neurun_opencl.kernels.formulas import DIVIDING, WRAPPING
from neurun_opencl.lowering.limits import is_real, is_storable, wrong_types
from neurun_opencl.lowering.schedule import Schedule

_MOST_INPUTS = 3  # with the links, a kernel then stays within the least room for arguments
_CHOOSING = (ops.Comparison, ops.Maximum, ops.Minimum, ops.SelectV2)


def lower(schedule: Schedule, node: Node) -> None:
    source = schedule.view(node.inputs[0]).broadcast_to(node.output.shape)
    schedule.add(elementwise(schedule.tuning, source, schedule.epilogue(head_is_link=True)))


def lower_select(schedule: Schedule, node: Node) -> None:
    """It is SELECT_V2, except that the condition lines up with the first axes."""
    shape, epilogue = node.output.shape, schedule.epilogue(head_is_link=True)
    condition = schedule.view(node.inputs[0])
    strides = (*condition.strides, *[0] * len(shape))[: len(shape)]
    first, *others = epilogue.links
    links = (replace(first, node=replace(node, op=ops.SelectV2())), *others)
    source = condition.restrided(shape, strides)
    schedule.add(elementwise(schedule.tuning, source, replace(epilogue, links=links)))


def reject_select(node: Node) -> str | None:
    return reject(replace(node, op=ops.SelectV2())) and wrong_types(node)


def reject(node: Node) -> str | None:
    op, operands = node.op, (*node.inputs, node.output)
    if len(node.inputs) > _MOST_INPUTS:
        return f"it takes at most {_MOST_INPUTS} inputs"
    if isinstance(op, ops.Cast):
        fits = all(is_storable(x) and not x.is_quantized for x in operands)
    elif not isinstance(op, ops.Elementwise):
        fits = all(map(is_real, operands))
    elif any(x.is_quantized for x in operands):
        fits = type(op) in ops.ROUNDED_FORMULAS and all(
            is_real(x) and x.is_quantized for x in operands
        )
    elif node.type == "int32" and isinstance(op, DIVIDING):
        divisor = node.inputs[1]
        is_safe = divisor.is_constant and divisor.constant.min() > 0
        return None if is_safe else "it divides integers only by positive constants"
    elif node.type == "int32":
        fits = isinstance(op, WRAPPING + _CHOOSING)
    elif node.type == "bool":
        fits = isinstance(op, ops.Bitwise | ops.SelectV2)
    else:  # FLOOR_DIV needs a quotient of more than float32's precision
        fits = node.type == "float32" and "f" in op.kinds and not isinstance(op, ops.FloorDiv)
    return None if fits else wrong_types(node)
