"""Decides where each tensor of a region is written, so that its readers need no copy.

A tensor that a convolution pads gets margins. One that is concatenated, padded or reshaped is
written straight into that result. A wrong guess here costs a copy, never a wrong answer: readers
check what they get.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from neurun.ir import Node, Operand, Pair, Shape, ops
from neurun.plugin import Chain, Region
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import DType
from neurun_cpu.kernels.view import CACHE_LINE, Buffer, Coding, View

PADS = ops.Pad, ops.PadV2, ops.MirrorPad
_SLACK = 4  # the matrix kernel reads whole groups of bytes


@dataclass(frozen=True)
class Home:
    view: View
    margins: Sequence[Pair] = field(default=())  # round the view, holding zero

    @staticmethod
    def new(
        shape: Shape,
        dtype: DType,
        coding: Coding | None,
        margins: Sequence[Pair] = (),
        gap: int = 0,
    ) -> "Home":
        """A block of the arena, with `gap` unused elements after each run of the last axis."""
        margins = margins if any(map(any, margins)) else ()
        padded = tuple(map(int, np.add(shape, np.sum(margins, 1)))) if margins else shape
        whole = (*padded[:-1], padded[-1] + gap) if gap else padded
        view = View.dense(Buffer(math.prod(whole) * dtype.itemsize + _SLACK), dtype, whole, coding)
        return Home(view.restrided(padded, view.strides).inset(margins), margins)

    def covers(self, margins: Sequence[Pair]) -> bool:
        return bool(np.less_equal(margins or 0, self.margins or 0).all())


def outset(view: View, margins: Sequence[Pair]) -> View:
    return view.inset([(-before, -after) for before, after in margins])


def coding_of(operand: Operand) -> Coding | None:
    """Only 8-bit tensors have one. Wider integers are kept as they are."""
    if not operand.is_quantized or operand.dtype.itemsize > 1:
        return None
    quantization = operand.quantization
    return Coding(quantization.scale, quantization.zero_point - int(np.iinfo(operand.dtype).min))


def is_depthwise(node: Node) -> bool:
    """Whether it is a convolution that filters each of several channels apart."""
    if not isinstance(node.op, ops.Convolution) or node.data.shape[3] == 1:
        return False
    return isinstance(node.op, ops.DepthwiseConv2D) or node.inputs[1].shape[3] == 1


def margins_for(node: Node) -> list[Pair]:
    """The padding that a node wants round its data."""
    if isinstance(node.op, ops.TransposeConv):
        sweeps = node.op.sweeps(node, node.output.shape)
        parts = [[x.sweep for x in sweep.phases() if x.taps] for sweep in sweeps]
        pairs = [(max([0, *(s.before for s in x)]), max([0, *(s.after for s in x)])) for x in parts]
        return [(0, 0), *pairs, (0, 0)]
    if not isinstance(node.op, ops.Convolution):
        return []
    rows, columns = node.op.sweeps(node)
    return [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)]


def parts_of(node: Node, result: View) -> list[View]:
    """For each data input of a Concat, Pack or Pad, the part of the result that it fills."""
    if isinstance(node.op, PADS):
        return [result.inset(node.op.amounts(node))]
    if isinstance(node.op, ops.Pack):
        axis = node.op.axis % len(result.shape)
        others = [i for i in range(len(result.shape)) if i != axis]
        return [result.sliced(axis, i, 1).transposed(others) for i in range(len(node.inputs))]
    assert isinstance(node.op, ops.Concat)
    axis, start, parts = node.op.axis, 0, []
    for operand in node.inputs:
        parts.append(result.sliced(axis, start, operand.shape[axis]))
        start += operand.shape[axis]
    return parts


def assign_homes(
    region: Region, chains: Sequence[Chain], given: Mapping[Operand, View], target: Target
) -> dict[Operand, Home]:
    homes = {operand: Home(view) for operand, view in given.items()}
    for x in set(region.outputs).difference(given):
        homes[x] = Home.new(x.shape, x.dtype, coding_of(x))
    readers = region.readers()
    offers: dict[Operand, View] = {}  # places within the results of later nodes
    for chain in reversed(chains):
        operand = chain.output
        if operand not in homes:
            homes[operand] = _choose(operand, readers[operand], offers.get(operand), target)
        for state in chain.head.outputs[1:]:  # always dense
            homes.setdefault(state, Home.new(state.shape, state.dtype, coding_of(state)))
        offers.update(_offers(chain.head, homes[operand].view))
    return homes


def _choose(operand: Operand, readers: Sequence[Node], offer: View | None, target: Target) -> Home:
    wanted = list(filter(None, map(margins_for, readers)))
    margins = [(before, after) for before, after in np.max(wanted, 0).tolist()] if wanted else []
    coding = coding_of(operand)
    if offer and offer.coding == coding and not any(map(any, margins)):
        return Home(offer)
    dtype = target.integer_dot.data if coding else operand.dtype
    # A depthwise tile reads one cache line of many pixels, which must not all share a cache set.
    depthwise = any(map(is_depthwise, readers))
    crowded = depthwise and operand.shape[-1] * dtype.itemsize % (8 * CACHE_LINE) == 0
    gap = CACHE_LINE // dtype.itemsize if crowded else 0
    return Home.new(operand.shape, dtype, coding, margins, gap)


def _offers(node: Node, result: View) -> dict[Operand, View]:
    if isinstance(node.op, ops.Reshaping) and result.is_dense:
        return {node.inputs[0]: result.reshaped(node.inputs[0].shape)}
    if isinstance(node.op, (ops.Concat, ops.Pack, *PADS)):
        parts = zip(node.inputs, parts_of(node, result), strict=False)
        return {operand: part for operand, part in parts if part.strides[-1:] in ((), (1,))}
    return {}
