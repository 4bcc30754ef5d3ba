"""From a region's nodes to steps of kernels: what is fused, where tensors live, what runs them."""

from importlib import import_module
from pkgutil import iter_modules

import numpy as np

from neurun.ir import ops
from neurun.plugin import Region, WeightStore
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels.view import Buffer, View
from neurun_cpu.lowering import rules
from neurun_cpu.lowering.homes import coding_of
from neurun_cpu.lowering.items import lower_by_items
from neurun_cpu.lowering.registry import compiled_types, has_kernel
from neurun_cpu.lowering.schedule import Job

__all__ = ["compiled_types", "has_control_flow", "has_kernel", "lower"]

for _module in iter_modules(rules.__path__, f"{rules.__name__}."):  # each registers its rules
    import_module(_module.name)


@np.errstate(all="ignore")  # a weight may be NaN or infinite
def lower(region: Region, target: Target, threads: int, weights: WeightStore) -> Job:
    borders = {
        x: View.dense(Buffer(x.info.nbytes, border=position), x.dtype, x.shape, coding_of(x))
        for position, x in enumerate((*region.inputs, *region.outputs))
    }
    job = Job(target, threads, weights, may_spread_nan=not has_control_flow(region))
    lower_by_items(region, borders, job)
    return job


def has_control_flow(region: Region) -> bool:
    return any(isinstance(node.op, ops.ControlFlow) for node in region.nodes)
