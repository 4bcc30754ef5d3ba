"""Rules for pooling, means and softmax."""

import numpy as np

from neurun.ir import NodeOf, Sweep, ops
from neurun_cpu.kernels import pooling
from neurun_cpu.kernels.softmax import softmax
from neurun_cpu.lowering.schedule import Schedule


def lower_pool(schedule: Schedule, node: NodeOf[ops.Pool2D]) -> None:
    epilogue = schedule.epilogue()
    source = schedule.view(node.inputs[0]).recoded(epilogue.rounding.coding)  # pools never rescale
    arguments = schedule.target, source, dict(enumerate(node.op.sweeps(node), 1)), epilogue
    if isinstance(node.op, ops.MaxPool2D):
        schedule.write(pooling.max_pool(*arguments))
    else:
        schedule.write(pooling.average_pool(*arguments, signed=node.output.dtype == np.int8))


def lower_mean(schedule: Schedule, node: NodeOf[ops.Mean]) -> None:
    source, axes, epilogue = schedule.view(node.inputs[0]), node.op.axes(node), schedule.epilogue()
    if not node.op.keep_dims:
        epilogue = epilogue.with_views([view.with_new_axes(axes) for view in epilogue.views])
    sweeps = {axis: Sweep.whole(source.shape[axis]) for axis in axes}
    schedule.write(pooling.mean(schedule.target, source, sweeps, epilogue))


def lower_softmax(schedule: Schedule, node: NodeOf[ops.Softmax]) -> None:
    source = schedule.view(node.inputs[0])
    schedule.write(softmax(schedule.target, source, node.op.beta, schedule.epilogue()))
