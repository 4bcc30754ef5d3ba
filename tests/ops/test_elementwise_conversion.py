"""Casts, the parts of complex numbers, and choices."""

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")
import numpy as np
import pytest

import neurun
from neurun_cpu.reference.registry import ANY
from support.builder import ModelBuilder
from support.network import random_array
from support.oracle import assert_close, assert_like_litert
from support.seeds import seeds

NUMBERS = sorted(ANY - {"string"})
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"]
LITERT_TYPES = [*INTEGERS, "bool", "float16", "float32", "float64", "complex64"]


def dtype_of(name):
    return np.dtype("O" if name == "string" else name.lstrip("q"))


def coding(name):
    return {"scale": 0.1, "zero_point": 3} if name.startswith("q") else {}


def conversions(op, shape, source, targets):
    net = ModelBuilder()
    x = net.input(shape, dtype_of(source), **coding(source))
    return net.finish(
        *(net.op(op, [x], net.tensor(shape, dtype_of(t), **coding(t))) for t in targets)
    )


def run(model, *feed):
    return neurun.load(model, backends="reference").run(*feed)


@pytest.mark.parametrize("source", LITERT_TYPES)
@pytest.mark.parametrize("seed", seeds(1))
def test_cast_like_litert(source, seed):
    x = random_array(np.random.default_rng(seed), (3, 20), source)
    x = x * 300 if x.dtype.kind in "fc" else x
    assert_like_litert(conversions("CAST", x.shape, source, LITERT_TYPES), [x])


def test_cast_saturates_floats_like_litert():
    edges = [2.0**bits * sign for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)]
    x = np.float32([np.nan, np.inf, -np.inf, -0.9, *edges, *np.nextafter(np.float32(edges), 0)])
    assert_like_litert(conversions("CAST", x.shape, "float32", LITERT_TYPES), [x])


@pytest.mark.parametrize("source", NUMBERS)
def test_cast_keeps_stored_values_between_all_types(source):
    x = np.array([0, 1, 7, 100]).astype(dtype_of(source))
    for target, result in zip(
        NUMBERS, run(conversions("CAST", [4], source, NUMBERS), x), strict=True
    ):
        assert result.dtype == dtype_of(target)
        assert result.tolist() == ([0, 1, 1, 1] if "bool" in (source, target) else [0, 1, 7, 100])


@pytest.mark.parametrize("source", NUMBERS)
def test_bitcast_keeps_the_bytes(source):
    size = dtype_of(source).itemsize
    x = np.frombuffer(bytes([0, 1, 1, 0, 1, 0]) * 8, dtype_of(source)).reshape(3, 16 // size)
    wide, same, narrow = run(
        conversions("BITCAST", x.shape, source, ["complex128", source, "uint8"]), x
    )
    assert wide.tobytes() == same.tobytes() == narrow.tobytes() == x.tobytes()
    assert wide.shape == (x.shape if size == 16 else (3,))
    assert narrow.shape == (x.shape if size == 1 else (*x.shape, size))


@pytest.mark.parametrize("shape", [(2,), (3, 2), (2, 1, 2)])
def test_bitcast_like_litert(shape):
    x = random_array(np.random.default_rng(0), shape, "int16")
    assert_like_litert(conversions("BITCAST", shape, "int16", ["uint8", "uint16", "uint32"]), [x])


@pytest.mark.parametrize("op", ["REAL", "IMAG", "COMPLEX_ABS"])
@pytest.mark.parametrize("types", [("complex64", "float32"), ("complex128", "float64")])
@pytest.mark.parametrize("shape", [(), (3, 4)])
def test_complex_parts(op, types, shape):
    x = random_array(np.random.default_rng(0), shape, types[0])
    assert_like_litert(conversions(op, shape, types[0], types[1:]), [x])


@pytest.mark.parametrize(
    ("op", "source", "target", "message"),
    [
        ("CAST", "float32", "string", "must hold numbers"),
        ("BITCAST", "int8", "int32", "needs a last axis of 4"),
        ("REAL", "float32", "float32", "must be complex"),
        ("IMAG", "complex64", "float64", "must be float32"),
    ],
)
def test_impossible_conversions_are_refused(op, source, target, message):
    with pytest.raises(neurun.ModelError, match=message):
        neurun.load(conversions(op, [3], source, [target]))


def choice(op, shapes, name="float32", condition="bool"):
    net = ModelBuilder()
    inputs = [net.input(shapes[0], condition)]
    inputs += [net.input(shape, dtype_of(name), **coding(name)) for shape in shapes[1:]]
    shape = np.broadcast_shapes(*shapes) if op == "SELECT_V2" else shapes[1]
    return net.finish(net.op(op, inputs, net.like(inputs[1], shape)))


@pytest.mark.parametrize("op", ["SELECT", "SELECT_V2"])
@pytest.mark.parametrize("seed", seeds(12))
def test_select_like_litert(op, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 5, rng.integers(1, 6)).tolist())
    if op == "SELECT":
        shapes = [[(), shape[:1], shape][seed % 3], shape, shape]
    else:
        shapes = [tuple(int(rng.choice([n, n, 1])) for n in shape) for _ in range(3)]
        shapes[seed % 3] = shapes[seed % 3][rng.integers(3) :]
    name = [*LITERT_TYPES, "qint8", "qint16"][rng.integers(len(LITERT_TYPES) + 2)]
    dtypes = ["bool", dtype_of(name), dtype_of(name)]
    feed = [random_array(rng, *x) for x in zip(shapes, dtypes, strict=True)]
    assert_like_litert(choice(op, shapes, name), feed)


@pytest.mark.parametrize("name", sorted(ANY))
def test_select_takes_rows_and_its_successor_columns(name):
    values = [b"a", b"b"] if name == "string" else [0, 1]
    a, b = (np.array([[value] * 2] * 2).astype(dtype_of(name)) for value in values)
    by_row = np.stack([a[0], b[0]])
    for op, expected in [("SELECT", by_row), ("SELECT_V2", by_row.T)]:
        model = choice(op, [(2,), (2, 2), (2, 2)], name)
        assert_close(run(model, np.array([True, False]), a, b), [expected])


def test_select_mixes_scalars_and_single_values():
    feed = [np.array([False]), np.array(1, np.float32), np.array(2, np.float32)]
    assert_like_litert(choice("SELECT", [(1,), (), ()]), feed)


@pytest.mark.parametrize(
    ("shapes", "condition", "message"),
    [
        ([(3,), (2, 3), (2, 3)], "bool", "fits neither"),
        ([(2, 3), (2, 3), (3,)], "bool", "must have the same shape"),
        ([(3,), (3,), (3,)], "int32", "must be bool"),
    ],
)
def test_faulty_selects_are_refused(shapes, condition, message):
    with pytest.raises(neurun.ModelError, match=message):
        neurun.load(choice("SELECT", shapes, condition=condition))
