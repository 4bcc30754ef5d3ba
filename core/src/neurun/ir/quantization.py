"""How integers stand for real numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def round_half_away(values: ArrayLike) -> NDArray[np.float64]:
    """C's `round`, which the format uses; NumPy's takes halves to the even neighbour."""
    wide = np.asarray(values, np.float64)
    return np.asarray(np.trunc(wide + np.copysign(0.5, wide)))


@dataclass(frozen=True)
class Quantization:
    """real = scale * (integer - zero point), for a whole tensor or for each slice along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @property
    def per_channel(self) -> bool:
        return len(self.scales) > 1

    @property
    def scale(self) -> float:
        """The scale of a tensor that has only one."""
        (scale,) = self.scales
        return scale

    @property
    def zero_point(self) -> int:
        """The zero point of a tensor that has only one."""
        (zero_point,) = self.zero_points
        return zero_point

    def quantize(self, reals: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
        """The nearest integers of `dtype`. Values out of range saturate, and NaN is the lowest."""
        values = np.asarray(reals, np.float32)
        scales, zero_points = self._broadcastable(values.ndim)
        with np.errstate(over="ignore"):
            integers = round_half_away(values / scales) + zero_points
        limits: np.iinfo[Any] = np.iinfo(np.dtype(dtype))
        return np.asarray(np.minimum(np.fmax(integers, limits.min), limits.max), dtype)

    def dequantize(self, integers: ArrayLike) -> NDArray[np.float32]:
        values = np.asarray(integers, np.float64)
        scales, zero_points = self._broadcastable(values.ndim)
        return np.asarray((values - zero_points) * scales, np.float32)

    def _broadcastable(self, rank: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        shape = (-1, *[1] * (rank - 1 - self.axis)) if self.per_channel else ()
        scales = np.array(self.scales, np.float32).reshape(shape)
        return scales, np.array(self.zero_points, np.int64).reshape(shape)

    def __repr__(self) -> str:
        if self.per_channel:
            return f"Quantization({len(self.scales)} scales along axis {self.axis})"
        return f"Quantization(scale={self.scale:.9g}, zero_point={self.zero_point})"
