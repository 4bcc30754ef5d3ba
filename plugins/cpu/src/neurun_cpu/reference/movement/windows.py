"""StableHLO's gather and scatter."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neurun.ir import Array, NodeOf, ops
from neurun_cpu.reference.registry import ANY, BOOL, FLOATS, INTEGERS, QUANTIZED, implements


def _coordinates(starts: Array, vector_axis: int, axes: tuple[int, ...], rank: int) -> Array:
    """The starts along each axis of the data, with that axis first. Unnamed axes start at 0."""
    given = starts[None] if vector_axis == starts.ndim else np.moveaxis(starts, vector_axis, 0)
    coordinates = np.zeros((rank, *given.shape[1:]), np.int64)
    coordinates[list(axes)] = given
    return coordinates


@implements(ops.StablehloGather, types=ANY)
def gather(node: NodeOf[ops.StablehloGather], data: Array, starts: Array) -> Array:
    op, shape = node.op, node.output.shape
    if not data.ndim:
        return np.full(shape, data)
    windows = sliding_window_view(data, op.slice_sizes)
    coordinates = _coordinates(starts, op.index_vector_dim, op.start_index_map, data.ndim)
    fitting = (np.clip(x, 0, n - 1) for x, n in zip(coordinates, windows.shape, strict=False))
    collapsed = tuple(axis - data.ndim for axis in op.collapsed_slice_dims)
    batched = windows[tuple(fitting)].squeeze(collapsed)
    moved = np.moveaxis(batched, range(-len(op.offset_dims), 0), op.offset_dims)
    return np.asarray(moved, order="C")


@implements(ops.StablehloScatter, types=FLOATS | INTEGERS | BOOL | QUANTIZED)
def scatter(
    node: NodeOf[ops.StablehloScatter], data: Array, starts: Array, updates: Array
) -> Array:
    op, window_axes = node.op, node.op.window_axes(node)
    offsets = np.indices(updates.shape, sparse=True)
    places, inside = np.zeros(updates.shape, np.int64), np.ones(updates.shape, bool)
    mapped = op.scatter_dims_to_operand_dims
    for axis, start in enumerate(_coordinates(starts, op.index_vector_dim, mapped, data.ndim)):
        index = np.expand_dims(start, op.update_window_dims)
        if axis in window_axes:
            index = index + offsets[window_axes[axis]]
        inside &= (index >= 0) & (index < data.shape[axis])
        places *= data.shape[axis]
        places += index
    output = data.flatten()
    if reducer := op.reducer():
        reducer.ufunc.at(output, places[inside], updates[inside])
    else:
        output[places[inside]] = updates[inside]
    return output.reshape(data.shape)
