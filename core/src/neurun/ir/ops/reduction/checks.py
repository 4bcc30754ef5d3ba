"""Conditions on the small inputs and the index outputs that go with an op's data."""

from neurun.errors import ModelError
from neurun.ir.operand import Operand
from neurun.ir.ops.checks import integers


def require_dtype(operand: Operand, *names: str) -> None:
    if operand.dtype.name not in names:
        raise ModelError(f"tensor {operand} must be of type {' or '.join(names)}")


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
