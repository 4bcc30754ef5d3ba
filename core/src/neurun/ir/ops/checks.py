"""What shape rules share. The compiler adds the node's name to their errors."""

from neurun.errors import ModelError, UnsupportedError
from neurun.ir.operand import Operand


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


def integers(operand: Operand) -> list[int]:
    """The values of an input that decides the output's shape, such as a list of axes."""
    if operand.dtype.kind != "i":
        raise ModelError(f"tensor {operand} must hold signed integers")
    if not operand.is_constant:
        raise UnsupportedError(
            f"its shape depends on the data in {operand}; export the model with static shapes"
        )
    return [int(value) for value in operand.constant.flat]
