"""How integers stand for real numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from neurun.errors import UnsupportedError

_Array: TypeAlias = NDArray[Any]


def round_half_away(values: ArrayLike) -> NDArray[np.float64]:
    """C's `round`, which the format uses; NumPy's takes halves to the even neighbour."""
    wide = np.asarray(values, np.float64)
    return np.asarray(np.trunc(wide + np.copysign(0.5, wide)))


@dataclass(frozen=True, eq=False)
class Blocks:
    """A scale and a zero point for each block of a tensor. A zero point may be a fraction.

    The arrays have the tensor's rank, and along each axis one entry, or one for each block.
    """

    shape: tuple[int, ...]  # of one block
    scales: _Array
    zero_points: _Array
    by_size: bool = False  # the file gave only a size along the last axis, in the older form


@dataclass(frozen=True)
class Quantization:
    """real = scale * (integer - zero point), for a whole tensor or for each slice along `axis`.

    With `blocks`, they hold the parameters instead, and the tuples are empty.
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0
    bits: int | None = None  # of integers that the file packs, and we hold one to a byte
    blocks: Blocks | None = None

    @staticmethod
    def of(scale: float, zero_point: int = 0) -> "Quantization":
        """For a whole tensor. The scale is rounded to float32, as in a file."""
        return Quantization((float(np.float32(scale)),), (zero_point,))

    @property
    def per_channel(self) -> bool:
        """Whether it has several scales, along an axis or in blocks."""
        return len(self.scales) != 1

    @property
    def scale(self) -> float:
        """The scale of a tensor that has only one."""
        self._require_one_scale()
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        """The zero point of a tensor that has only one."""
        self._require_one_scale()
        return self.zero_points[0]

    @cached_property
    def arrays(self) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """`scales` and `zero_points`, converted once."""
        return np.array(self.scales, np.float32), np.array(self.zero_points, np.int64)

    def quantize(self, reals: ArrayLike, dtype: DTypeLike) -> _Array:
        """The nearest integers of `dtype`. Values out of range saturate, and NaN is the lowest."""
        values = np.asarray(reals, np.float32)
        scales, zero_points = self.parameters(values.shape)
        with np.errstate(over="ignore"):
            integers = round_half_away(values / scales) + zero_points
        limits: np.iinfo[Any] = np.iinfo(np.dtype(dtype))
        spare = limits.bits - (self.bits or limits.bits)
        low, high = limits.min >> spare, limits.max >> spare
        return np.asarray(np.minimum(np.fmax(integers, low), high), dtype)

    def dequantize(
        self, integers: ArrayLike, rows: _Array | None = None, dtype: DTypeLike = np.float32
    ) -> _Array:
        """With `rows`, the integers are only those entries of the tensor's first axis."""
        values = np.asarray(integers)
        scales, zero_points = self.parameters(values.shape, rows)
        steps = np.subtract(values, zero_points, dtype=np.result_type(values, dtype))
        return np.asarray(steps * scales, dtype)

    def parameters(self, shape: tuple[int, ...], rows: _Array | None = None) -> list[_Array]:
        """The scales and the zero points, as they broadcast against values of this shape."""
        if not self.per_channel:
            return [array.reshape(()) for array in self.arrays]
        block, grids = self._grids(len(shape))
        return [_spread(grid, block, shape, rows) for grid in grids]

    def suits(self, shape: tuple[int, ...]) -> bool:
        """Whether it has parameters for values of this shape, which a caller may have changed."""
        if not self.blocks:
            return not self.per_channel or shape[self.axis :][:1] == (len(self.scales),)
        block, grids = self._grids(len(shape))
        return len(block) == len(shape) and all(
            count in (1, -(-size // extent))
            for grid in grids
            for count, size, extent in zip(grid.shape, shape, block, strict=True)
        )

    def _grids(self, rank: int) -> tuple[tuple[int, ...], list[_Array]]:
        if self.blocks:
            return self.blocks.shape, [self.blocks.scales, self.blocks.zero_points]
        along_axis = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return (1,) * rank, [array.reshape(along_axis) for array in self.arrays]

    def _require_one_scale(self) -> None:
        if self.per_channel:
            raise UnsupportedError(f"it needs a tensor with one scale, not {self}")

    def __repr__(self) -> str:
        bits = f", bits={self.bits}" if self.bits else ""
        if self.blocks:
            return f"Quantization(blocks of {list(self.blocks.shape)}{bits})"
        if self.per_channel:
            return f"Quantization({len(self.scales)} scales along axis {self.axis}{bits})"
        return f"Quantization(scale={self.scale:.9g}, zero_point={self.zero_point}{bits})"


def _spread(
    grid: _Array, block: tuple[int, ...], shape: tuple[int, ...], rows: _Array | None
) -> _Array:
    """Repeats each block's entry for all of its values."""
    if rows is not None and len(grid) > 1:
        grid, block = grid[rows // block[0]], (1, *block[1:])
    grid = grid.astype(np.promote_types(grid.dtype, np.float32), copy=False)
    for axis, (extent, size) in enumerate(zip(block, shape, strict=True)):
        if extent > 1 and grid.shape[axis] > 1:
            grid = grid.repeat(extent, axis)[(slice(None),) * axis + (slice(size),)]
    return grid
