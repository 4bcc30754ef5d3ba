"""Rules for pooling, reductions, normalisation and bilinear resizing."""

import math

from neurun.ir import Node, NodeOf, ops
from neurun_opencl.kernels import reductions
from neurun_opencl.kernels.lookups import bilinear
from neurun_opencl.kernels.windows import pool
from neurun_opencl.lowering.limits import is_real, reject_unless_real, wrong_types
from neurun_opencl.lowering.schedule import Schedule

_FOLDS = {
    ops.Reducer.ADD: reductions.SUM,
    ops.Reducer.MUL: reductions.PRODUCT,
    ops.Reducer.MAXIMUM: reductions.MAXIMUM,
    ops.Reducer.MINIMUM: reductions.MINIMUM,
}


def lower_pool(schedule: Schedule, node: NodeOf[ops.Pool2D]) -> None:
    image = schedule.view(node.data).recoded(node.output.info.quantization)  # pools never rescale
    schedule.add(pool(schedule.tuning, node.op, image, node.op.sweeps(node), schedule.epilogue()))


def lower_bilinear(schedule: Schedule, node: NodeOf[ops.ResizeBilinear]) -> None:
    image = schedule.view(node.data).recoded(node.output.info.quantization)
    neighbours = [node.op.neighbours(node, axis) for axis in (1, 2)]
    schedule.add(bilinear(schedule.tuning, image, neighbours, schedule.epilogue()))


def reject_reduce(node: NodeOf[ops.Reduce]) -> str | None:
    if not node.data.shape:
        return "it reduces no scalars"
    reducer, keeps_coding = node.op.reducer, node.data.is_coded_like(node.output)
    is_linear = reducer is ops.Reducer.ADD or (reducer is not ops.Reducer.MUL and keeps_coding)
    if node.data.is_quantized and not is_linear:
        return wrong_types(node)
    return reject_unless_real(node)


def lower_reduce(schedule: Schedule, node: NodeOf[ops.Reduce]) -> None:
    op, source, epilogue = node.op, schedule.view(node.data), schedule.epilogue()
    axes = op.axes(node)
    if op.keep_dims:
        kept = [axis for axis in range(len(source.shape)) if axis not in axes]
        epilogue = epilogue.mapped(lambda view: view.transposed(kept))
    scale = source.coding.scale if source.coding else 1.0
    factor = scale / op.count(node) if isinstance(op, ops.Mean) else scale
    schedule.add(
        reductions.reduction(schedule.tuning, source, axes, _FOLDS[op.reducer], factor, epilogue)
    )


def reject_normalization(node: NodeOf[ops.Normalization]) -> str | None:
    return reject_normalization_options(node) or reject_unless_real(node)


def reject_normalization_options(node: NodeOf[ops.Normalization]) -> str | None:
    if not 0 <= getattr(node.op, "beta", 1) < math.inf:
        return "its beta must be finite, and not negative"
    if node.output.is_quantized and not node.op.has_its_coding(node):
        return "its output lacks the scale and zero point that the format fixes"
    return None


def lower_normalization(schedule: Schedule, node: Node) -> None:
    source = schedule.view(node.data)
    schedule.add(reductions.normalization(schedule.tuning, node.op, source, schedule.epilogue()))


def reject_arg(node: Node) -> str | None:
    return None if is_real(node.data) or node.type == "int32" else wrong_types(node)


def lower_arg(schedule: Schedule, node: NodeOf[ops.ArgReduce]) -> None:
    source, axis = schedule.view(node.data), node.op.axis(node)
    source = source.transposed([*(i for i in range(len(source.shape)) if i != axis), axis])
    lowest = isinstance(node.op, ops.ArgMin)
    schedule.add(reductions.arg_extreme(schedule.tuning, source, lowest, schedule.destination))
