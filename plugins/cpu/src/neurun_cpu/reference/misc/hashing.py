"""Look-ups by key, and locality-sensitive hashing."""

import numpy as np

from neurun.ir import STRING, Array, NodeOf, ops
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.misc.farmhash import fingerprints
from neurun_cpu.reference.registry import ANY, implements


@implements(ops.HashtableLookup, types=ANY, reject=output_like_data)
def hashtable_lookup(
    node: NodeOf[ops.HashtableLookup], wanted: Array, keys: Array, values: Array
) -> tuple[Array, Array]:
    places = np.searchsorted(keys, wanted)
    hits = places < np.searchsorted(keys, wanted, side="right")
    found = np.full(node.outputs[0].shape, b"" if values.dtype == STRING else 0, values.dtype)
    found[hits] = values[places[hits]]
    return found, hits.astype(np.uint8)


@implements(ops.LshProjection, types=ANY)
def lsh_projection(
    node: NodeOf[ops.LshProjection], seeds: Array, data: Array, weights: Array | None = None
) -> Array:
    rows, bits = _rows_of_bytes(data), np.empty(seeds.shape, np.int64)
    keys = np.empty((seeds.shape[1], len(rows), 4 + rows.shape[1]), np.uint8)
    keys[..., 4:] = rows
    for function, its_seeds in enumerate(seeds):
        keys[..., :4] = its_seeds.astype("<f4").view(np.uint8).reshape(-1, 1, 4)
        hashes = fingerprints(keys.reshape(-1, keys.shape[2])).view(np.int64)
        terms = hashes.reshape(keys.shape[:2]).astype(np.float64)
        bits[function] = (terms if weights is None else terms * weights).sum(1) > 0
    if node.op.type is ops.Projection.DENSE:
        return bits.ravel().astype(np.int32)
    digits = np.column_stack([np.arange(len(bits)), bits])
    return np.asarray(digits @ (1 << np.arange(digits.shape[1]))[::-1]).astype(np.int32)


def _rows_of_bytes(data: Array) -> Array:
    """The tensor as a file holds it, cut into equal rows, even if it is of strings."""
    if data.dtype == STRING:
        offsets = 4 * (data.size + 2) + np.cumsum([0, *map(len, data.flat)])
        raw = np.array([data.size, *offsets], "<i4").tobytes() + b"".join(data.flat)
    else:
        raw = data.tobytes()
    length = len(raw) // max(len(data), 1)
    return np.frombuffer(raw, np.uint8)[: len(data) * length].reshape(len(data), length)
