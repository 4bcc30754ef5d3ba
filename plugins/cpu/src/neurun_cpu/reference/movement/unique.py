"""The distinct values of a vector."""

import numpy as np

from neurun.ir import Array, Node, ops
from neurun_cpu.reference.registry import BOOL, FLOAT32, INTEGERS, QUANTIZED, STRINGS, implements


@implements(ops.Unique, types=FLOAT32 | INTEGERS | BOOL | STRINGS | QUANTIZED)
def unique(node: Node, data: Array) -> tuple[Array, Array]:
    _, firsts, groups = np.unique(data, return_index=True, return_inverse=True, equal_nan=False)
    order = np.argsort(firsts)
    places = np.empty(len(order), node.outputs[1].dtype)
    places[order] = np.arange(len(order))
    return data[firsts[order]], places[groups]
