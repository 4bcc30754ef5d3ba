"""What shape rules share. The compiler adds the node's name to their errors."""

from neurun.errors import ModelError
from neurun.ir.graph import ShapeUnknown
from neurun.ir.operand import Array, Operand


def require_rank(operand: Operand, rank: int) -> None:
    if len(operand.shape) != rank:
        raise ModelError(f"tensor {operand} must have rank {rank}")


def require_same_dtype(first: Operand, *others: Operand) -> None:
    for other in others:
        if other.dtype != first.dtype:
            raise ModelError(f"tensors {first} and {other} must have the same type")


def resolve_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % rank


def known(operand: Operand) -> Array:
    """The value of an input that decides the output's shape."""
    if operand.value is None:
        raise ShapeUnknown
    return operand.value


def integers(operand: Operand) -> list[int]:
    """`known`, for a list of axes or sizes."""
    if operand.dtype.kind != "i":
        raise ModelError(f"tensor {operand} must hold signed integers")
    return [int(value) for value in known(operand).flat]
