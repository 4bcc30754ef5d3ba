"""From a region's nodes to steps of kernels: what is fused, where tensors live, what runs them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from neurun.ir import Node, Op, ops
from neurun.plugin import Region, Strided, WeightStore, fuse, with_strided_ops
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.lowering import batch_matmul, layers, movement, recurrent, reductions, wide
from neurun_cpu.lowering.fusion import ELEMENTWISE, can_link
from neurun_cpu.lowering.limits import in_limits, kernel_types
from neurun_cpu.lowering.schedule import Schedule
from neurun_cpu.lowering.strides import hoist_strides

Rule: TypeAlias = Callable[[Schedule, Any], None]

# A rule serves the subclasses of its op too.
RULES: dict[type[Op], Rule] = {
    **dict.fromkeys(ELEMENTWISE, movement.lower_elementwise),
    **dict.fromkeys([ops.AvgPool2D, ops.MaxPool2D], reductions.lower_pool),
    **dict.fromkeys([ops.Mean, ops.ReduceMax, ops.ReduceMin, ops.Sum], reductions.lower_reduce),
    **dict.fromkeys([ops.View, Strided], movement.lower_strided),
    ops.BatchMatMul: batch_matmul.lower_batch_matmul,
    ops.Concat: movement.lower_concat,
    ops.Gather: movement.lower_gather,
    ops.Pack: movement.lower_concat,
    ops.ResizeBilinear: reductions.lower_bilinear,
    ops.TransposeConv: layers.lower_transposed,
    ops.Conv2D: layers.lower_conv,
    ops.DepthwiseConv2D: layers.lower_depthwise,
    ops.FullyConnected: layers.lower_fully_connected,
    ops.Pad: movement.lower_pad,
    ops.Reshaping: movement.lower_reshape,
    ops.Softmax: reductions.lower_softmax,
    ops.SVDF: recurrent.lower_svdf,
    ops.UnidirectionalSequenceLSTM: recurrent.lower_lstm,
}


def rule_for(op: type[Op]) -> Rule | None:
    return next((RULES[base] for base in op.__mro__ if base in RULES), None)


def compiled_types(op: type[Op]) -> frozenset[str]:
    """Of the types that the reference backend takes, those for which there are kernels."""
    return kernel_types(op) if rule_for(op) else frozenset()


def has_kernel(node: Node) -> bool:
    """Whether `lower` takes a node that the reference backend takes."""
    return rule_for(type(node.op)) is not None and in_limits(node)


@np.errstate(all="ignore")  # a weight may be NaN or infinite
def lower(region: Region, target: Target, weights: WeightStore) -> list[list[Kernel]]:
    """Steps to run in order. The kernels of one step do not depend on each other."""
    region = hoist_strides(with_strided_ops(region))
    chains = fuse(region, can_link)
    schedule = Schedule(region, chains, target, weights)
    for chain in chains:
        schedule.start(chain)
        rule = wide.lower if wide.applies(chain.head) else rule_for(type(chain.head.op))
        assert rule is not None
        rule(schedule, chain.head)
    return schedule.steps
