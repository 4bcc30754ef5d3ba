"""A tensor's scales and zero points."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from flatbuffers.number_types import Int32Flags

from neurun.errors import ModelError, UnsupportedError
from neurun.frontend.tflite.schema import listed, numbers
from neurun.ir import Array, Operand, OperandInfo, Quantization, Shape
from neurun.ir.quantization import Blocks

# The bindings have neither of these tables. Both have the same four slots.
_BLOCKWISE, _MULTI_AXIS = 2, 3
_SCALES, _ZERO_POINTS, _BLOCK_SIZE, _BLOCK_SHAPE_OR_AXES = 4, 6, 8, 10


def read_quantization(
    table: Any, info: OperandInfo, bits: int | None, tensor: Callable[[int], Operand]
) -> Quantization | None:
    """`tensor` reads another tensor of the graph, which is where blocks keep their scales."""
    if table is None or info.dtype.kind not in "iu":
        return None
    if not table.DetailsType():
        return read_affine(table, info, bits)
    if table.DetailsType() not in (_BLOCKWISE, _MULTI_AXIS):
        kind = "custom" if table.DetailsType() == 1 else f"unknown (kind {table.DetailsType()})"
        raise UnsupportedError(f"tensor {info.name!r} has {kind} quantisation")
    return Quantization((), (), bits=bits, blocks=_blocks(table, info, tensor))


def read_affine(table: Any, info: OperandInfo, bits: int | None = None) -> Quantization | None:
    name, shape = info.name, info.shape
    scales, zero_points = numbers(table, "Scale"), numbers(table, "ZeroPoint")
    if not any(scales):  # converters write a scale of 0 on plain integers
        return None
    if len(zero_points) <= 1:
        zero_points = (zero_points or (0,)) * len(scales)
    # Published files give a bias the axis of its weights.
    axis = table.QuantizedDimension() if len(scales) > 1 and len(shape) > 1 else 0
    if len(scales) > 1 and not (0 <= axis < len(shape) and shape[axis] == len(scales)):
        raise ModelError(f"tensor {name!r} {list(shape)} has {len(scales)} scales on axis {axis}")
    # A channel of weights that is all zeros may have a scale of 0.
    if len(zero_points) != len(scales) or not all(0 <= scale < np.inf for scale in scales):
        raise ModelError(f"tensor {name!r} needs a finite, positive scale for each zero point")
    limits = np.iinfo(info.dtype)
    if min(zero_points) < limits.min or max(zero_points) > limits.max:
        raise ModelError(f"tensor {name!r} has a zero point outside the range of {info.dtype}")
    return Quantization(scales, zero_points, axis, bits)


def _blocks(table: Any, info: OperandInfo, tensor: Callable[[int], Operand]) -> Blocks:
    details, rank = table.Details(), len(info.shape)
    if details is None or not rank:
        raise ModelError(f"tensor {info} lacks its blocks")
    scales, zero_points, size = (
        details.GetSlot(slot, 0, Int32Flags) for slot in (_SCALES, _ZERO_POINTS, _BLOCK_SIZE)
    )
    offset = details.Offset(_BLOCK_SHAPE_OR_AXES)
    given = listed(details.GetVectorAsNumpy(Int32Flags, offset)) if offset else ()
    if table.DetailsType() == _MULTI_AXIS:
        block = _multi_axis_block(given, size, info)
    else:
        block = given or (*[1] * (rank - 1), size)
    if len(block) != rank or min(block) < 1:
        raise ModelError(f"tensor {info} cannot have blocks of {list(block)}")
    block = tuple(min(extent, max(n, 1)) for extent, n in zip(block, info.shape, strict=True))
    counts = tuple(-(-n // extent) for extent, n in zip(block, info.shape, strict=True))
    zeros = np.zeros((1,) * rank, np.float32)
    return Blocks(
        block,
        _grid(tensor(scales), counts, info),
        zeros if zero_points < 0 else _grid(tensor(zero_points), counts, info),
        by_size=not given,
    )


def _multi_axis_block(axes: tuple[int, ...], size: int, info: OperandInfo) -> Shape:
    """Each listed axis has a scale for each index, and any blocks lie along the last axis."""
    if not axes or list(axes) != [axis for axis in range(len(info.shape)) if axis in axes]:
        raise ModelError(f"tensor {info} cannot be quantised along axes {list(axes)}")
    block = [1 if axis in axes else max(n, 1) for axis, n in enumerate(info.shape)]
    return (*block[:-1], size or block[-1])


def _grid(source: Operand, counts: Shape, info: OperandInfo) -> Array:
    if not source.is_constant:
        raise UnsupportedError(f"the blocks of tensor {info} depend on {source}, which varies")
    values = source.constant
    if values.dtype.kind not in "iufV" or not np.isfinite(values).all():
        raise ModelError(f"tensor {source} must hold finite scales or zero points")
    if values.ndim == len(counts) and all(
        n in (1, count) for n, count in zip(values.shape, counts, strict=True)
    ):
        return values
    if values.size != math.prod(counts):
        raise ModelError(f"tensor {info} has {list(counts)} blocks, which {source} does not match")
    return values.reshape(counts)
