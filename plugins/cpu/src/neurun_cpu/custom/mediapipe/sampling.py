"""Ops that read an image at computed positions."""

from dataclasses import dataclass

import numpy as np

from neurun import ModelError
from neurun.ir import Array, Operand, Shape, ops
from neurun.plugin import CustomNode
from neurun_cpu.custom.bilinear import interpolated
from neurun_cpu.custom.definition import CustomOp, require_shape
from neurun_cpu.custom.mediapipe.landmarks import require_matrix, transformed
from neurun_cpu.custom.options import Positive, from_options


class Resampler(CustomOp):
    """Reads the image at the (x, y) that each pixel of the warp holds. It is 0 all round."""

    signatures = ("float32 float32 -> float32",)

    def output_shapes(self, image: Operand, warp: Operand) -> list[Shape]:
        batch, _, _, channels = require_shape(image, None, None, None, None)
        return [(*require_shape(warp, batch, None, None, 2)[:3], channels)]

    def compute(self, node: CustomNode, image: Array, warp: Array) -> Array:
        return _sampled(image, warp, (warp > -1) & (warp < image.shape[2:0:-1]))


@dataclass(frozen=True)
class TransformTensor(CustomOp):
    """Crops by a matrix from output to input positions. Version 1 has `output_size`."""

    signatures = ("float32 float32 -> float32",)

    output_size: tuple[Positive, Positive]
    mode: str = "bilinear"
    half_pixel_centers: bool = False

    @classmethod
    def parse(cls, op: ops.Custom) -> CustomOp:
        if "output_size" in op.options:
            return from_options(cls, op.options)
        size = from_options(_OutputSize, op.options)
        return cls((size.output_height, size.output_width), half_pixel_centers=True)

    def output_shapes(self, image: Operand, matrix: Operand) -> list[Shape]:
        if self.mode != "bilinear":
            raise ModelError(f"mode must be 'bilinear', not {self.mode!r}")
        require_matrix(matrix)
        return [(1, *self.output_size, require_shape(image, 1, None, None, None)[3])]

    def compute(self, node: CustomNode, image: Array, matrix: Array) -> Array:
        center = 0.5 if self.half_pixel_centers else 0.0
        rows, columns = np.indices(self.output_size, np.float32) + center
        points = transformed(np.stack([columns, rows], -1)[None], matrix) - center
        last = np.subtract(image.shape[2:0:-1], 1)
        return _sampled(image, points, (points >= 0) & (points <= last))


@dataclass(frozen=True)
class _OutputSize:
    output_height: Positive
    output_width: Positive


def _sampled(image: Array, points: Array, in_range: Array) -> Array:
    """The image at each (x, y) that is in range, NaN at one that is NaN, and 0 at the others."""
    inside = in_range[..., 0] & in_range[..., 1]
    framed = np.pad(image, [(0, 0), (1, 2), (1, 2), (0, 0)])
    batches = np.arange(len(image))[:, None, None]
    x, y = np.moveaxis(np.where(inside[..., None], points, 0), -1, 0)
    values = interpolated(lambda rows, columns: framed[batches, rows + 1, columns + 1], y, x)
    values[~inside] = 0
    values[np.isnan(points).any(-1)] = np.nan
    return values
