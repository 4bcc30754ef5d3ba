"""Embedding tables, and the conversions of quantised tensors."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ml_dtypes import bfloat16

import neurun
from neurun_cpu.reference.registry import ANY, STRINGS
from support.cases import pick, sizes
from support.network import Network
from support.oracle import assert_close, assert_like_litert
from support.seeds import seeds
from support.weights import PACKED, random_integers, store, table, weights


def lookup(net, source, output_dtype, **coding):
    output = net.tensor((6, *source.shape[1:]), output_dtype, **coding)
    return net.finish(net.op("EMBEDDING_LOOKUP", [net.input([6], "int32"), source], output))


@pytest.mark.parametrize("name", sorted(ANY - STRINGS))
def test_lookup_copies_rows(name):
    net, ids = Network(), np.int32([3, 0, 0, 4, 1, 3])
    dtype = bfloat16 if name == "bfloat16" else name.removeprefix("q")
    values = net.rng.integers(0, 100, (5, 2, 3)).astype(dtype)
    coding = {"scale": 0.5} if name.startswith("q") else {}
    model = lookup(net, net.constant(values, **coding), dtype, **coding)
    assert_close(neurun.load(model).run(ids), [values[ids]])


@pytest.mark.parametrize("kind", ["int8", "uint8", "int4", "int2"])
@pytest.mark.parametrize("output", ["float32", "float16"])
def test_lookup_dequantizes(kind, output):
    for seed in seeds(4):
        net = Network(seed=seed)
        shape = (9, *sizes(net, pick(net, [0, 1]), 3), pick(net, [4, 12]))
        model = lookup(net, weights(net, shape, 0, kind, per_channel=seed % 2), output)
        assert_like_litert(model, [net.rng.integers(0, 9, 6, "int32")])


@pytest.mark.parametrize("bad", [-1, 5])
def test_lookup_out_of_range(bad):
    net = Network()
    session = neurun.load(lookup(net, net.fixed(5, 2), "float32"))
    with pytest.raises(neurun.InputError, match=f"id {bad} is out of range.* 0 to 4"):
        session.run(np.int32([0, 1, bad, 2, 3, 4]))


def sparse_lookup(net, combiner, dense_shape, count):
    inputs = [
        net.input([count], "int32"),
        net.input([count, len(dense_shape)], "int32"),
        net.constant(dense_shape, "int32"),
        net.data(count),
        net.fixed(7, *sizes(net, pick(net, [1, 2]), 4)),
    ]
    options = {"options": "EmbeddingLookupSparseOptions", "combiner": combiner}
    return net.finish(net.op("EMBEDDING_LOOKUP_SPARSE", inputs, net.result((1,)), **options))


@pytest.mark.parametrize("combiner", ["SUM", "MEAN", "SQRTN"])
def test_sparse_lookup(combiner):
    for seed in seeds(8):
        net = Network(seed=seed)
        shape = sizes(net, pick(net, [1, 2, 3]), 4, 2)
        present = net.rng.random(shape) < 0.4
        present.flat[-1] = True
        indices = np.argwhere(present).astype("int32", order="C")
        count = len(indices)
        model = sparse_lookup(net, getattr(schema.CombinerType, combiner), shape, count)
        ids, factors = net.rng.integers(0, 7, count, "int32"), net.rng.uniform(0.5, 2, count)
        assert_like_litert(model, [ids, indices, factors.astype("float32")])


def test_sparse_lookup_out_of_range():
    session = neurun.load(sparse_lookup(Network(), 0, (3, 2), 1))
    with pytest.raises(neurun.InputError, match=r"index 3 is out of range.* 0 to 2"):
        session.run(np.int32([0]), np.int32([[3, 0]]), np.float32([1]))


def coded(net, make, shape, kind, per_channel=False):
    if kind.startswith("float"):
        return make(shape, kind)
    axis = int(net.rng.integers(len(shape))) if per_channel else 0
    step = {"int16": 1e-4, "uint16": 1e-4, "int32": 2e-8}.get(kind, 0.03)
    scale = net.rng.uniform(0.5, 2, shape[axis] if per_channel else 1) * step
    zero_point = 0 if kind == "int16" else int(net.rng.integers(2))
    tensor = make(shape, PACKED.get(kind, [kind])[0], scale, zero_point, axis)
    table(net, tensor).type = getattr(schema.TensorType, kind.upper())
    return tensor


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *((a, b) for a in ("float32", "float16") for b in ("int8", "uint8", "int16")),
        *((a, b) for a in ("float32", "float16") for b in ("int4", "uint4")),
        *[("int8", "int16"), ("uint8", "int16"), ("int32", "int8"), ("int32", "int16")],
        *[("int16", "int8"), ("int16", "int16"), ("int16", "int32")],
    ],
)
def test_quantize(source, target):
    for seed in seeds(2):
        net, shape = Network(seed=seed), (3, 5, 40)
        per_channel = seed % 2 and source.startswith("float") and target not in PACKED
        x = coded(net, net.input, shape, source)
        y = net.op("QUANTIZE", [x], coded(net, net.tensor, shape, target, per_channel))
        if target in PACKED:  # LiteRT cannot return it
            y = net.op("DEQUANTIZE", [y], net.tensor(shape))
        assert_like_litert(net.finish(y), net.feed())


def test_requantize_fills_32_bits_and_saturates():
    net = Network()
    y = net.op("QUANTIZE", [net.input([3], "int16", 1.0)], net.tensor([3], "int32", 2**-17))
    (result,) = neurun.load(net.finish(y)).run(np.int16([16000, -16000, 20000]))
    assert result.tolist() == [16000 << 17, -16000 << 17, 2**31 - 1]


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16", "int4", "uint4", "int2"])
def test_dequantize(kind):
    for seed in seeds(4):
        net = Network(seed=seed)
        shape, axis = sizes(net, 3, 5, 2), int(net.rng.integers(3))
        count = shape[axis] if seed % 2 and kind != "int16" else 1
        values, scale = random_integers(net.rng, shape, kind), net.rng.uniform(0.1, 1, count)
        x = store(net, values, kind, scale=scale, axis=axis)
        if kind != "int16":
            table(net, x).quantization.zeroPoint = net.rng.integers(0, 2, count).tolist()
        assert_like_litert(net.finish(net.op("DEQUANTIZE", [x], net.tensor(shape))), [])


@pytest.mark.parametrize(
    ("kind", "stored", "reals"),
    [
        ("FLOAT8_E4M3FN", np.uint8([0x38, 0xC4, 0x7E, 0x01]), [1, -3, 448, 2**-9]),
        ("FLOAT8_E5M2", np.uint8([0x3C, 0xC2, 0x7C, 0x01]), [1, -3, np.inf, 2**-16]),
        ("BFLOAT16", np.uint16([0x3F80, 0xC040]), [1, -3]),
        ("FLOAT16", np.uint16([0x3C00, 0xC200]), [1, -3]),
        ("FLOAT32", np.float32([1, -3]), [1, -3]),
        ("FLOAT64", np.float64([1, -3]), [1, -3]),
        ("UINT16", np.uint16([0, 65535]), [-0.5, 32767]),
        ("INT32", np.int32([0, 2**25 + 1]), [-0.5, 2**24]),
    ],
)
def test_dequantize_worked_by_hand(kind, stored, reals):
    net = Network()
    x = net.constant(stored, **({"scale": 0.5, "zero_point": 1} if "INT" in kind else {}))
    table(net, x).type = getattr(schema.TensorType, kind)
    model = net.finish(net.op("DEQUANTIZE", [x], net.tensor(x.shape)))
    assert neurun.load(model).run()[0].tolist() == reals


def test_a_new_shape_must_suit_the_scales():
    net = Network()
    y = net.op("QUANTIZE", [net.data(2, 3)], net.tensor((2, 3), "int8", [1, 2, 3], axis=1))
    with pytest.raises(neurun.Error, match=r"3 scales along axis 1.* does not suit \[2, 4\]"):
        neurun.load(net.finish(y)).run(np.zeros((2, 4), "float32"))
