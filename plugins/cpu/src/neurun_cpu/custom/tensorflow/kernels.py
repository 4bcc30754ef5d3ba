"""TensorFlow ops that have no built-in counterpart."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurun import InputError, ModelError
from neurun.ir import Array, Operand, Shape, ShapeUnknown, ops
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import PLAIN, CustomOp, require_shape
from neurun_cpu.reference.misc.generators import philox

_SEED_MIXING_KEY = 0x02461E29_3EC8F720


class Erf(CustomOp):
    signatures = ("float32 -> float32",)

    def output_shapes(self, x: Operand) -> list[Shape]:
        return [x.shape]

    def compute(self, node: CustomNode, x: Array) -> Array:
        x = x.astype(np.float64)
        series = 2 / np.sqrt(np.pi) * x * (1 - x**2 / 3 + x**4 / 10)  # where 1 - erfc cancels
        return np.where(np.abs(x) < 0.05, series, 1 - ops.NumpyPrimitives().erfc(x))


class MatrixBandPart(CustomOp):
    """Keeps so many diagonals below and above the main one. A negative number keeps all."""

    signatures = tuple(f"{name} int32|int64 int32|int64 -> {name}" for name in PLAIN)

    def output_shapes(self, x: Operand, below: Operand, above: Operand) -> list[Shape]:
        require_shape(below)
        require_shape(above)
        return [require_shape(x, *x.shape[:-2], None, None)]

    def compute(self, node: CustomNode, x: Array, below: Array, above: Array) -> Array:
        diagonal = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
        kept = ((below < 0) | (-diagonal <= below)) & ((above < 0) | (diagonal <= above))
        return np.where(kept, x, x.dtype.type(0))


class StatelessRandomUniform(CustomOp):
    """Numbers from 0 up to 1, which are the same at every run with the same two seeds."""

    signatures = ("int32|int64 int32|int64 -> float32",)

    def output_shapes(self, shape: Operand, seeds: Operand) -> list[Shape]:
        require_shape(shape, None)
        require_shape(seeds, 2)
        if not shape.is_constant:
            raise ShapeUnknown
        if (shape.constant < 0).any():
            raise ModelError(f"tensor {shape} holds a negative size")
        return [tuple(shape.constant.tolist())]

    def compute(self, node: CustomNode, shape: Array, seeds: Array) -> Array:
        if (shape < 0).any():
            raise InputError(f"shape {shape.tolist()} has a negative size")
        node.output.with_shape(tuple(shape.tolist()))  # within the limit on size
        start = np.append(np.uint64(_SEED_MIXING_KEY), seeds.astype(np.uint64))
        key, upper = philox(start, 4)[0].view(np.uint64)
        words, _ = philox(np.array([key, 0, upper], np.uint64), math.prod(shape.tolist()))
        return np.asarray((words & (2**23 - 1)) / 2**23).reshape(shape)


@dataclass(frozen=True)
class Einsum(CustomOp):
    signatures = ("float32 -> float32", "float32 float32 -> float32")

    equation: str

    def output_shapes(self, *inputs: Operand) -> list[Shape]:
        try:
            if not re.fullmatch(r"[a-zA-Z.,> -]*", self.equation):  # NumPy would quote it raw
                raise ValueError("its labels must be letters")
            terms, result = self.equation.replace(" ", "").split("->")
            # NumPy checks the equation, on arrays of the same ranks that cost nothing.
            np.einsum(self.equation, *(np.zeros([1] * len(x.shape)) for x in inputs))
            sizes: dict[str, Shape] = {}
            for term, operand in zip(terms.split(","), inputs, strict=True):
                for label, shape in _labelled(term, operand.shape):
                    known = sizes.setdefault(label, shape)
                    if label == ".":
                        sizes[label] = np.broadcast_shapes(known, shape)
                    elif known != shape:
                        raise ValueError(f"axis {label} has two sizes")
        except ValueError as error:
            tensors = " and ".join(map(str, inputs))
            raise ModelError(f"{self.equation!r} does not suit {tensors}: {error}") from None
        return [sum((sizes.get(label, ()) for label in result.replace("...", ".")), ())]

    def compute(self, node: CustomNode, *inputs: Array) -> Array:
        return np.asarray(np.einsum(self.equation, *inputs, optimize=True))


def _labelled(term: str, shape: Shape) -> Iterator[tuple[str, Shape]]:
    """Each label with the axes that it stands for. An ellipsis is "."."""
    labels, start = term.replace("...", "."), 0
    for label in labels:
        end = start + (len(shape) - len(labels) + 1 if label == "." else 1)
        yield label, shape[start:end]
        start = end
