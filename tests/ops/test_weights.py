"""Weights that are sparse, packed or quantised in blocks, and files that misstate them."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from ml_dtypes import bfloat16

import neurun
from support.builder import ACTIVATIONS
from support.cases import activation, pick, sizes
from support.network import Network, random_array
from support.oracle import assert_close, assert_like_litert
from support.seeds import seeds
from support.weights import in_blocks, random_integers, sparse, store, table, weights

KINDS = ["int2", "int4", "uint4", "int8", "uint8", "int16"]
OPTIMIZED = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


def thinned(net, shape, dtype):
    return random_array(net.rng, shape, dtype) * (net.rng.random(shape) < 0.15)


def densified(net, x):
    return net.finish(net.op("DENSIFY", [x], net.like(x)))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint8"])
def test_any_sparse_layout(dtype):
    for seed in seeds(25):
        net = Network(dtype, seed, quantized=seed % 2 == 0 or dtype == "uint8")
        rank = pick(net, [1, 2, 3, 4])
        axes = net.rng.permutation(rank)[: net.rng.integers(rank + 1)].tolist()
        blocks = dict(zip(axes, sizes(net, len(axes), 3), strict=True))
        shape = [n * blocks.get(axis, 1) for axis, n in enumerate(sizes(net, rank, 3))]
        order = [*net.rng.permutation(rank), *rank + net.rng.permutation(len(axes))]
        compressed = [*(net.rng.random(rank) < 0.6), *[False] * len(axes)]
        values, index = thinned(net, shape, dtype), pick(net, ["Int32", "Uint16", "Uint8"])
        x = sparse(net, values, order, compressed, blocks, index, **net.coding())
        assert_close(neurun.load(densified(net, x)).run(), [values])


@pytest.mark.parametrize(
    ("order", "compressed", "blocks"),
    [([0, 1], [0, 1], {}), ([1, 0], [1, 1], {}), ([0, 1, 2, 3], [0, 1, 0, 0], {0: 2, 1: 4})],
)
def test_densify_like_litert(order, compressed, blocks):
    net = Network()
    x = sparse(net, thinned(net, (6, 8), "float32"), order, compressed, blocks)
    assert_like_litert(densified(net, x), [])


@pytest.mark.parametrize(("kind", "block"), [("float32", 4), ("int8", 16)])
def test_sparse_fully_connected(kind, block):
    net = Network()
    values = thinned(net, (8, 64), kind)
    values[values == -128], values[::2, 16:48] = 0, 0
    coding = {"scale": 0.01} if kind == "int8" else {}
    w = sparse(net, values, [0, 1, 2], [0, 1, 0], {1: block}, **coding)
    y = net.op("FULLY_CONNECTED", [net.data(3, 64), w, net.fixed(8)], net.result((3, 8)))
    assert_like_litert(net.finish(y), net.feed(), kernels=OPTIMIZED)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda s: setattr(s, "traversalOrder", [0, 0, 2]), "traversal order"),
        (lambda s: s.dimMetadata.pop(), "traversal order"),
        (lambda s: setattr(s, "blockMap", [2]), "do not divide axis 2"),
        (lambda s: setattr(s.dimMetadata[2], "denseSize", 3), "blocks of 3 do not divide"),
        (lambda s: setattr(s.dimMetadata[0], "denseSize", 9), "dense level of 9"),
        (lambda s: s.dimMetadata[1].arraySegments.values.reverse(), "segments"),
        (lambda s: s.dimMetadata[1].arrayIndices.values.pop(), "segments"),
        (lambda s: setattr(s.dimMetadata[1].arrayIndices, "values", [0, 2]), "outside an axis"),
        (lambda s: setattr(s.dimMetadata[1], "format", 0), "needs 32 bytes"),
    ],
)
def test_damaged_sparsity(damage, cause):
    net = Network()
    x = sparse(net, np.float32([[1, 2, 0, 0], [0, 0, 3, 0]]), [0, 1, 2], [0, 1, 0], {1: 2})
    damage(table(net, x).sparsity)
    with pytest.raises(neurun.ModelError, match=cause):
        neurun.load(densified(net, x))


def block_weights(net, shape, kind):
    """Blocks of any shape, ragged at the ends, whose parameters may broadcast."""
    block = [pick(net, [1, 2, 5, 16, size]) for size in shape]
    counts = [-(-size // extent) for size, extent in zip(shape, block, strict=True)]
    values = random_integers(net.rng, shape, kind)
    step = 0.3 / max(np.abs(values.astype(int)).max(), 1)

    def grid():
        return [pick(net, [count, count, 1]) for count in counts]

    scales = (net.rng.uniform(0.5, 1, grid()) * step).astype(pick(net, ["f4", "f2", bfloat16]))
    zeros = [
        None,
        net.rng.uniform(-1, 1, grid()).astype("f4"),
        net.rng.integers(0, 2, grid(), "i4"),
    ]
    return in_blocks(net, store(net, values, kind), scales, pick(net, zeros), shape=block)


@pytest.mark.parametrize("kind", KINDS)
def test_dequantize_and_look_up_blocks(kind):
    for seed in seeds(4):
        net = Network(seed=seed)
        w = block_weights(net, (9, *sizes(net, pick(net, [1, 2]), 12)), kind)
        whole = net.op("DEQUANTIZE", [w], net.tensor(w.shape))
        rows = net.tensor((5, *w.shape[1:]), pick(net, ["float32", "float16"]))
        net.op("EMBEDDING_LOOKUP", [net.input([5], "int32"), w], rows)
        assert_like_litert(net.finish(whole, rows), [net.rng.integers(0, 9, 5, "int32")])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("data", "output"),
    [("float32",) * 2, ("float16",) * 2, ("int8",) * 2, ("int8", "float32"), ("int8", "float16")],
)
def test_fully_connected_in_blocks(kind, data, output):
    for seed in seeds(2):
        net = Network(data, seed)
        units, depth = sizes(net, 2, 40, 2)
        bias = net.constant(net.rng.normal(size=units), output)
        if output == "int8":
            scale = net.rng.uniform(0.001, 0.002, pick(net, [1, units]))
            bias = net.constant(net.rng.integers(-500, 500, units), "int32", scale=scale)
        y = net.op(
            "FULLY_CONNECTED",
            [
                net.data(7, depth),
                block_weights(net, (units, depth), kind),
                pick(net, [bias, bias, None]),
            ],
            net.result((7, units), output),
            "FullyConnectedOptions",
            asymmetricQuantizeInputs=pick(net, [False, True]),
            fusedActivationFunction=ACTIVATIONS[activation(net)],
        )
        assert_like_litert(net.finish(y), net.feed())


@pytest.mark.parametrize("output", ["int8", "float32"])
def test_batch_matmul_in_blocks(output):
    for seed in seeds(6):
        net, adjoint = Network("int8", seed), bool(seed % 2)
        w = block_weights(net, (2, 6, 20) if adjoint else (2, 20, 6), pick(net, KINDS))
        y = net.result((2, 3, 6), output)
        net.op("BATCH_MATMUL", [net.data(3, 20), w], y, "BatchMatMulOptions", adjY=adjoint)
        assert_like_litert(net.finish(y), net.feed())


def test_blocks_given_by_size():
    net, units = Network(), 1100  # enough for several tiles
    values, scales = (
        random_integers(net.rng, (units, 128), "int4"),
        net.rng.uniform(0.01, 0.02, 4 * units),
    )
    w = in_blocks(net, store(net, values, "int4"), scales.astype("float16"), size=32)
    dense = net.op(
        "FULLY_CONNECTED", [net.data(3, 128), w, net.fixed(units)], net.result((3, units))
    )
    ids = net.constant([units - 1, 0, 7], "int32")
    rows = net.op("EMBEDDING_LOOKUP", [ids, w], net.result((3, 128)))
    assert_like_litert(net.finish(dense, rows), net.feed(), kernels=OPTIMIZED)


def with_spec(net, spec, kind="int2"):
    inputs = [net.data(50, 96), weights(net, (8, 96), 0, kind), net.fixed(8)]
    options = {"quantSpec": list(flexbuffers.Dumps(spec)), "fusedActivationFunction": 1}
    y = net.op("FULLY_CONNECTED", inputs, net.result((50, 8)), "FullyConnectedOptions", **options)
    return net.finish(y)


@pytest.mark.parametrize("name", ["int2_fp32_int4_e8m0_drq", "cint2_fp32_int4_e8m0_drq"])
@pytest.mark.parametrize("dilation", [0.0, 0.5, 1.5])
def test_four_bit_data_by_two_bit_weights(name, dilation):
    for seed in seeds(2):
        net = Network(seed=seed)
        model, (x,) = with_spec(net, {"spec": name, "act_dilation": dilation}), net.feed()
        x[0, :32], x[1] = 0, np.arange(96) % 29 / 2 - 7  # an empty block, and ties
        assert_like_litert(model, [x])


@pytest.mark.parametrize(
    ("spec", "kind", "cause"),
    [
        ({"spec": "other"}, "int2", "unknown quant_spec 'other'"),
        ([1, 2], "int2", "lacks a spec"),
        ({"spec": "int2_fp32_int4_e8m0_drq", "act_dilation": -1.0}, "int2", "act_dilation of -1"),
        ({"spec": "int2_fp32_int4_e8m0_drq", "act_dilation": 0.0}, "int4", "2-bit weights"),
    ],
)
def test_unusable_quant_spec(spec, kind, cause):
    with pytest.raises(neurun.Error, match=cause):
        neurun.load(with_spec(Network(), spec, kind))


def dequantized(net, x):
    return net.finish(net.op("DEQUANTIZE", [x], net.tensor(x.shape)))


@pytest.mark.parametrize(
    ("axes", "size", "grid"),
    [([0, 2], 0, (2, 1, 4)), ([0, 1], 0, (2, 3, 1)), ([0, 1], 2, (2, 3, 2))],
)
def test_scales_along_several_axes(axes, size, grid):
    net = Network()
    values, scales = random_integers(net.rng, (2, 3, 4), "int8"), net.rng.random(grid, "float32")
    zeros = net.rng.integers(-5, 5, grid, "int32")
    x = in_blocks(net, net.constant(values), scales.squeeze(), zeros.squeeze(), size, axes=axes)
    expected = (values - zeros.repeat(size or 1, 2)) * scales.repeat(size or 1, 2)
    assert_close(neurun.load(dequantized(net, x)).run(), [expected.astype("float32")])


@pytest.mark.parametrize(
    ("scales", "blocks", "cause"),
    [
        (np.ones(3), {"size": 2}, r"has \[2, 2\] blocks"),
        (np.ones(4), {"size": 0}, r"cannot have blocks of \[1, 0\]"),
        (np.ones(4), {"shape": [2]}, r"cannot have blocks of \[2\]"),
        (np.ones(2), {"axes": [2]}, r"along axes \[2\]"),
        (np.full(4, np.nan), {"size": 2}, "must hold finite"),
    ],
)
def test_damaged_blocks(scales, blocks, cause):
    net = Network()
    x = in_blocks(net, net.constant(np.ones((2, 4)), "int8"), scales, **blocks)
    with pytest.raises(neurun.ModelError, match=cause):
        neurun.load(dequantized(net, x))


def test_too_few_packed_bytes():
    net = Network()
    x = store(net, np.ones(5, "int8"), "int4", scale=1)
    table(net, x).shape = [7]
    with pytest.raises(neurun.ModelError, match="needs 4 bytes, and its buffer has 3"):
        neurun.load(dequantized(net, x))


CUSTOM = schema.QuantizationParametersT(detailsType=1, details=schema.CustomQuantizationT([1]))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"externalBuffer": 1}, "is in an external buffer"),
        ({"type": 99}, "has the unsupported type TensorType 99"),
        ({"quantization": CUSTOM}, "has custom quantisation"),
    ],
)
def test_storage_that_is_refused_by_name(fields, cause):
    net = Network()
    x = net.constant([1], "int8", name="w")
    vars(table(net, x)).update(fields)
    with pytest.raises(neurun.UnsupportedError, match=f"tensor 'w' {cause}"):
        neurun.load(dequantized(net, x))
