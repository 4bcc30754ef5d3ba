"""Ops that trade blocks of an image's pixels for channels, or for batches."""

import math
from dataclasses import dataclass

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import integers, require_rank, require_same_dtype
from neurun.ir.ops.movement.base import Movement, View
from neurun.ir.ops.movement.operands import amounts_in, require_min_rank, zero_of
from neurun.ir.window import Pair


@dataclass(frozen=True)
class _DepthBlocks(View):
    block_size: int = 0

    def _image_shape(self, node: Node) -> Shape:
        require_same_dtype(node.data, node.output)
        require_rank(node.data, 4)
        if self.block_size < 1:
            raise ModelError(f"its block size is {self.block_size}, but must be 1 or more")
        return node.data.shape


class DepthToSpace(_DepthBlocks):
    builtin = "DEPTH_TO_SPACE"

    def output_shapes(self, node: Node) -> list[Shape]:
        (batch, height, width, channels), side = self._image_shape(node), self.block_size
        if channels % side**2:
            raise ModelError(f"the channels of {node.data} do not fill blocks of {side}x{side}")
        return [(batch, height * side, width * side, channels // side**2)]

    def views(self, node: Node, data: Array) -> list[Array]:
        side = self.block_size
        return [data.reshape(*data.shape[:3], side, side, node.output.shape[3]).swapaxes(2, 3)]


class SpaceToDepth(_DepthBlocks):
    builtin = "SPACE_TO_DEPTH"

    def output_shapes(self, node: Node) -> list[Shape]:
        (batch, height, width, channels), side = self._image_shape(node), self.block_size
        if height % side or width % side:
            raise ModelError(f"the pixels of {node.data} do not fill blocks of {side}x{side}")
        return [(batch, height // side, width // side, channels * side**2)]

    def views(self, node: Node, data: Array) -> list[Array]:
        (batch, rows, columns, _), side = node.output.shape, self.block_size
        return [data.reshape(batch, rows, side, columns, side, data.shape[3]).swapaxes(2, 3)]


class _BatchBlocks(Movement):
    """Inputs are (data, block, amounts). The block's axes are those that follow the batch."""

    required_inputs = 3

    def block(self, node: Node) -> Shape:
        block = integers(node.inputs[1])
        require_min_rank(node.data, 1 + len(block))
        if min(block, default=1) < 1:
            raise ModelError(f"its block is {block}, but each side must be 1 or more")
        return tuple(block)

    def amounts(self, node: Node) -> list[Pair]:
        """What is padded or cropped before and after each of the block's axes."""
        return amounts_in(node.inputs[2], node.inputs[1].info.size)

    def _extents(self, node: Node, batched: Shape) -> Shape:
        """The shape that is in blocks: the image's, with its padding or before it is cropped."""
        block = self.block(node)
        sides = [size * side for size, side in zip(batched[1:], block, strict=False)]
        return (batched[0] // math.prod(block), *sides, *batched[1 + len(block) :])

    def _inside(self, node: Node, whole: Array) -> Array:
        amounts = zip([(0, 0), *self.amounts(node)], whole.shape, strict=False)
        return whole[tuple(slice(before, size - after) for (before, after), size in amounts)]

    def _by_place_in_block(self, node: Node, whole: Array) -> Array:
        """A view of the C-ordered image, whose elements are in the order of the batched form."""
        block = self.block(node)
        rank, rest = len(block), math.prod(whole.shape[1 + len(block) :])
        pairs = zip(whole.shape[1:], block, strict=False)
        split = whole.reshape(len(whole), *(n for size, s in pairs for n in (size // s, s)), rest)
        return np.moveaxis(split, range(2, 2 * rank + 1, 2), range(rank))


class SpaceToBatchND(_BatchBlocks):
    """Pads the image, and makes one image from each place in a block."""

    builtin = "SPACE_TO_BATCH_ND"

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        shape, block, amounts = node.data.shape, self.block(node), self.amounts(node)
        padded = [size + sum(pair) for size, pair in zip(shape[1:], amounts, strict=False)]
        if any(size % side for size, side in zip(padded, block, strict=True)):
            raise ModelError(
                f"{node.data}, padded to {padded}, does not fill blocks of {list(block)}"
            )
        sides = [size // side for size, side in zip(padded, block, strict=True)]
        return [(shape[0] * math.prod(block), *sides, *shape[1 + len(block) :])]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        whole = np.full(self._extents(node, node.output.shape), zero_of(node.output))
        self._inside(node, whole)[...] = inputs[0]
        return self._by_place_in_block(node, whole).reshape(node.output.shape)


class BatchToSpaceND(_BatchBlocks):
    """Undoes SpaceToBatchND: interleaves the images, and crops the result."""

    builtin = "BATCH_TO_SPACE_ND"

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        block, amounts = self.block(node), self.amounts(node)
        if node.data.shape[0] % math.prod(block):
            raise ModelError(f"the batch of {node.data} does not fill blocks of {list(block)}")
        shape = list(self._extents(node, node.data.shape))
        for axis, pair in enumerate(amounts, 1):
            if sum(pair) > shape[axis]:
                raise ModelError(f"it cannot crop {list(pair)} from an axis of size {shape[axis]}")
            shape[axis] -= sum(pair)
        return [tuple(shape)]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        whole = np.empty(self._extents(node, node.data.shape), node.data.dtype)
        places = self._by_place_in_block(node, whole)
        places[...] = inputs[0].reshape(places.shape)
        return np.ascontiguousarray(self._inside(node, whole))
