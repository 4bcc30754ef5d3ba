"""Pooling, and windows along any axes."""

import numpy as np

from neurun.ir import Array, NodeOf, ops, round_half_away
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.reduction.sliding import slide
from neurun_cpu.reference.reduction.types import NUMBERS
from neurun_cpu.reference.registry import BOOL, FLOAT32, QUANTIZED, implements

_POOLED = FLOAT32 | QUANTIZED | {"float16", "int8", "uint8", "int16"}


@implements(ops.MaxPool2D, types=_POOLED, reject=output_like_data)
def max_pool(node: NodeOf[ops.MaxPool2D], image: Array) -> Array:
    return _activated(node, _pooled(node, ops.Reducer.MAXIMUM, image))


@implements(ops.AvgPool2D, types=_POOLED, reject=output_like_data)
def average_pool(node: NodeOf[ops.AvgPool2D], image: Array) -> Array:
    averages = _averages(node, image.astype(np.float64))
    return _activated(node, averages if image.dtype.kind == "f" else round_half_away(averages))


@implements(ops.L2Pool2D, types=FLOAT32, reject=output_like_data)
def l2_pool(node: NodeOf[ops.L2Pool2D], image: Array) -> Array:
    return _activated(node, np.sqrt(_averages(node, np.square(image, dtype=np.float64))))


def _pooled(node: NodeOf[ops.Pool2D], reducer: ops.Reducer, image: Array) -> Array:
    return slide(reducer, image, dict(enumerate(node.op.sweeps(node), 1)))


def _averages(node: NodeOf[ops.Pool2D], image: Array) -> Array:
    counts = _pooled(node, ops.Reducer.ADD, np.ones((1, *image.shape[1:3], 1)))
    return np.asarray(_pooled(node, ops.Reducer.ADD, image) / counts)


def _activated(node: NodeOf[ops.Pool2D], values: Array) -> Array:
    return np.clip(values, *node.op.activation.bounds(node.output)).astype(node.output.dtype)


@implements(
    ops.ReduceWindow,
    ops.StablehloReduceWindow,
    types=NUMBERS | BOOL | QUANTIZED,
    reject=output_like_data,
)
def reduce_window(node: NodeOf[ops.WindowReduce], data: Array, initial: Array, *_: Array) -> Array:
    """Quantised values are combined as they are stored."""
    if node.output.info.size == 0:
        return np.empty(node.output.shape, data.dtype)
    reducer, initial, sweeps = node.op.reducer, initial.reshape(()), node.op.sweeps(node)
    # Padding is not neutral here, so it is written out. Cropping is left to the sweeps.
    canvas = np.full(node.op.padded_shape(sweeps), initial)
    places = (
        slice(max(s.before, 0), max(s.before, 0) + s.size, spacing)
        for s, spacing in zip(sweeps, node.op.spacings(node), strict=True)
    )
    canvas[tuple(places)] = data
    cropping = {axis: s._replace(before=min(s.before, 0)) for axis, s in enumerate(sweeps)}
    return np.asarray(reducer.ufunc(initial, slide(reducer, canvas, cropping)), data.dtype)
