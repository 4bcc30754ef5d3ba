"""Rules for elementwise chains and data movement, which often needs no kernel at all."""

import math
from dataclasses import replace

from neurun.ir import Node, NodeOf, ops
from neurun.plugin import Strided
from neurun_cpu.kernels.elementwise import copy, elementwise
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.gather import gather
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.margins import fill_margins
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.view import View
from neurun_cpu.lowering.homes import Home, parts_of
from neurun_cpu.lowering.schedule import Schedule


def lower_elementwise(schedule: Schedule, node: Node) -> None:
    source = schedule.view(node.inputs[0]).broadcast_to(node.output.shape)
    schedule.write(elementwise(schedule.target, source, schedule.epilogue(first=Rounding(None))))


def lower_reshape(schedule: Schedule, node: Node) -> None:
    source, destination = schedule.view(node.inputs[0]), schedule.destination
    if destination.is_dense:
        destination = destination.reshaped(source.shape)
    else:
        source = schedule.dense(node.inputs[0]).reshaped(destination.shape)
    schedule.write(*_move(schedule, source, destination))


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


def lower_gather(schedule: Schedule, node: NodeOf[ops.Gather]) -> None:
    (batch_axes, axis), (data, indices) = node.op.axes(node), node.inputs
    batch, outer = math.prod(data.shape[:batch_axes]), math.prod(data.shape[batch_axes:axis])
    rows, inner, count = (
        data.shape[axis],
        math.prod(data.shape[axis + 1 :]),
        indices.info.size // batch,
    )
    source, picks = (
        schedule.dense(data).reshaped((batch, outer, rows, inner)),
        schedule.dense(indices),
    )
    destination = result = schedule.destination
    if not destination.is_dense:
        result = Home.new(destination.shape, destination.dtype, destination.coding).view
    complaint = f"{node}: an index in {indices} is outside axis {axis}, which has size {rows}"
    slices = result.reshaped((batch, outer, count, inner))
    schedule.steps.append(
        [gather(schedule.target, source, picks.reshaped((batch, count)), slices, complaint)]
    )
    schedule.write(*_move(schedule, result, destination))


def lower_concat(schedule: Schedule, node: Node) -> None:
    kernels = []
    for operand, part in zip(node.inputs, parts_of(node, schedule.destination), strict=True):
        source = schedule.view(operand)
        if source.coding == part.coding or isinstance(node.op, ops.Pack):  # it never rescales
            kernels += _move(schedule, source, part)
        else:
            kernels.append(
                elementwise(schedule.target, source, Epilogue(part, Rounding(part.coding)))
            )
    schedule.write(*kernels)


def lower_pad(schedule: Schedule, node: NodeOf[ops.Pad]) -> None:
    (inside,), amounts = parts_of(node, schedule.destination), node.op.amounts(node)
    kernels = _move(schedule, schedule.view(node.inputs[0]), inside)
    if any(map(any, amounts)):
        kernels.append(fill_margins(schedule.target, schedule.destination, amounts))
    schedule.write(*kernels)


def _move(schedule: Schedule, source: View, destination: View) -> list[Kernel]:
    in_place = source == destination
    return [] if in_place else [copy(schedule.target, source, destination)]
