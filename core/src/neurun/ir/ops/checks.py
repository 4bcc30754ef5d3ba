"""What shape rules share. The compiler adds the node's name to their errors."""

from neurun.errors import ModelError, UnsupportedError
from neurun.ir.graph import ShapeUnknown
from neurun.ir.operand import Array, Operand
from neurun.limits import MAX_LIST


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
    if operand.info.size > MAX_LIST:
        raise UnsupportedError(f"tensor {operand} is over the limit of {MAX_LIST} axes or sizes")
    return [int(value) for value in known(operand).flat]


def require_dtype(operand: Operand, *names: str) -> None:
    if operand.dtype.name not in names:
        raise ModelError(f"tensor {operand} must be {' or '.join(names)}")


def require_size(operand: Operand, size: int) -> None:
    if operand.info.size != size:
        raise ModelError(f"tensor {operand} must have {size} value{'s' * (size != 1)}")


def require_an_axis(operand: Operand) -> None:
    if not operand.shape:
        raise ModelError(f"tensor {operand} is a scalar, which has no axis to work along")


def sizes(operand: Operand, count: int, least: int = 0) -> list[int]:
    """`integers`, for exactly `count` sizes."""
    require_size(operand, count)
    values = integers(operand)
    if min(values, default=least) < least:
        raise ModelError(f"tensor {operand} holds {values}, but no size may be below {least}")
    return values
