"""Resampling."""

from typing import NamedTuple

import numpy as np

from neurun.ir import Array, NodeOf, ops
from neurun.ir.fixed_point import shift_right
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.registry import ANY, FLOAT32, implements

_AXES = (1, 2)


@implements(ops.ResizeNearestNeighbor, types=ANY, reject=output_like_data)
def resize_nearest(node: NodeOf[ops.ResizeNearestNeighbor], image: Array, _: Array) -> Array:
    for axis in reversed(_AXES):  # whole rows are the cheaper to repeat
        image = image.take(node.op.sources(node, axis), axis)
    return image


@implements(ops.ResizeBilinear, types=FLOAT32, reject=output_like_data)
def resize_floats(node: NodeOf[ops.ResizeBilinear], image: Array, _: Array) -> Array:
    for axis in reversed(_AXES):
        image = _blended(image, axis, _taps(node, axis))
    return image


@implements(ops.ResizeBilinear, types={"int8", "int16", "qint8", "qint16"}, reject=output_like_data)
def resize_signed(node: NodeOf[ops.ResizeBilinear], image: Array, _: Array) -> Array:
    for axis in reversed(_AXES):
        image = _blended(image, axis, _taps(node, axis, node.op.fraction_bits))
    return shift_right(image, 2 * node.op.fraction_bits).astype(node.output.dtype)


@implements(ops.ResizeBilinear, types={"uint8", "quint8"}, reject=output_like_data)
def resize_unsigned(node: NodeOf[ops.ResizeBilinear], image: Array, _: Array) -> Array:
    """In float32, corner by corner: the order of the sum decides some roundings."""
    rows = [tap.of(image, 1) for tap in _taps(node, 1)]
    total = sum(tap.of(row, 2) for tap in _taps(node, 2) for row in rows)
    return np.asarray(total + np.float32(0.5)).astype(np.uint8)


class _Tap(NamedTuple):
    """One of the two neighbours of each output pixel along an axis."""

    indices: Array
    weights: Array

    def of(self, image: Array, axis: int) -> Array:
        weights = self.weights.reshape(-1, *[1] * (image.ndim - 1 - axis))
        return np.asarray(image.take(self.indices, axis) * weights)


def _blended(image: Array, axis: int, taps: tuple[_Tap, _Tap]) -> Array:
    return np.asarray(taps[0].of(image, axis) + taps[1].of(image, axis))


def _taps(node: NodeOf[ops.ResizeBilinear], axis: int, bits: int = 0) -> tuple[_Tap, _Tap]:
    """With `bits`, the weights are integers that add up to 2**bits."""
    lower, upper, shares = node.op.neighbours(node, axis)
    shares = np.ldexp(shares, bits).astype(np.int64) if bits else shares
    return _Tap(lower, 2**bits - shares), _Tap(upper, shares)
