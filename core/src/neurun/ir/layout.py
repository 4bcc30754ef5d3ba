"""The order of a caller's image axes. Inside a model, every image is NHWC."""

from collections.abc import Sequence
from enum import Enum
from typing import NoReturn

from neurun.errors import InputError, choices
from neurun.ir.operand import Array, Shape


class Layout(str, Enum):
    """Applies to tensors of rank 4; other ranks are the same in both layouts."""

    NHWC = "NHWC"
    NCHW = "NCHW"

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise InputError(f"{value!r} is no layout; {choices(str(value), cls.__members__)}")

    def arrange(self, nhwc: Sequence[int]) -> Shape:
        """A model's shape or coordinate, in this layout's order."""
        order = (0, 3, 1, 2) if self._moves(len(nhwc)) else range(len(nhwc))
        return tuple(nhwc[axis] for axis in order)

    def as_nhwc(self, array: Array) -> Array:
        """A view, in the model's order, of an array that has this layout."""
        return array.transpose(0, 2, 3, 1) if self._moves(array.ndim) else array

    def _moves(self, rank: int) -> bool:
        return self is Layout.NCHW and rank == 4
