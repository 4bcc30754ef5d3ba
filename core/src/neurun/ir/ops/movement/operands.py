"""Reads and checks the operands that steer data movement: sizes, axes, amounts and indices."""

from collections.abc import Sequence

import numpy as np

from neurun.errors import InputError, ModelError
from neurun.ir.operand import STRING, Array, Operand, Shape
from neurun.ir.ops.checks import integers, require_rank, require_size
from neurun.ir.window import Pair


def require_integers(*operands: Operand) -> None:
    for operand in operands:
        if operand.dtype.kind != "i":
            raise ModelError(f"tensor {operand} must hold signed integers")


def require_min_rank(operand: Operand, rank: int) -> None:
    if len(operand.shape) < rank:
        raise ModelError(f"tensor {operand} must have rank {rank} or more")


def require_one_per_axis(operand: Operand, data: Operand) -> None:
    require_integers(operand)
    if operand.info.size != len(data.shape):
        raise ModelError(f"tensor {operand} must hold one value for each axis of {data}")


def single_integer(operand: Operand) -> int:
    require_size(operand, 1)
    return integers(operand)[0]


def sizes_in(operand: Operand) -> Shape:
    """The shape that a vector spells out."""
    require_rank(operand, 1)
    sizes = integers(operand)
    if min(sizes, default=0) < 0:
        raise ModelError(f"tensor {operand} holds {sizes}, but no size can be negative")
    return tuple(sizes)


def amounts_in(operand: Operand, axes: int) -> list[Pair]:
    """(before, after) for each of so many axes."""
    values = integers(operand)
    if len(values) != 2 * axes or min(values, default=0) < 0:
        raise ModelError(f"{values} is not two amounts, of 0 or more, for each of {axes} axes")
    return list(zip(values[::2], values[1::2], strict=True))


def replaced(shape: Shape, axis: int, *sizes: int) -> Shape:
    """The shape with any number of sizes in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def zero_of(operand: Operand) -> Array:
    """The scalar that stands for zero in the operand."""
    if operand.is_quantized:
        return np.array(operand.quantization.zero_points[0]).astype(operand.dtype)
    return np.array(b"", STRING) if operand.dtype == STRING else np.zeros((), operand.dtype)


def check_indices(indices: Array, size: int, axis: int) -> None:
    """NumPy would count a negative index from the end; the format does not."""
    if indices.size and not 0 <= int(indices.min()) <= int(indices.max()) < size:
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise InputError(f"index {wrong} is outside axis {axis}, which has size {size}")


def flat_indices(points: Array, shape: Sequence[int]) -> Array:
    """Where in C order the points lie, whose last axis holds a coordinate for each of `shape`."""
    flat = np.zeros(points.shape[:-1], np.intp)
    for axis, size in enumerate(shape):
        check_indices(points[..., axis], size, axis)
        flat *= size
        flat += points[..., axis]
    return flat
