"""Ops that pick rows out of a table of weights."""

import math

import numpy as np

from neurun import InputError
from neurun.ir import Array, Node, NodeOf, ops
from neurun_cpu.reference.hybrid import signed
from neurun_cpu.reference.linear.layer import LAYER_FLOATS
from neurun_cpu.reference.registry import ANY, FLOAT32, STRINGS, implements, unsupported_types


def _reject_lookup(node: Node) -> str | None:
    table, output = node.data, node.output
    if table.is_quantized and output.type in LAYER_FLOATS:
        return None
    copies = table.dtype == output.dtype and not (
        table.is_quantized and table.quantization.per_channel
    )
    return None if copies else unsupported_types(node)


@implements(ops.EmbeddingLookup, types=ANY - STRINGS, reject=_reject_lookup)
def embedding_lookup(node: Node, ids: Array, table: Array) -> Array:
    _require_below(len(table), ids, "id")
    rows = np.asarray(table[ids])
    if rows.dtype == node.output.dtype:
        return rows
    quantization = node.data.quantization
    if not (quantization.blocks or quantization.arrays[1].any()):
        rows = signed(rows)
    return np.asarray(quantization.dequantize(rows, ids), node.output.dtype)


def _reject_sparse_lookup(node: Node) -> str | None:
    fits = node.inputs[3].dtype == node.output.dtype == np.float32
    return None if fits else unsupported_types(node)


@implements(ops.EmbeddingLookupSparse, types=FLOAT32, reject=_reject_sparse_lookup)
def embedding_lookup_sparse(
    node: NodeOf[ops.EmbeddingLookupSparse],
    ids: Array,
    indices: Array,
    dense_shape: Array,
    weights: Array,
    table: Array,
) -> Array:
    _require_below(len(table), ids, "id")
    sizes = dense_shape[:-1].tolist()
    bags = np.zeros(len(ids), np.int64)
    for axis, size in enumerate(sizes):
        _require_below(size, indices[:, axis], f"axis {axis}'s index")
        bags = bags * size + indices[:, axis]
    if node.op.combiner is ops.Combiner.MEAN:
        weights = weights / np.bincount(bags, weights)[bags]
    elif node.op.combiner is ops.Combiner.SQRTN:
        weights = weights / np.sqrt(np.bincount(bags, np.square(weights))[bags])
    sums = np.zeros((math.prod(sizes), *table.shape[1:]), np.float32)
    np.add.at(sums, bags, (table[ids].T * weights.astype(np.float32)).T)
    return sums.reshape(*sizes, *table.shape[1:])


def _require_below(limit: int, values: Array, what: str) -> None:
    outside = values[(values < 0) | (values >= limit)]
    if outside.size:
        raise InputError(f"{what} {outside[0]} is out of range: it must be from 0 to {limit - 1}")
