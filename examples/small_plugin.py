"""A whole plugin: a backend that takes one op, and a custom op.

Ship it in a package whose pyproject.toml has:

    [project.entry-points.neurun]
    small = "small_plugin"
"""

import numpy as np

from neurun.ir import ops
from neurun.plugin import KernelRegistry, TableBackend, hookimpl


def softmax(node, logits):
    powers = np.exp(node.op.beta * (logits - logits.max(-1, keepdims=True)))
    return powers / powers.sum(-1, keepdims=True)


class Small(TableBackend):
    def __init__(self, context):
        super().__init__({ops.Softmax: softmax})

    def reject(self, node):
        if node.inputs[0].dtype != np.float32:
            return "it takes only float32"
        return super().reject(node)


@hookimpl
def neurun_stage_generators():
    return {"small": Small}


@hookimpl
def neurun_kernel_builders():
    return KernelRegistry({"Power": lambda x, exponent: x**exponent})
