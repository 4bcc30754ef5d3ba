"""Rules for the ops that move values."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from neurun.ir import Activation, Node, NodeOf, Pair, Shape, ops
from neurun.plugin import Strided
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels.elementwise import clear, elementwise
from neurun_opencl.kernels.epilogue import Epilogue
from neurun_opencl.kernels.lookups import gather, rearranged
from neurun_opencl.lowering.limits import (
    have_type,
    is_storable,
    reject_unless_constant,
    wrong_types,
)
from neurun_opencl.lowering.schedule import Schedule


def reject(node: Node) -> str | None:
    op = node.op
    moved = [*node.inputs] if isinstance(op, ops.Concat | ops.Pack) else [node.data]
    if isinstance(op, ops.Spreading) and (value := node.optional_input(op.value_input)):
        moved.append(value)
    is_movable = have_type("complex64", node.data) or (
        have_type("qint16", node.data)
        and all(map(node.data.is_coded_like, (*moved, *node.outputs)))
    )
    if not all(
        (is_movable or is_storable(x)) and x.type == node.data.type for x in (*moved, *node.outputs)
    ):
        return wrong_types(node)
    if isinstance(op, ops.Concat) and (op.activation is not Activation.NONE or not node.data.shape):
        return "it joins no scalars, and fuses no activation"
    if isinstance(op, ops.Gather | ops.GatherNd):
        return None if node.inputs[1].type in ("int16", "int32", "int64") else wrong_types(node)
    return reject_unless_constant("sizes and axes", *(x for x in node.inputs if x not in moved))


def _stored(schedule: Schedule, node: Node, position: int | None = None) -> View:
    """An input, whose stored integers become the output's as they are."""
    operand = node.data if position is None else node.inputs[position]
    return schedule.view(operand).recoded(node.output.info.quantization)


def lower_reshape(schedule: Schedule, node: Node) -> None:
    schedule.adopt(schedule.reshaped(_stored(schedule, node), node.output.shape))


def lower_strided(schedule: Schedule, node: NodeOf[Strided]) -> None:
    op, data = node.op, schedule.reshaped(_stored(schedule, node), (node.data.info.size,))
    data = data if data.is_dense else schedule.copied(data)
    source = replace(data, offset=data.offset + op.offset).restrided(op.shape, op.strides)
    if source.is_dense or source.shape == node.output.shape:
        schedule.adopt(schedule.reshaped(source, node.output.shape))
    else:
        schedule.copy(source, schedule.destination.reshaped(source.shape))


def lower_join(schedule: Schedule, node: NodeOf[ops.Concat | ops.Pack]) -> None:
    destination, start = schedule.destination, 0
    axis = node.op.axis % len(destination.shape)
    for position, operand in enumerate(node.inputs):
        stacks = isinstance(node.op, ops.Pack)
        source = (
            _stored(schedule, node, position).with_new_axes([axis])
            if stacks
            else schedule.view(operand)
        )
        part = destination.sliced(axis, start, source.shape[axis])
        if source.coding == part.coding:
            schedule.copy(source, part)
        else:
            schedule.add(elementwise(schedule.tuning, source, Epilogue(part, node)))
        start += source.shape[axis]


def lower_spreading(schedule: Schedule, node: NodeOf[ops.Spreading]) -> None:
    source, destination = _stored(schedule, node), schedule.destination
    if node.optional_input(node.op.value_input):
        value = _stored(schedule, node, node.op.value_input)
        schedule.copy(value.restrided((), ()).broadcast_to(destination.shape), destination)
    else:
        schedule.add(clear(schedule.tuning, destination))
    for axis, spacing in enumerate(node.op.spacings(node)):
        kept, places = spacing.slices(source.shape[axis])
        source = source.sliced(axis, kept.start, kept.stop - kept.start)
        destination = destination.stepped(axis, places.start, places.step).sliced(
            axis, 0, source.shape[axis]
        )
    if source.size:
        schedule.copy(source, destination)


def lower_space_to_batch(schedule: Schedule, node: NodeOf[ops.SpaceToBatchND]) -> None:
    whole, margins = _stored(schedule, node), [(0, 0), *node.op.amounts(node)]
    if any(map(any, margins)):
        image, whole = whole, _with_margins(whole, margins)
        schedule.add(clear(schedule.tuning, whole))
        schedule.copy(image, whole.inset(margins))
    places = _by_place_in_block(whole, node.op.block(node))
    schedule.copy(places, schedule.destination.reshaped(places.shape))


def lower_batch_to_space(schedule: Schedule, node: NodeOf[ops.BatchToSpaceND]) -> None:
    image, margins = schedule.destination, [(0, 0), *node.op.amounts(node)]
    whole = _with_margins(image, margins) if any(map(any, margins)) else image
    places = _by_place_in_block(whole, node.op.block(node))
    schedule.copy(schedule.reshaped(_stored(schedule, node), places.shape), places)
    if whole is not image:
        schedule.copy(whole.inset(margins), image)


def _with_margins(image: View, margins: list[Pair]) -> View:
    """New room for it."""
    shape = image.inset([(-before, -after) for before, after in margins]).shape
    return View.new(shape, image.dtype, image.coding)


def _by_place_in_block(image: View, block: Shape) -> View:
    """Its elements in the order of the batched form."""
    places = range(2, 2 * len(block) + 1, 2)
    for axis, side in zip(places, block, strict=True):
        image = image.split(axis - 1, image.shape[axis - 1] // side)
    return image.transposed([*places, *(i for i in range(len(image.shape)) if i not in places)])


def lower_rearranging(schedule: Schedule, node: Node) -> None:
    op, shape = node.op, node.data.shape
    if isinstance(op, ops.ResizeNearestNeighbor):
        tables = {axis: op.sources(node, axis) for axis in (1, 2)}
    else:
        assert isinstance(op, ops.MirrorPad)
        amounts = {axis: pair for axis, pair in enumerate(op.amounts(node)) if any(pair)}
        mode: Any = op.mode.name.lower()
        tables = {i: np.pad(np.arange(shape[i]), pair, mode) for i, pair in amounts.items()}
    if tables:
        schedule.add(
            rearranged(schedule.tuning, _stored(schedule, node), tables, schedule.destination)
        )
    else:
        schedule.adopt(_stored(schedule, node))


def lower_gather(schedule: Schedule, node: Node) -> None:
    shape, indices = node.data.shape, node.inputs[1]
    if isinstance(node.op, ops.Gather):
        (batch_axes, first), count = node.op.axes(node), 1
    else:
        batch_axes, first, count = 0, 0, indices.shape[-1]
    batch, outer = math.prod(shape[:batch_axes]), math.prod(shape[batch_axes:first])
    indexed, inner = shape[first : first + count], math.prod(shape[first + count :])
    points = indices.info.size // (batch * count)
    complaint = f"{node}: an index in {indices} is outside the sizes {list(indexed)}"
    schedule.add(
        gather(
            schedule.tuning,
            schedule.reshaped(_stored(schedule, node), (batch, outer, *indexed, inner)),
            schedule.reshaped(schedule.view(indices), (batch, points, count)),
            schedule.destination.reshaped((batch, outer, points, inner)),
            complaint,
        )
    )
