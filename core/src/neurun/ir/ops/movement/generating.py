"""Ops that make a tensor from a shape, or from a few numbers."""

import math
from itertools import zip_longest

import numpy as np

from neurun.errors import InputError, ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import (
    known,
    require_dtype,
    require_rank,
    require_same_dtype,
    require_size,
)
from neurun.ir.ops.movement.base import Movement
from neurun.ir.ops.movement.operands import zero_of


class ShapeQuery(Movement):
    """`evaluate` reads no values, so the compiler folds it wherever the input's shape is known."""


class ShapeOf(ShapeQuery):
    builtin = "SHAPE"

    def output_shapes(self, node: Node) -> list[Shape]:
        require_dtype(node.output, "int32", "int64")
        return [(len(node.data.shape),)]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.array(node.data.shape, node.output.dtype)


class Rank(ShapeQuery):
    builtin = "RANK"

    def output_shapes(self, node: Node) -> list[Shape]:
        require_dtype(node.output, "int32", "int64")
        return [()]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.array(len(node.data.shape), node.output.dtype)


class ZerosLike(ShapeQuery):
    builtin = "ZEROS_LIKE"

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        return [node.data.shape]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.full(node.data.shape, zero_of(node.output))


class BroadcastArgs(Movement):
    """The shape that two shapes broadcast to."""

    builtin = "BROADCAST_ARGS"
    required_inputs = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        require_dtype(node.output, "int32", "int64")
        require_same_dtype(node.output, *node.inputs)
        for operand in node.inputs:
            require_rank(operand, 1)
        return [max(operand.shape for operand in node.inputs)]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        first, second = (shape.tolist() for shape in inputs)
        pairs = list(zip_longest(first[::-1], second[::-1], fillvalue=1))[::-1]
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            raise InputError(f"shapes {first} and {second} do not broadcast")
        return np.array([b if a == 1 else a for a, b in pairs], node.output.dtype)


class Range(Movement):
    """Inputs are (start, limit, step)."""

    builtin = "RANGE"
    required_inputs = 3

    def can_evaluate(self, node: Node) -> bool:
        return not any(operand.is_quantized for operand in node.inputs)

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.output, *node.inputs)
        if node.data.dtype.kind not in "if":
            raise ModelError(f"tensor {node.data} must hold signed integers or floats")
        for operand in node.inputs:
            require_size(operand, 1)
        start, limit, step = (known(operand).flat[0] for operand in node.inputs)
        if (step > 0 and start <= limit) or (step < 0 and start >= limit):
            if node.data.dtype.kind == "i":
                return [(-((int(start) - int(limit)) // int(step)),)]
            with np.errstate(all="ignore"):
                count = (limit - start) / step  # its rounding in the op's type decides the length
            if math.isfinite(count):
                return [(math.ceil(count),)]
        raise ModelError(f"steps of {step} do not lead from {start} to {limit}")

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        start, _, step = (value.flat[0] for value in inputs)
        steps = np.full(node.output.shape, step)
        steps[:1] = start
        # A running sum, as in LiteRT: with floats, it drifts away from start + i * step.
        return np.cumsum(steps, dtype=steps.dtype)
