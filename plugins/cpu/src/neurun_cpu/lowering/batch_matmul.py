"""The rule for products of two tensors, neither of which need be constant."""

from collections.abc import Sequence

import numpy as np

from neurun.ir import NodeOf, ops
from neurun_cpu.kernels.elementwise import copy
from neurun_cpu.kernels.kernel import ceil_div
from neurun_cpu.kernels.margins import fill_margins
from neurun_cpu.kernels.matmul import Matmul, Patches
from neurun_cpu.kernels.view import View
from neurun_cpu.kernels.weights import PackedWeights
from neurun_cpu.lowering.homes import Home
from neurun_cpu.lowering.schedule import Schedule


def lower_batch_matmul(schedule: Schedule, node: NodeOf[ops.BatchMatMul]) -> None:
    """For floats. Each product is a kernel, and they all share their code."""
    target, epilogue, (*batch, _, units) = schedule.target, schedule.epilogue(), node.output.shape
    rows, columns = map(_adjoint, map(schedule.view, node.inputs), (node.op.adj_x, node.op.adj_y))
    rows = schedule.copied(rows, rows.dtype) if node.op.adj_x else rows
    streams, depth = _packed_at_each_run(schedule, columns), rows.shape[-1]
    if len(columns.shape) == 2:  # then the batch is only more rows
        batch = []
    else:
        rows, streams = (x.broadcast_to((*batch, *x.shape[-2:])) for x in (rows, streams))
    zeros, ones, kernels = np.zeros(units), np.ones(units), []
    for place in np.ndindex(*batch):
        weights = PackedWeights(_at(streams, place), depth, zeros, excess=0)
        part = epilogue.with_views([_at(view, place) for view in epilogue.views])
        kernels.append(
            Matmul(target, Patches(_at(rows, place)), weights, zeros, ones, part).generate()
        )
    schedule.write(*kernels)


def _adjoint(view: View, wanted: bool) -> View:
    *leading, rows, columns = range(len(view.shape))
    return view.transposed([*leading, columns, rows]) if wanted else view


def _at(view: View, place: Sequence[int]) -> View:
    for axis, position in enumerate(place):
        view = view.sliced(axis, position, 1)
    return view.transposed(range(len(place), len(view.shape)))


def _packed_at_each_run(schedule: Schedule, matrices: View) -> View:
    """From [*batch, depth, unit] to the streams of `PackedWeights`, for each of the batch."""
    (*batch, depth, units), lanes, axis = (
        matrices.shape,
        schedule.target.lanes,
        len(matrices.shape) - 2,
    )
    vectors = ceil_div(units, lanes)
    packed = Home.new((*batch, vectors, depth, lanes), matrices.dtype, None).view
    order, kernels = [*range(axis), axis + 1, axis, axis + 2], []
    if whole := units // lanes:
        source = matrices.sliced(-1, 0, whole * lanes).split(axis + 1, whole).transposed(order)
        kernels.append(copy(schedule.target, source, packed.sliced(axis, 0, whole)))
    if rest := units % lanes:  # with zeros in the spare lanes, where a denormal would be slow
        last, source = packed.sliced(axis, whole, 1), matrices.sliced(-1, whole * lanes, rest)
        kernels.append(
            copy(schedule.target, source.with_new_axes([axis]), last.sliced(-1, 0, rest))
        )
        kernels.append(
            fill_margins(schedule.target, last, [*[(0, 0)] * (axis + 2), (0, lanes - rest)])
        )
    schedule.steps.append(kernels)
    return packed.reshaped((*batch, vectors, depth * lanes))
