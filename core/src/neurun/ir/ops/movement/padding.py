"""Ops that put values around the data, or between its elements."""

from abc import abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import integers, require_same_dtype, require_size
from neurun.ir.ops.movement.base import Movement
from neurun.ir.ops.movement.operands import amounts_in, require_one_per_axis, zero_of
from neurun.ir.window import Pair


class Spacing(NamedTuple):
    """How the data lies along one axis of the output. A negative amount crops."""

    before: int
    after: int
    step: int = 1

    def output_size(self, size: int) -> int:
        return self.before + size + max(size - 1, 0) * (self.step - 1) + self.after

    def slices(self, size: int) -> tuple[slice, slice]:
        """The elements of the data that land inside the output, and where they land."""
        first = max(0, -(self.before // self.step))
        stop = max(first, min(size, -((self.before - self.output_size(size)) // self.step)))
        start = self.before + first * self.step
        return slice(first, stop), slice(start, start + (stop - first) * self.step, self.step)


class Spreading(Movement):
    """The output holds one value, except where a strided copy of the data lands."""

    required_inputs = 2
    value_input: ClassVar[int] = 2  # if the node lacks it, the value is the output's zero

    @abstractmethod
    def spacings(self, node: Node) -> list[Spacing]: ...

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        if value := node.optional_input(self.value_input):
            require_same_dtype(node.data, value)
            require_size(value, 1)
        shape = tuple(map(Spacing.output_size, self.spacings(node), node.data.shape))
        if min(shape, default=0) < 0:
            raise ModelError(f"it crops more than all of tensor {node.data}, to {list(shape)}")
        return [shape]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        given = node.optional_input(self.value_input)
        value = inputs[self.value_input].reshape(()) if given else zero_of(node.output)
        slices = list(map(Spacing.slices, self.spacings(node), node.data.shape))
        sources, places = (tuple(pair[side] for pair in slices) for side in (0, 1))
        output = np.full(node.output.shape, value)
        output[places] = inputs[0][sources]
        return output


class _Surrounding(Spreading):
    def amounts(self, node: Node) -> list[Pair]:
        """(before, after) for each axis."""
        return amounts_in(node.inputs[1], len(node.data.shape))

    def spacings(self, node: Node) -> list[Spacing]:
        return [Spacing(*pair) for pair in self.amounts(node)]


class Pad(_Surrounding):
    """Surrounds the data with the value that stands for zero. Inputs are (data, amounts)."""

    builtin = "PAD"


class PadV2(_Surrounding):
    """Surrounds the data with a given value. Inputs are (data, amounts, value)."""

    builtin = "PADV2"
    optional_inputs = 1


class Dilate(Spreading):
    """Moves the elements apart. Inputs are (data, the step along each axis, value)."""

    builtin = "DILATE"
    required_inputs = 3

    def spacings(self, node: Node) -> list[Spacing]:
        require_one_per_axis(node.inputs[1], node.data)
        steps = integers(node.inputs[1])
        if min(steps, default=1) < 1:
            raise ModelError(f"its dilations are {steps}, but each must be 1 or more")
        return [Spacing(0, 0, step) for step in steps]


@dataclass(frozen=True)
class StablehloPad(Spreading):
    """Inputs are (data, value)."""

    builtin = "STABLEHLO_PAD"
    value_input = 1

    edge_padding_low: tuple[int, ...] = ()
    edge_padding_high: tuple[int, ...] = ()
    interior_padding: tuple[int, ...] = ()

    def spacings(self, node: Node) -> list[Spacing]:
        options = self.edge_padding_low, self.edge_padding_high, self.interior_padding
        if any(len(amounts) != len(node.data.shape) for amounts in options):
            raise ModelError(f"it needs three amounts for each axis of tensor {node.data}")
        if min(self.interior_padding, default=0) < 0:
            raise ModelError(f"its interior padding {list(self.interior_padding)} is negative")
        return [Spacing(low, high, gap + 1) for low, high, gap in zip(*options, strict=True)]


class MirrorMode(Enum):
    REFLECT = 0  # c b | a b c
    SYMMETRIC = 1  # b a | a b c


@dataclass(frozen=True)
class MirrorPad(Movement):
    """Surrounds the data with its mirror image. Inputs are (data, amounts)."""

    builtin = "MIRROR_PAD"
    required_inputs = 2

    mode: MirrorMode = MirrorMode.REFLECT

    def amounts(self, node: Node) -> list[Pair]:
        """(before, after) for each axis."""
        return amounts_in(node.inputs[1], len(node.data.shape))

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        axes = list(zip(node.data.shape, self.amounts(node), strict=True))
        for axis, (size, pair) in enumerate(axes):
            if max(pair) > max(size - (self.mode is MirrorMode.REFLECT), 0):
                raise ModelError(
                    f"axis {axis} of {node.data} is too short to mirror by {max(pair)}"
                )
        return [tuple(size + sum(pair) for size, pair in axes)]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        if not (amounts := self.amounts(node)):
            return inputs[0]
        reflects = self.mode is MirrorMode.REFLECT
        return np.pad(inputs[0], amounts, "reflect" if reflects else "symmetric")
