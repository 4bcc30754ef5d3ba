"""Ops that resample an image."""

from dataclasses import dataclass

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_rank, require_same_dtype, sizes


@dataclass(frozen=True)
class Resize(Op):
    """Inputs are (image, [height, width]). Quantised values are not rescaled."""

    required_inputs = 2

    align_corners: bool = False
    half_pixel_centers: bool = False

    def ratio(self, size: int, new_size: int) -> tuple[int, int]:
        """The step through the input for each output pixel, as (numerator, denominator)."""
        return (size - 1, new_size - 1) if self.align_corners and new_size > 1 else (size, new_size)

    def output_shapes(self, node: Node) -> list[Shape]:
        image, size = node.inputs
        require_rank(image, 4)
        require_same_dtype(image, node.output)
        if 0 in image.shape[1:3]:
            raise ModelError(f"tensor {image} has no pixels to resize")
        return [(image.shape[0], *sizes(size, 2, least=1), image.shape[3])]


class ResizeBilinear(Resize):
    builtin = "RESIZE_BILINEAR"

    def output_shapes(self, node: Node) -> list[Shape]:
        if self.align_corners and self.half_pixel_centers:
            raise ModelError("it cannot have both align_corners and half_pixel_centers")
        return super().output_shapes(node)


class ResizeNearestNeighbor(Resize):
    builtin = "RESIZE_NEAREST_NEIGHBOR"
