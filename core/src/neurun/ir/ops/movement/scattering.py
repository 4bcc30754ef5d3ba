"""Ops that write values to the places that another tensor lists, or to a diagonal."""

import math
from dataclasses import dataclass

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import require_rank, require_same_dtype, require_size, resolve_axis
from neurun.ir.ops.movement.base import Movement
from neurun.ir.ops.movement.operands import (
    flat_indices,
    require_integers,
    require_min_rank,
    require_one_per_axis,
    single_integer,
    sizes_in,
    zero_of,
)


class DynamicUpdateSlice(Movement):
    """Replaces a box. Inputs are (data, update, start); the start is moved to where it fits."""

    builtin = "DYNAMIC_UPDATE_SLICE"
    required_inputs = 3

    def output_shapes(self, node: Node) -> list[Shape]:
        data, update, start = node.inputs
        require_same_dtype(data, update, node.output)
        require_one_per_axis(start, data)
        require_rank(start, 1)
        if len(update.shape) != len(data.shape) or np.greater(update.shape, data.shape).any():
            raise ModelError(f"tensor {update} does not fit into {data}")
        return [data.shape]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        data, update, start = inputs
        box = []
        for wanted, size, limit in zip(start.flat, update.shape, data.shape, strict=True):
            first = min(max(int(wanted), 0), limit - size)
            box.append(slice(first, first + size))
        output = data.copy()
        output[tuple(box)] = update[()]
        return output


class ScatterNd(Movement):
    """Adds slices to zeros. Inputs are (points, slices, shape); GatherNd explains the points."""

    builtin = "SCATTER_ND"
    required_inputs = 3
    data_input = 1

    def can_evaluate(self, node: Node) -> bool:
        return node.data.dtype.kind != "O"

    def output_shapes(self, node: Node) -> list[Shape]:
        points, slices, sizes = node.inputs
        require_same_dtype(slices, node.output)
        require_integers(points)
        require_min_rank(points, 1)
        shape, depth = sizes_in(sizes), points.shape[-1]
        if depth > len(shape) or slices.shape != (*points.shape[:-1], *shape[depth:]):
            raise ModelError(f"{slices} is not a slice of {list(shape)} for each point in {points}")
        return [shape]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        (points, slices, _), shape = inputs, node.output.shape
        indexed, width = shape[: points.shape[-1]], math.prod(shape[points.shape[-1] :])
        # With one index for each element, `add.at` is many times faster than on rows.
        places = flat_indices(points, indexed).reshape(-1, 1) * width + np.arange(width)
        zero = zero_of(node.output)
        output = np.full(math.prod(shape), zero)
        steps = slices.ravel() - zero if zero else slices.ravel()
        np.add.at(output, places.ravel(), steps)  # quantised sums wrap around, as in LiteRT
        return output.reshape(shape)


class SparseToDense(Movement):
    """Inputs are (points, shape, a value for each point or for all, the value elsewhere)."""

    builtin = "SPARSE_TO_DENSE"
    required_inputs = 4
    data_input = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        points, sizes, values, default = node.inputs
        require_same_dtype(values, default, node.output)
        require_integers(points)
        require_size(default, 1)
        count, rank = (*points.shape, 1, 1)[:2]  # in a vector, a point is one number
        if len(points.shape) > 2 or sizes.shape != (rank,):
            raise ModelError(f"tensor {points} does not list points in a shape like {sizes}")
        if values.shape not in [(), (count,)]:
            raise ModelError(f"tensor {values} must hold a value for each point in {points}")
        return [sizes_in(sizes)]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        points, _, values, default = inputs
        places = flat_indices(points.reshape((*points.shape, 1, 1)[:2]), node.output.shape)
        output = np.full(node.output.info.size, default.reshape(()))
        output[places] = values
        return output.reshape(node.output.shape)


@dataclass(frozen=True)
class OneHot(Movement):
    """Inputs are (indices, depth, on, off). An index outside the depth turns nothing on."""

    builtin = "ONE_HOT"
    required_inputs = 4
    data_input = 2

    axis: int = 0

    def output_shapes(self, node: Node) -> list[Shape]:
        indices, depths, on, off = node.inputs
        require_same_dtype(on, off, node.output)
        require_integers(indices)
        require_size(on, 1)
        require_size(off, 1)
        axis = resolve_axis(self.axis, len(indices.shape) + 1)
        if (depth := single_integer(depths)) < 0:
            raise ModelError(f"its depth is {depth}, but cannot be negative")
        return [(*indices.shape[:axis], depth, *indices.shape[axis:])]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        (indices, _, on, off), shape = inputs, node.output.shape
        axis = self.axis % len(shape)
        classes = np.arange(shape[axis]).reshape(-1, *[1] * (indices.ndim - axis))
        return np.where(np.expand_dims(indices, axis) == classes, on.reshape(()), off.reshape(()))


class MatrixDiag(Movement):
    """Makes the last axis the diagonal of square matrices. The rest is 0, even when quantised."""

    builtin = "MATRIX_DIAG"

    def can_evaluate(self, node: Node) -> bool:
        return node.data.dtype.kind != "O"

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        require_min_rank(node.data, 1)
        return [(*node.data.shape, node.data.shape[-1])]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return _set_diagonals(np.zeros(node.output.shape, node.output.dtype), inputs[0])


class MatrixSetDiag(Movement):
    """Inputs are (matrices, their new diagonals)."""

    builtin = "MATRIX_SET_DIAG"
    required_inputs = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        matrices, diagonals = node.inputs
        require_same_dtype(matrices, diagonals, node.output)
        require_min_rank(matrices, 2)
        if diagonals.shape != (*matrices.shape[:-2], min(matrices.shape[-2:])):
            raise ModelError(
                f"tensor {diagonals} does not have the shape of {matrices}'s diagonals"
            )
        return [matrices.shape]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return _set_diagonals(inputs[0].copy(), inputs[1])


def _set_diagonals(matrices: Array, diagonals: Array) -> Array:
    places = np.arange(diagonals.shape[-1])
    matrices[..., places, places] = diagonals
    return matrices
