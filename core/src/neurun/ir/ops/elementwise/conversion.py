"""From one type of number to another."""

from dataclasses import dataclass

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import STRING, Array, Shape
from neurun.ir.ops.checks import require_dtype
from neurun.ir.ops.elementwise.base import kind_of


class Conversion(Op):
    def output_shapes(self, node: Node) -> list[Shape]:
        self.check(node)
        return [node.data.shape]

    def check(self, node: Node) -> None:
        for operand in (node.data, node.output):
            if operand.dtype == STRING:
                raise ModelError(f"tensor {operand} must hold numbers")

    def can_evaluate(self, node: Node) -> bool:
        return True


class Cast(Conversion):
    """Takes stored values, whatever their scale. Floats saturate, with NaN as the highest."""

    builtin = "CAST"

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        (values,), dtype = inputs, node.output.dtype
        if values.dtype.kind == "c" and dtype.kind != "c":
            values = values.real
        if values.dtype.kind == "V":
            values = values.astype(np.float32)
        if kind_of(node.data) not in "fc" or dtype.kind not in "iu":
            return values.astype(dtype)
        limits, wide = np.iinfo(dtype), values.astype(np.float64)
        too_high = ~(wide < limits.max + 1.0)  # float64 cannot hold the highest 64-bit integers
        within = np.where(too_high, 0, np.maximum(wide, limits.min))
        return np.where(too_high, dtype.type(limits.max), within.astype(dtype))


class Bitcast(Conversion):
    """A narrower type adds a last axis, and a wider one takes it away."""

    builtin = "BITCAST"

    def output_shapes(self, node: Node) -> list[Shape]:
        self.check(node)
        shape, old, new = node.data.shape, node.data.dtype.itemsize, node.output.dtype.itemsize
        if old >= new:
            return [shape if old == new else (*shape, old // new)]
        if shape[-1:] != (new // old,):
            raise ModelError(
                f"tensor {node.data} needs a last axis of {new // old} to make {node.output.dtype}"
            )
        return [shape[:-1]]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        (shape,) = self.output_shapes(node)
        return inputs[0].ravel().view(node.output.dtype).reshape(shape)


class ComplexPart(Conversion):
    def check(self, node: Node) -> None:
        if node.data.dtype.kind != "c":
            raise ModelError(f"tensor {node.data} must be complex")
        require_dtype(node.output, np.finfo(node.data.dtype).dtype.name)


class Real(ComplexPart):
    builtin = "REAL"

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return inputs[0].real.copy()


class Imag(ComplexPart):
    builtin = "IMAG"

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return inputs[0].imag.copy()


class ComplexAbs(ComplexPart):
    builtin = "COMPLEX_ABS"

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.asarray(np.abs(inputs[0]))


@dataclass(frozen=True)
class Bucketize(Conversion):
    """How many of the boundaries each value has reached."""

    builtin = "BUCKETIZE"

    boundaries: tuple[float, ...] = ()

    def check(self, node: Node) -> None:
        require_dtype(node.output, "int32")
        if not (np.diff(self.boundaries) >= 0).all():
            raise ModelError("its boundaries must be in rising order")

    def can_evaluate(self, node: Node) -> bool:
        return kind_of(node.data) in "fiu" and not node.data.is_quantized

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        dtype = np.float64 if node.data.dtype == np.float64 else np.float32
        boundaries = np.array(self.boundaries, dtype)
        return np.asarray(boundaries.searchsorted(inputs[0].astype(dtype), "right"), np.int32)
