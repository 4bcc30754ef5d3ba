"""Ops that put several tensors together."""

from dataclasses import dataclass

import numpy as np

from neurun.errors import ModelError
from neurun.ir.activation import Activation
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Operand, Shape
from neurun.ir.ops.checks import require_same_dtype, resolve_axis
from neurun.ir.ops.movement.base import Movement
from neurun.ir.ops.movement.operands import replaced
from neurun.ir.quantization import round_half_away


@dataclass(frozen=True)
class Concat(Movement):
    """Inputs that are quantised differently from the output are rescaled."""

    builtin = "CONCATENATION"
    optional_inputs = None

    axis: int = 0
    activation: Activation = Activation.NONE

    def output_shapes(self, node: Node) -> list[Shape]:
        first = node.inputs[0]
        require_same_dtype(node.output, *node.inputs)
        if self.activation is not Activation.NONE and first.dtype.kind in "bcO":
            raise ModelError(f"it cannot apply {self.activation.name} to tensor {first}")
        if all(part.is_constant and not part.shape for part in node.inputs):  # as LiteRT allows
            resolve_axis(self.axis, 1)
            return [(len(node.inputs),)]
        axis = resolve_axis(self.axis, len(first.shape))
        for part in node.inputs:
            same_rank = len(part.shape) == len(first.shape)
            if not same_rank or replaced(part.shape, axis) != replaced(first.shape, axis):
                raise ModelError(f"tensors {first} and {part} may differ only along axis {axis}")
        return [replaced(first.shape, axis, sum(part.shape[axis] for part in node.inputs))]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        parts = [_rescaled(*part, node.output) for part in zip(inputs, node.inputs, strict=True)]
        joined: Array = np.concatenate(parts, self.axis if node.data.shape else None)
        if self.activation is Activation.NONE:
            return joined
        return np.asarray(np.clip(joined, *self.activation.bounds(node.output)), joined.dtype)


def _rescaled(values: Array, source: Operand, target: Operand) -> Array:
    old, new = source.info.quantization, target.info.quantization
    if not old or not new or old == new or old.per_channel or new.per_channel:
        return values
    # Each step is in float32, in LiteRT's order, so that the results are the same to the bit.
    ratio = np.float32(old.scale) * (np.float32(1) / np.float32(new.scale))
    steps = round_half_away(values.astype(np.float32) * ratio - np.float32(old.zero_point) * ratio)
    return np.clip(steps + new.zero_point, *Activation.NONE.bounds(target)).astype(target.dtype)


@dataclass(frozen=True)
class Pack(Movement):
    """Stacks its inputs along a new axis."""

    builtin = "PACK"
    optional_inputs = None

    axis: int = 0

    def output_shapes(self, node: Node) -> list[Shape]:
        first = node.inputs[0]
        require_same_dtype(node.output, *node.inputs)
        for part in node.inputs:
            if part.shape != first.shape:
                raise ModelError(f"tensors {first} and {part} must have the same shape")
        axis = resolve_axis(self.axis, len(first.shape) + 1)
        return [(*first.shape[:axis], len(node.inputs), *first.shape[axis:])]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.stack(inputs, self.axis)
