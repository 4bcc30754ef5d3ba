"""Where the stored values of a sparse tensor belong.

The format cuts some axes into blocks, and walks the axes in any order, one level for each.
A level either has every index, or lists those that occur under each entry of the level above.
"""

import math
from typing import Any

import numpy as np
import tflite

from neurun.errors import ModelError, UnsupportedError
from neurun.frontend.tflite.allowance import spend
from neurun.frontend.tflite.schema import enum_name, items, numbers
from neurun.ir import STRING, Array, OperandInfo
from neurun.limits import MAX_RANK

MAX_SIZE = 2**31 - 1


def positions(sparsity: Any, info: OperandInfo, file_size: int) -> Array:
    """For each stored value, its index in the flattened dense tensor."""
    if info.size > MAX_SIZE or info.dtype == STRING:
        raise UnsupportedError(f"sparse tensor {info} must hold at most {MAX_SIZE} numbers")
    spend(info.nbytes)
    levels = items(sparsity, "DimMetadata")
    if len(levels) > 2 * MAX_RANK:
        raise _damaged(info, f"it has {len(levels)} levels")
    found = np.zeros(1, np.int64)
    for level, (size, stride) in zip(levels, _extents(sparsity, levels, info), strict=True):
        if level.Format() == tflite.DimensionType.DENSE:
            # Each entry takes at least two bits of the file, as a value or as a segment.
            if level.DenseSize() != size or found.size * size > 4 * file_size:
                raise _damaged(info, f"a dense level of {level.DenseSize()} does not fit it")
            found = np.add.outer(found, np.arange(size if found.size else 0) * stride).ravel()
        else:
            counts, indices = _compressed(level, found.size, size, info)
            found = found.repeat(counts) + indices * stride
        spend(found.nbytes)
    return found


def _extents(sparsity: Any, levels: list[Any], info: OperandInfo) -> list[tuple[int, int]]:
    """The size of each level, and how far apart its indices lie in the dense tensor."""
    order, blocked = numbers(sparsity, "TraversalOrder"), numbers(sparsity, "BlockMap")
    rank = len(info.shape)
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        raise _damaged(info, f"the traversal order {list(order)} does not suit its levels")
    extents = [(size, math.prod(info.shape[axis + 1 :])) for axis, size in enumerate(info.shape)]
    for inner, axis in enumerate(blocked, rank):
        block = levels[order.index(inner)].DenseSize()
        if not 0 <= axis < rank or block < 1 or extents[axis][0] % block:
            raise _damaged(info, f"blocks of {block} do not divide axis {axis}")
        size, stride = extents[axis]
        extents[axis] = size // block, stride * block
        extents.append((block, stride))
    return [extents[axis] for axis in order]


def _compressed(level: Any, parents: int, size: int, info: OperandInfo) -> tuple[Array, Array]:
    """How many indices each entry of the level above has, and all of them."""
    if level.Format() != tflite.DimensionType.SPARSE_CSR:
        raise UnsupportedError(f"sparse tensor {info} has the unknown format {level.Format()}")
    segments, indices = index_vectors(level)
    spend(segments.nbytes)
    counts = np.diff(segments)
    if segments.size != parents + 1 or (counts < 0).any() or counts.sum() != indices.size:
        raise _damaged(info, "its segments do not cover its indices")
    if ((indices < 0) | (indices >= size)).any():
        raise _damaged(info, f"an index is outside an axis of {size}")
    return counts, indices


def index_vectors(level: Any) -> tuple[Array, Array]:
    return _vector(level, "ArraySegments"), _vector(level, "ArrayIndices")


def _vector(level: Any, field: str) -> Array:
    kind = enum_name(tflite.SparseIndexVector, getattr(level, f"{field}Type")())
    if not (hasattr(tflite, kind) and (table := getattr(level, field)())):
        return np.zeros(0, np.int64)
    vector = getattr(tflite, kind)()
    vector.Init(table.Bytes, table.Pos)
    return np.array(vector.ValuesAsNumpy() if vector.ValuesLength() else (), np.int64)


def _damaged(info: OperandInfo, why: str) -> ModelError:
    return ModelError(f"sparse tensor {info} is damaged: {why}")
