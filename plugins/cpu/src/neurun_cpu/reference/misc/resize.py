"""Resampling. Positions are found in the format's own arithmetic, because a tie moves a pixel."""

from typing import NamedTuple

import numpy as np

from neurun.ir import Array, NodeOf, ops, round_half_away
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.fixed_point import shift_right
from neurun_cpu.reference.registry import ANY, FLOAT32, implements

_AXES = (1, 2)
_BITS = 10  # of a fixed-point position's fraction


@implements(ops.ResizeNearestNeighbor, types=ANY, reject=output_like_data)
def resize_nearest(node: NodeOf[ops.Resize], image: Array, _: Array) -> Array:
    for axis in reversed(_AXES):  # whole rows are the cheaper to repeat
        positions = _positions(node, axis)
        nearest = round_half_away(positions) if node.op.align_corners else positions
        image = image.take(nearest.astype(np.intp), axis, mode="clip")
    return image


@implements(ops.ResizeBilinear, types=FLOAT32, reject=output_like_data)
def resize_floats(node: NodeOf[ops.Resize], image: Array, _: Array) -> Array:
    for axis in reversed(_AXES):
        image = _blended(image, axis, _float_taps(node, axis))
    return image


@implements(ops.ResizeBilinear, types={"int8", "int16", "qint8", "qint16"}, reject=output_like_data)
def resize_signed(node: NodeOf[ops.Resize], image: Array, _: Array) -> Array:
    for axis in reversed(_AXES):
        image = _blended(image, axis, _fixed_taps(node, axis))
    return shift_right(image, 2 * _BITS).astype(node.output.dtype)


@implements(ops.ResizeBilinear, types={"uint8", "quint8"}, reject=output_like_data)
def resize_unsigned(node: NodeOf[ops.Resize], image: Array, _: Array) -> Array:
    """In float32, corner by corner: the order of the sum decides some roundings."""
    rows = [tap.of(image, 1) for tap in _float_taps(node, 1)]
    total = sum(tap.of(row, 2) for tap in _float_taps(node, 2) for row in rows)
    return np.asarray(total + np.float32(0.5)).astype(np.uint8)


class _Tap(NamedTuple):
    """One of the two neighbours of each output pixel along an axis."""

    indices: Array
    weights: Array

    def of(self, image: Array, axis: int) -> Array:
        weights = self.weights.reshape(-1, *[1] * (image.ndim - 1 - axis))
        return np.asarray(image.take(self.indices, axis, mode="clip") * weights)


def _blended(image: Array, axis: int, taps: tuple[_Tap, _Tap]) -> Array:
    return np.asarray(taps[0].of(image, axis) + taps[1].of(image, axis))


def _positions(node: NodeOf[ops.Resize], axis: int) -> Array:
    count = node.output.shape[axis]
    step = np.divide(*node.op.ratio(node.data.shape[axis], count), dtype=np.float32)
    return np.asarray((np.arange(count, dtype=np.float32) + node.op.half_pixel_centers / 2) * step)


def _float_taps(node: NodeOf[ops.Resize], axis: int) -> tuple[_Tap, _Tap]:
    return _taps(_positions(node, axis) - node.op.half_pixel_centers / 2, one=1)


def _fixed_taps(node: NodeOf[ops.Resize], axis: int) -> tuple[_Tap, _Tap]:
    count, one = node.output.shape[axis], 1 << _BITS
    numerator, denominator = node.op.ratio(node.data.shape[axis], count)
    step = (one * numerator + denominator // 2) // denominator
    start = step // 2 - one // 2 if node.op.half_pixel_centers else 0
    return _taps(start + np.arange(count, dtype=np.int64) * step, one)


def _taps(positions: Array, one: int) -> tuple[_Tap, _Tap]:
    lower, upper = np.maximum(positions // one, 0), -(-positions // one)
    fractions = positions - lower * one
    return _Tap(lower.astype(np.intp), one - fractions), _Tap(upper.astype(np.intp), fractions)
