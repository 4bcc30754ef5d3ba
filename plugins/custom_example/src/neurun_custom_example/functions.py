"""The ops that the backend has. `node.op` holds an op's options, and `node.output` its result."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neurun.ir import Array, Node, NodeOf, Op, ops


def add(node: NodeOf[ops.Add], a: Array, b: Array) -> Array:
    return np.asarray(np.clip(a + b, *node.op.activation.bounds(node.output)))


def reshape(node: Node, data: Array, *shape: Array) -> Array:
    return data.reshape(node.output.shape)


def max_pool(node: NodeOf[ops.MaxPool2D], image: Array) -> Array:
    rows, columns = node.op.sweeps(node)
    padding = [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)]
    low, high = node.op.activation.bounds(node.output)
    padded = np.pad(image, padding, constant_values=low)
    windows = sliding_window_view(padded, node.op.kernel, axis=(1, 2))
    maxima = windows[:, :: rows.stride, :: columns.stride].max(axis=(4, 5))
    return np.asarray(np.clip(maxima, low, high))


# Each op's function, and the values of `node.type` that it takes.
FUNCTIONS: dict[type[Op], tuple[Callable[..., Array], list[str]]] = {
    ops.Add: (add, ["float32"]),
    ops.MaxPool2D: (max_pool, ["float32", "qint8", "quint8"]),
    ops.Reshape: (reshape, ["float32", "qint8", "quint8"]),
}
