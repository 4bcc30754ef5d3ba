"""Data movement that is known at load, which often needs no kernel at all."""

import math
from dataclasses import replace

import numpy as np

from neurun.ir import Activation, Array, GraphBuilder, Node, NodeOf, Operand, ops
from neurun.plugin import Strided, WeightStore
from neurun_cpu.kernels.elementwise import copy, elementwise
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.margins import fill_margins
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.lowering.homes import parts_of
from neurun_cpu.lowering.registry import (
    MOVABLE,
    REALS,
    is_storable,
    is_uniform,
    keeps_type,
    lowers,
    rewrites,
)
from neurun_cpu.lowering.schedule import Schedule


def _is_settled(node: Node) -> bool:
    others = (x for x in node.inputs if x is not node.data)
    return keeps_type(node) and all(x.is_constant for x in others)


@lowers(ops.Reshaping, types=MOVABLE, accepts=keeps_type)
def lower_reshape(schedule: Schedule, node: Node) -> None:
    source, destination = schedule.view(node.data), schedule.destination
    if source.is_dense and schedule.adopt(
        source.reshaped(destination.shape).recoded(destination.coding)
    ):
        return
    if destination.is_dense:
        destination = destination.reshaped(source.shape)
    else:
        source = schedule.dense(node.data).reshaped(destination.shape)
    schedule.write(*schedule.moves(source, destination))


@lowers(ops.View, types=MOVABLE, accepts=_is_settled)
@lowers(Strided, types=MOVABLE)
def lower_strided(schedule: Schedule, node: NodeOf[Strided]) -> None:
    op, data, destination = node.op, schedule.dense(node.data), schedule.destination
    source = replace(data, offset=data.offset + op.offset, coding=destination.coding)
    source = source.restrided(op.shape, op.strides)
    if source.is_dense:
        source = source.reshaped(destination.shape)
    if source.shape == destination.shape and schedule.adopt(source):
        return
    if source.shape != destination.shape and destination.is_dense:
        destination = destination.reshaped(source.shape)
    elif source.shape != destination.shape:
        source = schedule.copied(source, source.dtype).reshaped(destination.shape)
    schedule.write(copy(schedule.target, source, destination))


def _joins_plainly(node: Node) -> bool:
    alike = node.type in REALS or all(x.is_coded_like(node.output) for x in node.inputs)
    return (
        alike
        and is_uniform(node)
        and getattr(node.op, "activation", None) in (None, Activation.NONE)
    )


@lowers(ops.Concat, ops.Pack, types=MOVABLE, accepts=_joins_plainly)
def lower_concat(schedule: Schedule, node: Node) -> None:
    kernels = []
    for operand, part in zip(node.inputs, parts_of(node, schedule.destination), strict=True):
        source = schedule.view(operand)
        if source.coding == part.coding or isinstance(node.op, ops.Pack):  # it never rescales
            kernels += schedule.moves(source, part)
        else:
            kernels.append(
                elementwise(schedule.target, source, Epilogue(part, Rounding(part.coding)))
            )
    schedule.write(*kernels)


def _has_plain_filler(node: Node) -> bool:
    if filler := node.optional_input(2):
        return keeps_type(node) and is_storable(filler)
    return keeps_type(node) and not (node.type == "qint16" and node.output.quantization.zero_point)


@lowers(ops.Pad, ops.PadV2, types=MOVABLE, accepts=_has_plain_filler)
def lower_pad(schedule: Schedule, node: NodeOf[ops.Pad]) -> None:
    (inside,), amounts = parts_of(node, schedule.destination), node.op.amounts(node)
    kernels = schedule.moves(schedule.view(node.data), inside)
    if any(map(any, amounts)):
        filler = schedule.view(given) if (given := node.optional_input(2)) else None
        kernels.append(fill_margins(schedule.target, schedule.destination, amounts, filler))
    schedule.write(*kernels)


@lowers(ops.MirrorPad, types=MOVABLE, accepts=keeps_type)
def lower_mirror_pad(schedule: Schedule, node: NodeOf[ops.MirrorPad]) -> None:
    """Axis by axis, so that the corners mirror margins that are already there."""
    (filled,), gap = (
        parts_of(node, schedule.destination),
        int(node.op.mode is ops.MirrorMode.REFLECT),
    )
    kernels = schedule.moves(schedule.view(node.data), filled)
    for axis, (before, after) in enumerate(node.op.amounts(node)):
        if before or after:
            schedule.steps.append(kernels)
            size = filled.shape[axis]
            sides = [(before, gap + before - 1, -before), (after, size - 1 - gap, size)]
            kernels = [
                copy(
                    schedule.target,
                    filled.stepped(axis, first, -1).sliced(axis, 0, count),
                    filled.sliced(axis, place, count),
                )
                for count, first, place in sides
                if count
            ]
            filled = filled.sliced(axis, -before, before + size + after)
    schedule.write(*kernels)


def _pads_plainly(node: Node) -> bool:
    return node.output.is_coded_like(node.data) and len(node.data.shape) <= 5


@rewrites(ops.SpaceToBatchND, types=REALS, accepts=_pads_plainly)
def space_to_batch(
    graph: GraphBuilder, node: NodeOf[ops.SpaceToBatchND], _: WeightStore
) -> Operand:
    block, amounts = node.op.block(node), _on_all_axes(node)
    padded = graph.apply(ops.Pad(), node.data, amounts)
    sides = (
        n for size, side in zip(padded.shape[1:], block, strict=False) for n in (size // side, side)
    )
    split = graph.apply(ops.Reshape((padded.shape[0], *sides, -1)), padded)
    ordered = graph.apply(ops.Transpose(), split, _batched_order(len(block)))
    return graph.apply(ops.Reshape(node.output.shape), ordered)


@rewrites(ops.BatchToSpaceND, types=REALS, accepts=_pads_plainly)
def batch_to_space(
    graph: GraphBuilder, node: NodeOf[ops.BatchToSpaceND], _: WeightStore
) -> Operand:
    block, amounts, shape = node.op.block(node), _on_all_axes(node), node.output.shape
    rest = math.prod(shape[1 + len(block) :])
    split_shape = (*block, shape[0], *node.data.shape[1 : 1 + len(block)], rest)
    split = graph.apply(ops.Reshape(split_shape), node.data)
    ordered = graph.apply(ops.Transpose(), split, np.argsort(_batched_order(len(block))))
    whole = graph.apply(ops.Reshape(tuple((amounts.sum(1) + shape).tolist())), ordered)
    return graph.apply(ops.Slice(), whole, amounts[:, 0], shape)


def _on_all_axes(node: NodeOf[ops.SpaceToBatchND | ops.BatchToSpaceND]) -> Array:
    amounts, rank = node.op.amounts(node), len(node.data.shape)
    return np.array([(0, 0), *amounts, *[(0, 0)] * (rank - 1 - len(amounts))], np.int32)


def _batched_order(rank: int) -> list[int]:
    """Of the axes [batch, *(count, side), rest]."""
    return [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2)]
