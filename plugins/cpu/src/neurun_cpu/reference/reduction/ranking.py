"""Where the extreme values are. NaN counts as the most extreme, so that it shows."""

import numpy as np

from neurun.ir import Array, Node, NodeOf, ops
from neurun_cpu.reference.checks import one_scale_each, output_like_data
from neurun_cpu.reference.reduction.types import ORDERED
from neurun_cpu.reference.registry import BOOL, implements


def _has_one_scale(node: Node) -> str | None:
    return one_scale_each(node, node.data)


@implements(ops.ArgMax, ops.ArgMin, types=ORDERED | BOOL, reject=_has_one_scale)
def arg_reduce(node: NodeOf[ops.ArgReduce], data: Array, _: Array) -> Array:
    find = data.argmax if isinstance(node.op, ops.ArgMax) else data.argmin
    return np.asarray(find(node.op.axis(node)), node.output.dtype)


@implements(ops.TopKV2, types=ORDERED, reject=output_like_data)
def top_k(node: NodeOf[ops.TopKV2], data: Array, _: Array) -> tuple[Array, ...]:
    values, indices = node.outputs
    if values.info.size == 0:
        return tuple(np.empty(x.shape, x.dtype) for x in node.outputs)
    k = values.shape[-1]
    # Sorting is the cost, so it sees only the columns that make the cut in some row.
    loses = data < np.partition(data, -k)[..., [-k]]
    columns = np.flatnonzero(~loses.reshape(-1, data.shape[-1]).all(0))
    order = columns[descending(data[..., columns])[..., :k]]
    return np.take_along_axis(data, order, -1), order.astype(indices.dtype)


def descending(values: Array) -> Array:
    """The indices that sort the last axis from the largest down, with equal values in order."""
    from_the_end = np.argsort(values[..., ::-1], kind="stable")[..., ::-1]
    return np.asarray(values.shape[-1] - 1 - from_the_end)
