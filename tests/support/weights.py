"""Writes tensors in the format's special storages: packed, in blocks, and sparse."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema

PACKED = {"int4": ("int8", 4), "uint4": ("uint8", 4), "int2": ("int8", 2)}


def random_integers(rng, shape, kind):
    dtype, bits = PACKED.get(kind) or (kind, np.iinfo(kind).bits)
    low = 0 if kind.startswith("u") else -(2 ** (bits - 1)) + (bits > 4)  # as converters do
    high = 2 ** (bits - (low < 0))
    return rng.integers(low, high, shape).astype(dtype)


def table(net, tensor):
    return net.graph.tensors[tensor.index]


def store(net, values, kind=None, **quantization):
    """A constant, which is packed if `kind` has fewer than 8 bits."""
    tensor = net.constant(values, **quantization)
    if kind in PACKED:
        bits = np.unpackbits(values.reshape(-1, 1).view(np.uint8), 1, PACKED[kind][1], "little")
        net.model.buffers[-1].data = np.packbits(bits, bitorder="little")
        table(net, tensor).type = getattr(schema.TensorType, kind.upper())
    return tensor


def in_blocks(net, tensor, scales, zero_points=None, size=0, shape=None, axes=None):
    """Gives a tensor blocks of a `size` or of a `shape`, or else scales along several `axes`."""
    indices = (
        net.constant(scales).index,
        -1 if zero_points is None else net.constant(zero_points).index,
    )
    kind = "MultiAxisQuantization" if axes else "BlockwiseQuantization"
    table(net, tensor).quantization = schema.QuantizationParametersT(
        detailsType=getattr(schema.QuantizationDetails, kind),
        details=getattr(schema, f"{kind}T")(*indices, size, axes or shape),
    )
    return tensor


def sparse(net, values, order, compressed, blocks=None, index="Int32", **quantization):
    """`compressed` says which levels list their indices, and `blocks` maps axes to sizes."""
    blocks = blocks or {}
    split = [
        n
        for a, size in enumerate(values.shape)
        for n in (size // blocks.get(a, 1), blocks.get(a, 1))
    ]
    used = [*range(0, len(split), 2), *(2 * axis + 1 for axis in blocks)]
    walked = values.reshape(split).transpose(
        [used[i] for i in order] + sorted(set(range(len(split))) - set(used))
    )
    entries, levels = walked[None], []
    for is_compressed in compressed:
        size = entries.shape[1]
        level = schema.DimensionMetadataT(format=int(is_compressed), denseSize=size)
        kept = np.ones(entries.shape[:2], bool)
        if is_compressed:
            kept = (entries != 0).any(tuple(range(2, entries.ndim)))
            vector, tag = (
                getattr(schema, f"{index}VectorT"),
                getattr(schema.SparseIndexVector, f"{index}Vector"),
            )
            level.arraySegments = vector([0, *kept.sum(1).cumsum().tolist()])
            level.arrayIndices = vector(kept.nonzero()[1].tolist())
            level.arraySegmentsType = level.arrayIndicesType = tag
        entries = entries[kept]
        levels.append(level)
    tensor = net.constant(values, **quantization)
    net.model.buffers[-1].data = np.frombuffer(entries.tobytes(), np.uint8)
    table(net, tensor).sparsity = schema.SparsityParametersT(list(order), list(blocks), levels)
    return tensor


def weights(net, shape, axis, kind, per_channel=True, zero_point=0, fed=False):
    """Random weights of a `kind`, scaled so that sums of their products are about 1."""
    units = shape[axis]
    gain = 0.7 / math.sqrt(max(math.prod(shape) / max(units, 1), 1))
    if kind.startswith("float"):
        return net.input(shape, kind) if fed else net.constant(net.rng.normal(0, gain, shape), kind)
    values = random_integers(net.rng, shape, kind)
    if kind == "uint8" and not zero_point:  # the old dynamic-range weights, which are int8 inside
        values = random_integers(net.rng, shape, "int8").view(kind)
    spread = 2 ** (PACKED[kind][1] if kind in PACKED else 8 * values.itemsize) / 3.5
    scale = (net.rng.uniform(0.7, 1.3, units if per_channel else 1) * gain / spread).astype("f4")
    coding = {"scale": scale, "zero_point": zero_point, "axis": axis if per_channel else 0}
    return net.input(shape, kind, **coding) if fed else store(net, values, kind, **coding)


def bias_for(net, x, w, units, dtype):
    values = net.rng.normal(0, 0.5, units)
    if dtype.startswith("float"):
        return net.constant(values, dtype)
    scale = w.scale * x.scale
    return net.constant((values / scale).clip(-(2**30), 2**30), dtype, scale=scale)
