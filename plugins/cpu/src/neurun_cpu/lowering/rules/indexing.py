"""Data movement by lists of indices."""

import math

import numpy as np

from neurun.ir import GraphBuilder, Node, NodeOf, Operand, ops
from neurun.plugin import WeightStore
from neurun_cpu.kernels.gather import gather, update_box
from neurun_cpu.kernels.view import View
from neurun_cpu.lowering.registry import (
    FLOAT,
    INDICES,
    MOVABLE,
    REALS,
    is_storable,
    keeps_type,
    lowers,
    rewrites,
)
from neurun_cpu.lowering.schedule import Schedule


def _has_indices(node: Node) -> bool:
    return (
        keeps_type(node) and node.inputs[-1].type in INDICES and all(map(is_storable, node.inputs))
    )


@lowers(ops.Gather, types=MOVABLE, accepts=_has_indices)
def lower_gather(schedule: Schedule, node: NodeOf[ops.Gather]) -> None:
    batch_axes, axis = node.op.axes(node)
    _gather(schedule, node, batch_axes, range(axis, axis + 1))


@lowers(ops.GatherNd, types=MOVABLE, accepts=_has_indices)
def lower_gather_nd(schedule: Schedule, node: Node) -> None:
    _gather(schedule, node, 0, range(node.inputs[1].shape[-1]))


def _gather(schedule: Schedule, node: Node, batch_axes: int, axes: range) -> None:
    (data, indices), shape = node.inputs, node.data.shape
    batch, outer = math.prod(shape[:batch_axes]), math.prod(shape[batch_axes : axes.start])
    sizes, inner = shape[axes.start : axes.stop], math.prod(shape[axes.stop :])
    count = indices.info.size // (batch * len(axes))
    source = schedule.dense(data).reshaped((batch, outer, *sizes, inner))
    points = schedule.dense(indices).reshaped((batch, count, len(axes)))
    complaints = [
        f"{schedule.job.within}{node}: an index in {indices} is outside axis {axis}, "
        f"which has size {shape[axis]}"
        for axis in axes
    ]
    if indices.is_constant:
        values = indices.constant.reshape(-1, len(axes))
        complaints *= not ((values >= 0) & (values < sizes)).all()
    with schedule.dense_destination() as result:
        slices = result.reshaped((batch, outer, count, inner))
        schedule.steps.append([gather(schedule.target, source, points, slices, complaints)])


@lowers(
    ops.DynamicUpdateSlice, types=MOVABLE, accepts=lambda n: _has_indices(n) and n.data.shape != ()
)
def lower_update(schedule: Schedule, node: Node) -> None:
    (data, box, start), destination = map(schedule.view, node.inputs), schedule.destination
    schedule.steps.append(schedule.moves(data, destination))
    schedule.write(update_box(schedule.target, box, start, destination))


@lowers(ops.ResizeNearestNeighbor, types=MOVABLE, accepts=keeps_type)
def lower_nearest(schedule: Schedule, node: NodeOf[ops.ResizeNearestNeighbor]) -> None:
    """A gather for each row of the output."""
    image, height = schedule.view(node.data), node.output.shape[1]
    places = np.meshgrid(node.op.sources(node, 1), node.op.sources(node, 2), indexing="ij")
    points = View.of_constant(np.stack(places, -1).astype(np.int32))
    source = image.with_new_axes([0]).broadcast_to((height, *image.shape))
    rows = schedule.destination.transposed([1, 0, 2, 3])
    schedule.write(gather(schedule.target, source, points, rows, ()))


def _has_plain_table(node: Node) -> bool:
    is_signed = node.type == "qint8" and node.output.type in FLOAT  # old files mislabel uint8
    return node.inputs[0].type in INDICES and (keeps_type(node) or is_signed)


@rewrites(ops.EmbeddingLookup, types=REALS, accepts=_has_plain_table)
def embedding_lookup(graph: GraphBuilder, node: Node, _: WeightStore) -> Operand:
    rows = graph.apply(ops.Gather(), node.data, node.inputs[0])
    return rows if keeps_type(node) else graph.apply(ops.Dequantize(), rows, like=node.output)
