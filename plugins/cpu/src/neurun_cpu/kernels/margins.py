"""Fills the margins of a padded tensor with one number."""

import math
from collections.abc import Sequence

from neurun.ir import Pair
from neurun.plugin import merge_axes
from neurun_cpu.codegen.index import Index, Int, unravel
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.view import View


def fill_margins(
    target: Target, padded: View, margins: Sequence[Pair], filler: View | None = None
) -> Kernel:
    """With the one element of `filler`, or else with zero.

    A unit is a row of an image, so each thread pads about the rows that it also writes.
    """
    split = min(2, len(padded.shape) - 1)
    vectors = (padded.size - padded.inset(margins).size) / target.lanes
    k = Kernel(target, math.prod(padded.shape[:split]), cycles=vectors)
    row = padded.restrided(padded.shape[split:], padded.strides[split:])
    value = Value.constant(k, padded.dtype, 1, padded.stored_zero)
    if filler:
        value = numbers.to_memory(numbers.from_memory(k.at(filler).load(1)), padded.dtype)
    for unit in k.each_unit():
        place = unravel(unit, padded.shape[:split])
        for outside in k.branches(_in_margin(place, padded, margins)):
            if outside:
                _fill(k, value, k.at(padded, place), row)
            else:
                _fill_around(k, value, k.at(padded, place), row, margins[split:])
    return k


def _in_margin(place: Sequence[Int], padded: View, margins: Sequence[Pair]) -> Value | bool:
    outside: Value | bool = False
    for position, size, (before, after) in zip(place, padded.shape, margins, strict=False):
        if isinstance(position, Index) and (before or after):
            here = (position < before) | (position > size - after - 1)
            outside = here | outside
    return outside


def _fill_around(
    k: Kernel, value: Value, start: Pointer, block: View, margins: Sequence[Pair]
) -> None:
    if not any(map(any, margins)):
        return
    (before, after), size, stride = margins[0], block.shape[0], block.strides[0]
    _fill(k, value, start, block.sliced(0, 0, before))
    _fill(k, value, start + (size - after) * stride, block.sliced(0, 0, after))
    if any(map(any, margins[1:])):
        inner = block.restrided(block.shape[1:], block.strides[1:])
        for position in k.range(before, size - after):
            _fill_around(k, value, start + position * stride, inner, margins[1:])


def _fill(k: Kernel, value: Value, start: Pointer, block: View) -> None:
    """`block` gives the shape and the strides."""
    if block.size == 0:
        return
    (block,) = merge_axes([block])
    if block.strides[-1] != 1:
        block = block.with_new_axes([len(block.shape)])
    *rows, length = block.shape
    for row in k.range(0, math.prod(rows)):
        pointer = start
        for position, stride in zip(unravel(row, rows), block.strides, strict=False):
            pointer += position * stride
        for offset, count in k.blocks(length, k.lanes * 4 // block.dtype.itemsize):
            (pointer + offset).store(value.broadcast(count))
