"""Pooling, resizing, reductions, ranking and normalisation."""

import math

import numpy as np

from neurun.ir import GraphBuilder, Node, NodeOf, Operand, Sweep, ops
from neurun.plugin import WeightStore
from neurun_cpu.kernels import pooling
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.ranking import arg_extreme, top_k
from neurun_cpu.kernels.resize import interpolate
from neurun_cpu.kernels.softmax import softmax
from neurun_cpu.lowering.homes import Home
from neurun_cpu.lowering.registry import FLOAT, REALS, WIDE, keeps_type, lowers, rewrites
from neurun_cpu.lowering.schedule import Schedule

_RANKED = REALS | WIDE | {"int32", "int8", "uint8", "int16"}
_MOST_TOP_VALUES = 1024


def _has_small_window(node: NodeOf[ops.Pool2D]) -> bool:
    return keeps_type(node) and math.prod(node.op.kernel) < pooling.MAX_WINDOW


@lowers(ops.AvgPool2D, ops.MaxPool2D, types=REALS, accepts=_has_small_window, has_epilogue=True)
def lower_pool(schedule: Schedule, node: NodeOf[ops.Pool2D]) -> None:
    epilogue = schedule.epilogue()
    source = schedule.view(node.inputs[0]).recoded(epilogue.rounding.coding)  # pools never rescale
    if isinstance(node.op, ops.MaxPool2D):
        reducer = pooling.maximum_of(source)
    else:
        reducer = pooling.average_of(source.coding, signed=node.output.dtype == np.int8)
    sweeps = dict(enumerate(node.op.sweeps(node), 1))
    schedule.write(pooling.pool(schedule.target, source, sweeps, reducer, epilogue))


@lowers(ops.ResizeBilinear, types=REALS, accepts=keeps_type, has_epilogue=True)
def lower_bilinear(schedule: Schedule, node: NodeOf[ops.ResizeBilinear]) -> None:
    """First along the axis that leaves the smaller tensor. It never rescales."""
    image, old, new = schedule.view(node.data), node.data.shape, node.output.shape
    first, second = (2, 1) if old[1] * new[2] <= new[1] * old[2] else (1, 2)
    shape = (*old[:first], new[first], *old[first + 1 :])
    between = Epilogue(Home.new(shape, np.dtype(np.float32), None).view, Rounding(None))
    one, other = (node.op.neighbours(node, axis) for axis in (first, second))
    schedule.steps.append([interpolate(schedule.target, image, first, one, between)])
    origin, epilogue = 128 if node.output.dtype == np.int8 else 0, schedule.epilogue()
    schedule.write(
        interpolate(schedule.target, between.destination, second, other, epilogue, origin)
    )


def _is_small_reduction(node: NodeOf[ops.Reduce]) -> bool:
    return keeps_type(node) and bool(node.data.shape) and node.op.count(node) < pooling.MAX_WINDOW


def _is_plain_maximum(node: NodeOf[ops.Reduce]) -> bool:
    return _is_small_reduction(node) and node.output.is_coded_like(node.data)


@lowers(ops.Mean, ops.Sum, types=REALS, accepts=_is_small_reduction, has_epilogue=True)
@lowers(ops.ReduceMax, types=REALS, accepts=_is_plain_maximum, has_epilogue=True)
@lowers(ops.ReduceMin, types=FLOAT, accepts=_is_small_reduction, has_epilogue=True)
def lower_reduce(schedule: Schedule, node: NodeOf[ops.Reduce]) -> None:
    source, axes, epilogue = schedule.view(node.inputs[0]), node.op.axes(node), schedule.epilogue()
    if not node.op.keep_dims:
        epilogue = epilogue.with_views([view.with_new_axes(axes) for view in epilogue.views])
    sweeps = {axis: Sweep.whole(source.shape[axis]) for axis in axes}
    reducer = {
        ops.Mean: pooling.sum_of(source.coding, epilogue.rounding.per_unit, mean=True),
        ops.ReduceMax: pooling.maximum_of(source),
        ops.ReduceMin: pooling.minimum_of_floats(),
        ops.Sum: pooling.sum_of(source.coding, epilogue.rounding.per_unit),
    }[type(node.op)]
    generate = pooling.reduce_rows if len(source.shape) - 1 in axes else pooling.pool
    schedule.write(generate(schedule.target, source, sweeps, reducer, epilogue))


@lowers(ops.ArgReduce, types=_RANKED)
def lower_arg_reduce(schedule: Schedule, node: NodeOf[ops.ArgReduce]) -> None:
    shape, axis = node.data.shape, node.op.axis(node)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    source = schedule.dense(node.data).reshaped((outer, shape[axis], inner))
    with schedule.dense_destination() as result:
        smallest, places = isinstance(node.op, ops.ArgMin), result.reshaped((outer, inner))
        schedule.steps.append([arg_extreme(schedule.target, source, smallest, places)])


@lowers(ops.TopKV2, types=_RANKED, accepts=lambda n: n.outputs[0].shape[-1] <= _MOST_TOP_VALUES)
def lower_top_k(schedule: Schedule, node: Node) -> None:
    rows = math.prod(node.data.shape[:-1])
    with schedule.dense_destination() as values:
        views = schedule.dense(node.data), values, schedule.view(node.outputs[1])
        flat = (view.reshaped((rows, view.shape[-1])) for view in views)
        schedule.steps.append([top_k(schedule.target, *flat)])


def _is_usual_softmax(node: NodeOf[ops.Softmax]) -> bool:
    return keeps_type(node) and 0 < node.op.beta < math.inf


@lowers(ops.Softmax, types=REALS, accepts=_is_usual_softmax, has_epilogue=True)
def lower_softmax(schedule: Schedule, node: NodeOf[ops.Softmax]) -> None:
    source = schedule.view(node.inputs[0])
    schedule.write(softmax(schedule.target, source, node.op.beta, schedule.epilogue()))


def _has_short_rows(node: Node) -> bool:
    return node.data.shape[-1] < pooling.MAX_WINDOW


@rewrites(ops.LogSoftmax, types=FLOAT, accepts=_has_short_rows)
def log_softmax(graph: GraphBuilder, node: Node, _: WeightStore) -> Operand:
    peaks = graph.apply(ops.ReduceMax(keep_dims=True), node.data, [-1])
    gaps = graph.apply(ops.Sub(), node.data, peaks)
    sums = graph.apply(ops.Sum(keep_dims=True), graph.apply(ops.Exp(), gaps), [-1])
    return graph.apply(ops.Sub(), gaps, graph.apply(ops.Log(), sums))


@rewrites(ops.L2Normalization, types=FLOAT, accepts=_has_short_rows)
def l2_normalize(graph: GraphBuilder, node: NodeOf[ops.L2Normalization], _: WeightStore) -> Operand:
    sums = graph.apply(ops.Sum(keep_dims=True), graph.apply(ops.Square(), node.data), [-1])
    norms = graph.apply(ops.Maximum(), graph.apply(ops.Sqrt(), sums), 1e-6)
    return graph.apply(ops.Div(node.op.activation), node.data, norms)
