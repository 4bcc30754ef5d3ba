"""From a region's nodes to steps of kernels: what is fused, where tensors live, what runs them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neurun.ir import Node, Op, ops
from neurun.plugin import Region, WeightStore
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels.epilogue import ELEMENTWISE
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.lowering import layers, movement, reductions
from neurun_cpu.lowering.fusion import fuse
from neurun_cpu.lowering.limits import in_limits
from neurun_cpu.lowering.schedule import Schedule
from neurun_cpu.lowering.strides import hoist_strides

RULES: dict[type[Op], Callable[[Schedule, Any], None]] = {
    **dict.fromkeys(ELEMENTWISE, movement.lower_elementwise),
    ops.AvgPool2D: reductions.lower_pool,
    ops.Concat: movement.lower_concat,
    ops.Conv2D: layers.lower_conv,
    ops.DepthwiseConv2D: layers.lower_depthwise,
    ops.FullyConnected: layers.lower_fully_connected,
    ops.MaxPool2D: reductions.lower_pool,
    ops.Mean: reductions.lower_mean,
    ops.Pad: movement.lower_pad,
    ops.Reshape: movement.lower_reshape,
    ops.Softmax: reductions.lower_softmax,
}


def has_kernel(node: Node) -> bool:
    """Whether `lower` takes a node that the reference backend takes."""
    return type(node.op) in RULES and in_limits(node)


@np.errstate(all="ignore")  # a weight may be NaN or infinite
def lower(region: Region, target: Target, weights: WeightStore) -> list[list[Kernel]]:
    """Steps to run in order. The kernels of one step do not depend on each other."""
    region = hoist_strides(region)
    chains = fuse(region)
    schedule = Schedule(region, chains, target, weights)
    for chain in chains:
        schedule.start(chain)
        RULES[type(chain.head.op)](schedule, chain.head)
    return schedule.steps
