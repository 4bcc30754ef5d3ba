"""Affine maps between a crop round some landmarks and the whole image.

A map is a 4x4 matrix, of which only the x and y rows are ever read.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from neurun import ModelError
from neurun.ir import Array, Operand, Shape, ops
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import CustomOp, last_size, require_shape
from neurun_cpu.custom.options import Natural, Positive, Within, from_options


def require_matrix(matrix: Operand) -> None:
    if matrix.info.size != 16:
        raise ModelError(f"tensor {matrix} must hold one 4x4 matrix")


def transformed(points: Array, matrix: Array, shift_scale: float = 1.0) -> Array:
    """Maps the (x, y) along the last axis."""
    from_x, from_y, _, shift = matrix.reshape(4, 4)[:2].T
    return np.asarray(points[..., :1] * from_x + points[..., 1:2] * from_y + shift * shift_scale)


@dataclass(frozen=True)
class TransformLandmarks(CustomOp):
    """Version 1 packs landmarks along the last of 4 axes. Version 2 is [1, landmarks, 2 or 3]."""

    signatures = ("float32 float32 -> float32",)

    dimensions: Annotated[int, Within(2, 3)] = 3  # version 1 has these two
    scale: float = 1.0

    def output_shapes(self, landmarks: Operand, matrix: Operand) -> list[Shape]:
        require_matrix(matrix)
        size, rank = last_size(landmarks), len(landmarks.shape)
        if not ((rank == 3 and size in (2, 3)) or (rank == 4 and size % self.dimensions == 0)):
            raise ModelError(f"tensor {landmarks} must hold landmarks of 2 or 3 coordinates")
        return [landmarks.shape]

    def compute(self, node: CustomNode, landmarks: Array, matrix: Array) -> Array:
        dimensions = self.dimensions if landmarks.ndim == 4 else landmarks.shape[-1]
        points = landmarks.reshape(-1, dimensions).copy()
        points[:, :2] = transformed(points, matrix, self.scale)
        return points.reshape(landmarks.shape)


@dataclass(frozen=True)
class LandmarksToMatrix(CustomOp):
    """The map from a crop to the box round some landmarks, turned to follow a pair of them."""

    signatures = ("float32 -> float32",)

    left_rotation_idx: Natural
    right_rotation_idx: Natural

    @classmethod
    def parse(cls, op: ops.Custom) -> CustomOp:
        return from_options(_Version1 if "subset" in op.options else _Version2, op.options)

    def _shapes(self, landmarks: Operand, subset: tuple[int, ...]) -> list[Shape]:
        if not subset:
            raise ModelError("its subset of the landmarks is empty")
        last = max(self.left_rotation_idx, self.right_rotation_idx, *subset)
        if landmarks.info.size % 3 or last >= landmarks.info.size // 3:
            raise ModelError(f"tensor {landmarks} must hold x, y and z up to landmark {last}")
        return [(1, 4, 4)]

    def _direction(self, landmarks: Array) -> Array:
        left, right = _points(landmarks, (self.left_rotation_idx, self.right_rotation_idx))
        return np.asarray(right - left)


@dataclass(frozen=True)
class _Version2(LandmarksToMatrix):
    subset_idxs: tuple[Natural, ...]
    output_height: Positive
    output_width: Positive
    scale_x: Annotated[float, Within(0)]
    scale_y: Annotated[float, Within(0)]
    target_rotation_radians: float = 0.0

    def output_shapes(self, landmarks: Operand) -> list[Shape]:
        require_shape(landmarks, 1, None, None)
        return self._shapes(landmarks, self.subset_idxs)

    def compute(self, node: CustomNode, landmarks: Array) -> Array:
        dx, dy = self._direction(landmarks)
        angle = np.arctan2(dy, dx) - self.target_rotation_radians
        center, sides = _box(_points(landmarks, self.subset_idxs), angle)
        sides = sides * (self.scale_x, self.scale_y)
        return _matrix(center, sides, (self.output_width, self.output_height))


@dataclass(frozen=True)
class _Version1(LandmarksToMatrix):
    """The landmarks run from 0 to `landmarks_range`, between the input's first and last pixels."""

    subset: tuple[Natural, ...]
    input_hw: tuple[Positive, Positive]
    output_hw: tuple[Positive, Positive]
    landmarks_range: Positive
    bbox_size_multiplier: float
    dimensions: Annotated[int, Within(3, 3)]

    def output_shapes(self, landmarks: Operand) -> list[Shape]:
        require_shape(landmarks, 1, 1, 1, None)
        return self._shapes(landmarks, self.subset)

    def compute(self, node: CustomNode, landmarks: Array) -> Array:
        dx, dy = self._direction(landmarks)
        center, sides = _box(_points(landmarks, self.subset), np.arctan(dy / dx))
        pixels = np.subtract(self.input_hw[::-1], 1) / self.landmarks_range
        sides = sides * self.bbox_size_multiplier * pixels[:, None]
        return _matrix(center * pixels, sides, np.subtract(self.output_hw[::-1], 1))


def _points(landmarks: Array, indices: tuple[int, ...]) -> Array:
    return landmarks.reshape(-1, 3)[list(indices), :2].astype(np.float64)


def _box(points: Array, angle: float) -> tuple[Array, Array]:
    """The smallest box at this angle round the points: its centre, and its sides as columns."""
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    along = points @ axes
    low, high = along.min(0), along.max(0)
    return axes @ (low + high) / 2, axes * (high - low)


def _matrix(center: Array, sides: Array, far_corner: ArrayLike) -> Array:
    """Maps the rectangle from the origin to `far_corner` onto a box."""
    matrix = np.eye(4)
    matrix[:2, :2] = sides / far_corner
    matrix[:2, 3] = center - sides.sum(1) / 2
    return matrix[None]
