"""Ops that resample an image."""

from dataclasses import dataclass

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import require_rank, require_same_dtype, sizes
from neurun.ir.quantization import round_half_away


@dataclass(frozen=True)
class Resize(Op):
    """Inputs are (image, [height, width]). Quantised values are not rescaled."""

    required_inputs = 2

    align_corners: bool = False
    half_pixel_centers: bool = False

    def ratio(self, size: int, new_size: int) -> tuple[int, int]:
        """The step through the input for each output pixel, as (numerator, denominator)."""
        return (size - 1, new_size - 1) if self.align_corners and new_size > 1 else (size, new_size)

    def positions(self, node: Node, axis: int) -> Array:
        """Of the output's pixels, in the format's own arithmetic, because a tie moves a pixel."""
        count = node.output.shape[axis]
        step = np.divide(*self.ratio(node.data.shape[axis], count), dtype=np.float32)
        return np.asarray((np.arange(count, dtype=np.float32) + self.half_pixel_centers / 2) * step)

    def output_shapes(self, node: Node) -> list[Shape]:
        image, size = node.inputs
        require_rank(image, 4)
        require_same_dtype(image, node.output)
        if 0 in image.shape[1:3]:
            raise ModelError(f"tensor {image} has no pixels to resize")
        return [(image.shape[0], *sizes(size, 2, least=1), image.shape[3])]


class ResizeBilinear(Resize):
    builtin = "RESIZE_BILINEAR"
    fraction_bits = 10  # of a position, for signed integers

    def neighbours(self, node: Node, axis: int) -> tuple[Array, Array, Array]:
        """For each output pixel: the input pixels on either side, and the second one's share."""
        size, count = node.data.shape[axis], node.output.shape[axis]
        positions = self.positions(node, axis) - self.half_pixel_centers / 2
        if node.data.dtype.kind == "i":
            one, (numerator, denominator) = 1 << self.fraction_bits, self.ratio(size, count)
            step = (one * numerator + denominator // 2) // denominator
            start = step // 2 - one // 2 if self.half_pixel_centers else 0
            positions = (start + np.arange(count) * step) / one
        lower, upper = np.maximum(np.floor(positions), 0), np.ceil(positions)
        first, second = (x.astype(np.intp).clip(0, size - 1) for x in (lower, upper))
        return first, second, positions - lower

    def output_shapes(self, node: Node) -> list[Shape]:
        if self.align_corners and self.half_pixel_centers:
            raise ModelError("it cannot have both align_corners and half_pixel_centers")
        return super().output_shapes(node)


class ResizeNearestNeighbor(Resize):
    builtin = "RESIZE_NEAREST_NEIGHBOR"

    def sources(self, node: Node, axis: int) -> Array:
        """The input pixel for each output pixel."""
        positions = self.positions(node, axis)
        nearest = round_half_away(positions) if self.align_corners else positions
        return nearest.astype(np.intp).clip(0, node.data.shape[axis] - 1)
