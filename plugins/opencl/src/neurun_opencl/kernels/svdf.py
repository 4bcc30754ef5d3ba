"""An integer SVDF, after the products of its data."""

from neurun.ir import NodeOf, ops
from neurun_opencl.codegen.grid import each_job
from neurun_opencl.codegen.kernel import Kernel, unravel
from neurun_opencl.codegen.tuning import Tuning
from neurun_opencl.codegen.value import Value
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels.integers import load, saturated, store, times


def svdf(
    tuning: Tuning,
    node: NodeOf[ops.SVDF],
    features: View,
    weights: View,
    bias: View | None,
    states: list[View],
    destination: View,
) -> Kernel:
    """`features` is [slab, batch, filter], and the old and the new state [batch, filter, time]."""
    k, (before, after), rank, span = Kernel(tuning), states, node.op.rank, weights.shape[1]
    to_state, to_output = node.op.factors(node)
    for job in each_job(k, destination.size, rank * span):
        row, unit = map(k.let, unravel(job, destination.shape))
        total = k.let(load(k, bias, [unit]) if bias else Value.of(0, "long"))
        for index in k.loop(unit * rank, (unit + 1) * rank):
            feature = k.let(Value.of(0, "long"))
            for slab in k.loop(0, features.shape[0]):
                k.assign(feature, feature + load(k, features, [slab, row, index]))
            for time in k.loop(0, span - 1):
                kept = k.let(load(k, before, [row, index, time + 1]))
                k.store(after, [row, index, time], kept)
                k.assign(total, total + kept * load(k, weights, [index, time]))
            latest = k.let(saturated(times(k, feature, to_state), 16))
            k.store(after, [row, index, span - 1], latest)
            k.assign(total, total + latest * load(k, weights, [index, span - 1]))
        wrapped = total.astype("uint").view("int")  # as LiteRT's accumulator does
        store(k, destination, [row, unit], times(k, wrapped, to_output), node.outputs[0])
    return k
