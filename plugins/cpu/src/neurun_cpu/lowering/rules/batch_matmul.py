"""Products of two tensors, neither of which need be constant."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurun.ir import GraphBuilder, Node, NodeOf, Operand, ops
from neurun.plugin import WeightStore
from neurun_cpu.codegen.targets import FLOAT_DOT
from neurun_cpu.kernels.elementwise import copy, mapped
from neurun_cpu.kernels.kernel import ceil_div
from neurun_cpu.kernels.margins import fill_margins
from neurun_cpu.kernels.matmul import Matmul, Patches
from neurun_cpu.kernels.scaling import Results
from neurun_cpu.kernels.view import Coding, View
from neurun_cpu.kernels.weights import PackedWeights
from neurun_cpu.lowering.homes import Home, outset
from neurun_cpu.lowering.registry import (
    FLOAT,
    MOST_KERNELS,
    REALS,
    is_uniform,
    keeps_type,
    lowers,
    rewrites,
)
from neurun_cpu.lowering.schedule import Schedule

_DEEP = 2**15  # so many products of 8-bit values may overflow an int32


def _has_constant_weights(node: NodeOf[ops.BatchMatMul]) -> bool:
    data, weights = node.inputs
    if not weights.is_constant or len(weights.shape) != 2 or node.op.adj_x:
        return False
    coding = weights.info.quantization
    if coding and (coding.blocks or len(set(coding.zero_points)) > 1 or data.shape[-1] >= _DEEP):
        return False
    return keeps_type(node) and (weights.dtype == data.dtype or node.type == "hybrid")


@rewrites(ops.BatchMatMul, types=REALS | {"hybrid"}, accepts=_has_constant_weights)
def as_layer(graph: GraphBuilder, node: NodeOf[ops.BatchMatMul], store: WeightStore) -> Operand:
    data, weights = node.inputs

    def transposed() -> Operand:
        coding = weights.info.quantization
        info = replace(weights.info, quantization=coding and replace(coding, axis=0))
        return Operand(info).with_value(weights.constant.T)

    rows = weights if node.op.adj_y else store.get(weights, "transposed", transposed)
    asymmetric = node.op.asymmetric_quantize_inputs
    layer = ops.FullyConnected(keep_dims=True, asymmetric_quantize_inputs=asymmetric)
    return graph.apply(layer, data, rows, like=node.output)


def _is_outer_product(node: NodeOf[ops.BatchMatMul]) -> bool:
    return is_uniform(node) and node.data.shape[-1] == 1 and not (node.op.adj_x or node.op.adj_y)


@rewrites(ops.BatchMatMul, types=FLOAT, accepts=_is_outer_product)
def outer_product(graph: GraphBuilder, node: Node, _: WeightStore) -> Operand:
    return graph.apply(ops.Mul(), *node.inputs)


def _has_few_products(node: NodeOf[ops.BatchMatMul]) -> bool:
    count = 1 if len(node.inputs[1].shape) == 2 else math.prod(node.output.shape[:-3])
    depth = node.op.multiply_adds(node) // node.output.info.size
    return is_uniform(node) and count <= MOST_KERNELS and (node.type in FLOAT or depth < _DEEP)


@lowers(ops.BatchMatMul, types=REALS, accepts=_has_few_products, has_epilogue=True)
def lower_batch_matmul(schedule: Schedule, node: NodeOf[ops.BatchMatMul]) -> None:
    """A kernel takes all the products along the last axis of the batch."""
    target, epilogue, (*batch, _, units) = schedule.target, schedule.epilogue(), node.output.shape
    rows, columns = map(_adjoint, map(schedule.view, node.inputs), (node.op.adj_x, node.op.adj_y))
    dot, zeros, scales = FLOAT_DOT, np.zeros(units), None
    if rows.coding and columns.coding:
        dot, scales = target.pair_dot, np.full(units, rows.coding.scale * columns.coding.scale)
        rows, columns = _steps(schedule, rows, -1), _steps(schedule, columns, -2)
    elif node.op.adj_x:
        rows = schedule.copied(rows, rows.dtype)
    streams = _packed_at_each_run(schedule, columns, dot.group)
    if len(columns.shape) == 2:  # then the batch is only more rows
        batch = []
    else:
        rows, streams = (x.broadcast_to((*batch, *x.shape[-2:])) for x in (rows, streams))
    kernels = []
    for place in np.ndindex(*batch[:-1]):
        weights = PackedWeights(dot, _at(streams, place), rows.shape[-1] // dot.group, zeros, 0)
        part = epilogue.with_views([_at(view, place) for view in epilogue.views])
        patches = Patches(_at(rows, place))
        kernels.append(Matmul(target, patches, weights, Results(part, zeros, scales)).generate())
    schedule.write(*kernels)


def _steps(schedule: Schedule, levels: View, depth_axis: int) -> View:
    """As int16 steps from zero, with an even depth."""
    margins, zero = [(0, 0)] * len(levels.shape), levels.coding.zero if levels.coding else 0
    margins[depth_axis] = (0, levels.shape[depth_axis] % 2)
    home = Home.new(levels.shape, np.dtype(np.int16), Coding(1.0, 0), margins)
    kernel = mapped(schedule.target, [levels], home.view, lambda _, x: x.astype(np.int16) - zero)
    schedule.fill(home, [kernel])
    return outset(home.view, margins)


def _adjoint(view: View, wanted: bool) -> View:
    *leading, rows, columns = range(len(view.shape))
    return view.transposed([*leading, columns, rows]) if wanted else view


def _at(view: View, place: Sequence[int]) -> View:
    for axis, position in enumerate(place):
        view = view.sliced(axis, position, 1)
    return view.transposed(range(len(place), len(view.shape)))


def _packed_at_each_run(schedule: Schedule, matrices: View, group: int) -> View:
    """From [*batch, depth, unit] to the streams of `PackedWeights`, for each of the batch."""
    (*batch, depth, units), target, axis = matrices.shape, schedule.target, len(matrices.shape) - 2
    lanes, vectors = target.lanes, ceil_div(units, target.lanes)
    packed = Home.new((*batch, vectors, depth // group, lanes, group), matrices.dtype, None).view
    order, kernels = [*range(axis), axis + 2, axis, axis + 3, axis + 1], []
    whole, rest = divmod(units, lanes)
    for first, count, used in [(0, whole, lanes), (whole, 1, rest)]:
        if count * used:
            source = matrices.sliced(-1, first * lanes, count * used).split(axis + 1, count)
            part = packed.sliced(axis, first, count).sliced(-2, 0, used)
            kernels.append(copy(target, source.split(axis, depth // group).transposed(order), part))
    if rest:  # with zeros in the spare lanes, where a denormal would be slow
        margins = [*[(0, 0)] * (axis + 2), (0, lanes - rest), (0, 0)]
        kernels.append(fill_margins(target, packed.sliced(axis, whole, 1), margins))
    schedule.steps.append(kernels)
    return packed.reshaped((*batch, vectors, depth * lanes))
