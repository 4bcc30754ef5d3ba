"""Ops that read the data at the places that another tensor lists."""

import math
from dataclasses import dataclass

import numpy as np

from neurun.errors import InputError, ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import require_same_dtype, resolve_axis
from neurun.ir.ops.movement.base import Movement
from neurun.ir.ops.movement.operands import (
    check_indices,
    flat_indices,
    replaced,
    require_integers,
    require_min_rank,
)


@dataclass(frozen=True)
class Gather(Movement):
    """Inputs are (data, indices), which have their first `batch_dims` axes in common."""

    builtin = "GATHER"
    required_inputs = 2

    axis: int = 0
    batch_dims: int = 0

    def axes(self, node: Node) -> tuple[int, int]:
        """The number of batch axes, and the axis that is indexed."""
        data, indices = node.inputs
        axis = resolve_axis(self.axis, len(data.shape))
        batch = self.batch_dims + len(indices.shape) * (self.batch_dims < 0)
        if not 0 <= batch <= axis or data.shape[:batch] != indices.shape[:batch]:
            raise ModelError(
                f"tensors {data} and {indices} have no {self.batch_dims} batch axes in common "
                f"before axis {axis}"
            )
        return batch, axis

    def output_shapes(self, node: Node) -> list[Shape]:
        data, indices = node.inputs
        require_same_dtype(data, node.output)
        require_integers(indices)
        batch, axis = self.axes(node)
        return [replaced(data.shape, axis, *indices.shape[batch:])]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        (data, indices), (batch, axis) = inputs, self.axes(node)
        check_indices(indices, data.shape[axis], axis)
        if not node.output.info.size:
            return np.empty(node.output.shape, data.dtype)
        if not batch:
            return data.take(indices.ravel(), axis).reshape(node.output.shape)
        batches, rows = math.prod(data.shape[:batch]), math.prod(data.shape[:axis])
        starts = np.arange(rows).reshape(batches, -1, 1) * data.shape[axis]
        slices = data.reshape(rows * data.shape[axis], -1)
        places: Array = starts + indices.reshape(batches, 1, -1)
        return slices.take(places, 0).reshape(node.output.shape)


class GatherNd(Movement):
    """Inputs are (data, points). A point has coordinates for the first axes of the data."""

    builtin = "GATHER_ND"
    required_inputs = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        data, points = node.inputs
        require_same_dtype(data, node.output)
        require_integers(points)
        require_min_rank(points, 1)
        if points.shape[-1] > len(data.shape):
            raise ModelError(f"the points in {points} have more coordinates than {data} has axes")
        return [(*points.shape[:-1], *data.shape[points.shape[-1] :])]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        data, points = inputs
        indexed, rest = data.shape[: points.shape[-1]], data.shape[points.shape[-1] :]
        slices = data.reshape(math.prod(indexed), math.prod(rest))
        return slices.take(flat_indices(points, indexed), 0).reshape(node.output.shape)


@dataclass(frozen=True)
class ReverseSequence(Movement):
    """Reverses the start of each sequence of a batch. Inputs are (data, the starts' lengths)."""

    builtin = "REVERSE_SEQUENCE"
    required_inputs = 2

    seq_dim: int = 0
    batch_dim: int = 0

    def output_shapes(self, node: Node) -> list[Shape]:
        data, lengths = node.inputs
        require_same_dtype(data, node.output)
        require_integers(lengths)
        batch, time = (resolve_axis(a, len(data.shape)) for a in (self.batch_dim, self.seq_dim))
        if batch == time:
            raise ModelError(f"axis {batch} cannot be both the batch and the sequence")
        if lengths.shape != (data.shape[batch],):
            raise ModelError(f"{lengths} must hold one length for each sequence in {data}")
        return [data.shape]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        axes = self.batch_dim, self.seq_dim
        sequences, lengths = np.moveaxis(inputs[0], axes, (0, 1)), inputs[1][:, None]
        batch, steps = (np.arange(size) for size in sequences.shape[:2])
        if (wrong := lengths[(lengths < 0) | (lengths > len(steps))]).size:
            raise InputError(f"length {wrong[0]} is outside sequences of {len(steps)} steps")
        sources = np.where(steps < lengths, lengths - 1 - steps, steps)
        return np.ascontiguousarray(np.moveaxis(sequences[batch[:, None], sources], (0, 1), axes))
