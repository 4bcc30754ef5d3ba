"""A whole plugin: a backend that takes one op, and a custom op."""

import numpy as np

from neurun.ir import ops
from neurun.plugin import KernelRegistry, TableBackend, hookimpl


def softmax(node, logits):
    largest = logits.max(-1, keepdims=True, initial=-np.inf)
    powers = np.exp(node.op.beta * (logits - largest))
    return powers / powers.sum(-1, keepdims=True)


@hookimpl
def neurun_stage_generators():
    return {"small": lambda context: TableBackend({ops.Softmax: softmax}, types=["float32"])}


@hookimpl
def neurun_kernel_builders():
    return KernelRegistry({"Power": lambda x, exponent: x**exponent})
