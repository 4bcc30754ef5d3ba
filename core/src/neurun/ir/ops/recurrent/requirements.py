"""What the shape rules of recurrent ops share."""

from collections.abc import Sequence

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Operand


def given(node: Node, position: int | None) -> Operand | None:
    """An optional input. Files from NNAPI and ONE put an empty tensor in place of a missing one."""
    operand = None if position is None else node.optional_input(position)
    return operand if operand and (operand.info.size or not operand.is_constant) else None


def require_shape(operand: Operand | None, *shape: int) -> None:
    if operand and operand.shape != shape:
        raise ModelError(f"tensor {operand} must have the shape {list(shape)}")


def require_state(state: Operand, batch: int, width: int) -> None:
    """Only the size counts, as some files store the state flat."""
    if state.info.size != batch * width:
        raise ModelError(f"its state {state} does not hold a batch of {batch} by {width} values")


def require_all_or_none(what: str, operands: Sequence[Operand | None]) -> None:
    if any(operands) and not all(operands):
        raise ModelError(f"it has only some of {what}")
