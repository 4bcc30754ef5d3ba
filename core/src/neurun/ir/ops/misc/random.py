"""Ops that draw random numbers.

A generator's state is uint64 [key, counter], or [key, counter, the counter's upper half].
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import require_dtype, require_rank, require_same_dtype, sizes


@dataclass(frozen=True)
class Random(Op):
    """Each run goes on along the sequence that the seeds choose. Two zeros ask for entropy."""

    seed: int = 0
    seed2: int = 0

    def hidden_state(self) -> tuple[Array, ...]:
        seeds = np.array([self.seed, 0, self.seed2], np.int64)
        return (seeds.astype(np.int32).astype(np.uint64),)  # LiteRT keeps 32 bits of each


class RandomFill(Random):
    """The input is the shape."""

    def output_shapes(self, node: Node) -> list[Shape]:
        shape, state = node.inputs
        require_rank(shape, 1)
        require_dtype(node.outputs[0], "float32")
        return [tuple(sizes(shape, shape.info.size)), state.shape]


class RandomUniform(RandomFill):
    """From 0 up to, but not including, 1."""

    builtin = "RANDOM_UNIFORM"


class RandomStandardNormal(RandomFill):
    builtin = "RANDOM_STANDARD_NORMAL"


class Multinomial(Random):
    """Inputs are (logits [batch, classes], the number of classes to draw for each row)."""

    builtin = "MULTINOMIAL"
    required_inputs = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        logits, count, state = node.inputs
        require_rank(logits, 2)
        require_dtype(node.outputs[0], "int32", "int64")
        if logits.shape[1] == 0:
            raise ModelError(f"tensor {logits} has no classes to draw from")
        return [(logits.shape[0], *sizes(count, 1)), state.shape]


class RngAlgorithm(Enum):
    DEFAULT = 0  # Philox
    PHILOX = 1
    THREEFRY = 2


@dataclass(frozen=True)
class StablehloRngBitGenerator(Op):
    """From a state to (next state, bits). Only the file's record gives the shape of the bits."""

    builtin = "STABLEHLO_RNG_BIT_GENERATOR"
    output_count = 2

    algorithm: RngAlgorithm = RngAlgorithm.DEFAULT

    def output_shapes(self, node: Node) -> list[Shape]:
        state, (next_state, bits) = node.data, node.outputs
        require_dtype(state, "uint64")
        require_same_dtype(state, next_state)
        require_dtype(bits, "int32", "uint32", "int64", "uint64")
        shapes = [(2,)] if self.algorithm is RngAlgorithm.THREEFRY else [(2,), (3,)]
        if state.shape not in shapes:
            allowed = " or ".join(str(list(shape)) for shape in shapes)
            raise ModelError(f"tensor {state} must have shape {allowed} for {self.algorithm.name}")
        return [state.shape, bits.shape]
