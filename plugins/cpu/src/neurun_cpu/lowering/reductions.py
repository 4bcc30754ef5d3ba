"""Rules for pooling, resizing, reductions and softmax."""

import numpy as np

from neurun.ir import NodeOf, Sweep, ops
from neurun_cpu.kernels import pooling
from neurun_cpu.kernels.resize import bilinear
from neurun_cpu.kernels.softmax import softmax
from neurun_cpu.lowering.schedule import Schedule


def lower_pool(schedule: Schedule, node: NodeOf[ops.Pool2D]) -> None:
    epilogue = schedule.epilogue()
    source = schedule.view(node.inputs[0]).recoded(epilogue.rounding.coding)  # pools never rescale
    if isinstance(node.op, ops.MaxPool2D):
        reducer = pooling.maximum_of(source)
    else:
        reducer = pooling.average_of(source.coding, signed=node.output.dtype == np.int8)
    sweeps = dict(enumerate(node.op.sweeps(node), 1))
    schedule.write(pooling.pool(schedule.target, source, sweeps, reducer, epilogue))


def lower_bilinear(schedule: Schedule, node: NodeOf[ops.ResizeBilinear]) -> None:
    epilogue = schedule.epilogue()
    image = schedule.view(node.data).recoded(epilogue.rounding.coding)  # it never rescales
    neighbours = [node.op.neighbours(node, axis) for axis in (1, 2)]
    origin = 128 if node.output.dtype == np.int8 else 0
    schedule.write(bilinear(schedule.target, image, neighbours, origin, epilogue))


def lower_reduce(schedule: Schedule, node: NodeOf[ops.Reduce]) -> None:
    source, axes, epilogue = schedule.view(node.inputs[0]), node.op.axes(node), schedule.epilogue()
    if not node.op.keep_dims:
        epilogue = epilogue.with_views([view.with_new_axes(axes) for view in epilogue.views])
    sweeps = {axis: Sweep.whole(source.shape[axis]) for axis in axes}
    reducer = {
        ops.Mean: pooling.mean_of(source.coding, epilogue.rounding.per_unit),
        ops.ReduceMax: pooling.maximum_of(source),
        ops.ReduceMin: pooling.minimum_of_floats(),
        ops.Sum: pooling.sum_of_floats(),
    }[type(node.op)]
    generate = pooling.reduce_rows if len(source.shape) - 1 in axes else pooling.pool
    schedule.write(generate(schedule.target, source, sweeps, reducer, epilogue))


def lower_softmax(schedule: Schedule, node: NodeOf[ops.Softmax]) -> None:
    source = schedule.view(node.inputs[0])
    schedule.write(softmax(schedule.target, source, node.op.beta, schedule.epilogue()))
