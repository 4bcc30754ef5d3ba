"""Ops that quantisation tools put into a model."""

from dataclasses import dataclass

import numpy as np

from neurun import InputError, ModelError
from neurun.ir import Array, Operand, Shape
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import CustomOp, last_size, real, require_shape
from neurun_cpu.custom.options import Positive


@dataclass(frozen=True)
class NumericVerify(CustomOp):
    """The error of a quantised tensor against its float original."""

    signatures = ("quint8|qint8|qint16|float16 float32 -> float32",)

    tolerance: float = 0.0  # in steps of the quantisation
    log_if_failed: bool = False

    def output_shapes(self, quantized: Operand, original: Operand) -> list[Shape]:
        return [require_shape(original, *quantized.shape)]

    def compute(self, node: CustomNode, quantized: Array, original: Array) -> Array:
        operand = node.inputs[0]
        errors = np.asarray(real(operand, quantized) - original)
        if self.log_if_failed and self.tolerance >= 0.1:  # a lower one only asks for the errors
            limit = self.tolerance * (operand.quantization.scale if operand.is_quantized else 0)
            if (excessive := errors[np.abs(errors) > limit]).size:
                raise InputError(
                    f"tensor {operand} is off by {excessive[0]:g}, and the limit is {limit:g}"
                )
        return errors


@dataclass(frozen=True)
class HadamardRotation(CustomOp):
    """The orthonormal Walsh-Hadamard transform of each block of the last axis."""

    signatures = ("float32 -> float32",)

    hadamard_size: Positive

    def output_shapes(self, x: Operand) -> list[Shape]:
        size = self.hadamard_size
        if size.bit_count() != 1 or last_size(x) % size:
            raise ModelError(
                f"hadamard_size {size} must be a power of 2 that divides the last axis of {x}"
            )
        return [x.shape]

    def compute(self, node: CustomNode, x: Array) -> Array:
        blocks = x.reshape(-1, self.hadamard_size)
        for _ in range(self.hadamard_size.bit_length() - 1):
            even, odd = blocks[:, ::2], blocks[:, 1::2]
            blocks = np.concatenate([even + odd, even - odd], axis=1)
        return blocks.reshape(x.shape) * np.float32(self.hadamard_size**-0.5)
