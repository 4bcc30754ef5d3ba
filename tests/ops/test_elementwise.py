"""Elementwise ops on floats, plain integers, truth values and strings."""

import math
import operator

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")
import numpy as np
import pytest
from scipy import special

import neurun
from neurun.ir import ops
from neurun_cpu.reference.registry import IMPLEMENTATIONS
from support.builder import ACTIVATIONS, ModelBuilder
from support.network import random_array
from support.oracle import assert_close, assert_like_litert, litert
from support.seeds import seeds

COMPARISONS = {
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
}
# What each op means, on float64 arrays or on object arrays of Python's unbounded integers.
UNARY = {
    "ABS": abs,
    "NEG": operator.neg,
    "SIGN": np.sign,
    "SQUARE": lambda x: x**2,
    "SQRT": np.sqrt,
    "RSQRT": lambda x: np.sqrt(x) ** -1,
    "EXP": np.exp,
    "LOG": np.log,
    "SIN": np.sin,
    "COS": np.cos,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "ROUND": np.round,
    "RELU": lambda x: x.clip(0),
    "RELU6": lambda x: x.clip(0, 6),
    "RELU_N1_TO_1": lambda x: x.clip(-1, 1),
    "RELU_0_TO_1": lambda x: x.clip(0, 1),
    "LEAKY_RELU": lambda x: np.maximum(x, x / 4),
    "ELU": lambda x: x.clip(0) + np.expm1(x.clip(None, 0)),
    "GELU": lambda x: x * special.ndtr(x),
    "HARD_SWISH": lambda x: x * (x / 6 + 0.5).clip(0, 1),
    "LOGISTIC": special.expit,
    "TANH": np.tanh,
    "FAKE_QUANT": lambda x: np.floor(x.clip(-1, 2.75) * 4 + 0.5) / 4,
    "BUCKETIZE": lambda x: sum(~(x < limit) for limit in (-1, 0, 0, 2.5)),
    "LOGICAL_NOT": np.logical_not,
}
BINARY = {
    **COMPARISONS,
    **dict.fromkeys(["ADD", "ADD_N", "STABLEHLO_ADD"], operator.add),
    **dict.fromkeys(["MUL", "STABLEHLO_MULTIPLY"], operator.mul),
    **dict.fromkeys(["MAXIMUM", "STABLEHLO_MAXIMUM"], np.maximum),
    **dict.fromkeys(["MINIMUM", "STABLEHLO_MINIMUM"], np.minimum),
    **dict.fromkeys(["LOGICAL_AND", "STABLEHLO_AND"], operator.and_),
    "SUB": operator.sub,
    "DIV": lambda a, b: abs(a) // abs(b) * np.sign(a * b) if a.dtype == object else a / b,
    "FLOOR_DIV": lambda a, b: a // b if a.dtype == object else np.floor(a / b),
    "FLOOR_MOD": operator.mod,
    "POW": operator.pow,
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) ** 2,
    "ATAN2": np.arctan2,
    "PRELU": lambda x, alpha: x * np.where(x >= 0, 1, alpha),
    "LOGICAL_OR": operator.or_,
    "BITWISE_XOR": operator.xor,
    "RIGHT_SHIFT": operator.rshift,
    "STABLEHLO_SHIFT_LEFT": operator.lshift,
}
MEANINGS = UNARY | BINARY
OPTIONS = {
    "LEAKY_RELU": {"alpha": 0.25},
    "FAKE_QUANT": {"min": -1.0, "max": 2.75, "numBits": 4},
    "BUCKETIZE": {"boundaries": [-1, 0, 0, 2.5]},
    **{name: {} for name in ("ADD", "SUB", "MUL", "DIV", "GELU")},
}
LITERT_INTEGERS = {
    **dict.fromkeys(["DIV", "POW", "SIGN", "SQUARED_DIFFERENCE", "ADD_N"], "int32"),
    **dict.fromkeys(["ADD", "MUL", *COMPARISONS], "int16 int32 int64"),
    **dict.fromkeys(["SUB", "BUCKETIZE"], "int32 int64"),
    **dict.fromkeys(["NEG", "FLOOR_MOD", "MAXIMUM", "MINIMUM"], "int8 int16 int32 int64"),
    **dict.fromkeys(["FLOOR_DIV", "STABLEHLO_SHIFT_LEFT"], "int8 int16 int32"),
    **dict.fromkeys(["BITWISE_XOR", "RIGHT_SHIFT"], "int8 int16 int32 uint8 uint16 uint32"),
    **dict.fromkeys(["LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"], "bool"),
    **dict.fromkeys(["STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_AND"], "bool int32 uint8"),
    "ABS": "int16 int32",
}


def declared(name):
    return sorted(IMPLEMENTATIONS[ops.BUILTINS[name]])


FLOAT_OPS = [name for name in MEANINGS if "float32" in declared(name)]


def result_type(name, dtype):
    return "bool" if name in COMPARISONS else "int32" if name == "BUCKETIZE" else dtype


def model(name, arrays, fixed=(), coding=None, dtype=None, **fields):
    """The file, and the arrays that are not among its `fixed` constants."""
    net, coding = ModelBuilder(), coding or {}
    inputs = [
        net.constant(x, **coding) if i in fixed else net.input(x.shape, x.dtype, **coding)
        for i, x in enumerate(arrays)
    ]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    output = net.tensor(shape, dtype or result_type(name, arrays[0].dtype), **coding)
    table = name.title().replace("_", "") + "Options" if name in OPTIONS else None
    net.op(name, inputs, output, table, **OPTIONS.get(name, {}) | fields)
    return net.finish(output), [x for i, x in enumerate(arrays) if i not in fixed]


def run(name, *arrays, backend="reference", **options):
    file, feed = model(name, arrays, **options)
    return neurun.load(file, backends=backend, threads=1).run(*feed)[0]


def shapes(rng, name):
    shape = (*rng.integers(1, 4, rng.integers(4)).tolist(), int(rng.integers(5, 40)))
    if name in UNARY:
        return [shape]
    if name in ("ADD_N", "ATAN2") or name.startswith("STABLEHLO"):
        return [shape, shape]
    other = tuple(int(rng.choice([size, size, 1])) for size in shape)[rng.integers(5) :]
    return [shape, other] if name == "PRELU" or rng.random() < 0.5 else [other, shape]


def operands(rng, name, dtype, limit=None):
    """Values that the op is defined on, with ties among them. Integers are within any `limit`."""
    dtype = np.dtype(dtype)
    arrays = [
        random_array(rng, x, "int64" if dtype == "uint64" else dtype) for x in shapes(rng, name)
    ]
    if dtype.kind in "fV":
        arrays = [np.where(rng.random(x.shape) < 0.3, np.ceil(x * 4) / 2, x * 3) for x in arrays]
    elif dtype.kind in "iu":
        arrays = [np.where(rng.random(x.shape) < 0.3, x % 3, x) for x in arrays]
        arrays = [np.fmod(x, limit) if limit else x for x in arrays]
        if name == "POW" or "SHIFT" in name:
            arrays[1] = arrays[1] % (4 if limit else 8)
    if "DIV" in name or "MOD" in name:
        arrays[1] = np.where(arrays[1] == 0, np.ones_like(arrays[1]), arrays[1])
    return [np.asarray(x).astype(dtype) for x in arrays]


def meaning(name, *arrays):
    dtype = np.dtype(result_type(name, arrays[0].dtype))
    wide = {"f": float, "V": float, "c": complex}.get(arrays[0].dtype.kind, object)
    with np.errstate(all="ignore"):
        exact = MEANINGS[name](*(x.astype(wide) for x in np.broadcast_arrays(*arrays)))
        if dtype.kind in "iu":
            return (np.asarray(exact, object) % 2**64).astype(np.uint64).astype(dtype)
        return np.asarray(exact).astype(dtype)


@pytest.mark.parametrize("name", MEANINGS)
@pytest.mark.parametrize("seed", seeds(1))
def test_every_declared_type_has_the_ops_meaning(name, seed):
    rng, op = np.random.default_rng(seed), ops.BUILTINS[name]
    for type_name in declared(name):
        quantized = type_name.startswith("q")
        if quantized and not getattr(op, "ignores_scales", True):
            continue
        arrays = operands(rng, name, "O" if type_name == "string" else type_name.lstrip("q"))
        actual = run(name, *arrays, coding={"scale": 0.1} if quantized else None)
        assert_close([actual], [meaning(name, *arrays)])


@pytest.mark.parametrize("name", MEANINGS)
@pytest.mark.parametrize("seed", seeds(2))
def test_like_litert(name, seed):
    rng = np.random.default_rng(seed)
    dtypes = LITERT_INTEGERS.get(name, "").split() + ["float32"] * (name in FLOAT_OPS)
    dtypes += {"EQUAL": ["O", "bool"], "NOT_EQUAL": ["O", "bool"], "MUL": ["complex64"]}.get(
        name, []
    )
    kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES" if "STABLEHLO" in name else "BUILTIN_REF"
    for dtype in dtypes:
        arrays, fields = operands(rng, name, dtype, limit=100), {}
        if name in ("ADD", "SUB", "MUL", "DIV") and dtype != "complex64":
            fields["fusedActivationFunction"] = rng.choice(list(ACTIVATIONS.values()))
        elif name == "GELU":
            fields["approximate"] = bool(seed % 2)
        elif name == "FAKE_QUANT":
            low = rng.uniform(-4, 1)
            fields = {"min": low, "max": low + rng.uniform(1, 6), "numBits": rng.integers(2, 17)}
        elif dtype == "O":  # LiteRT's Python bindings garble a scalar string
            arrays = list(map(np.atleast_1d, arrays))
        elif name == "ADD_N":
            arrays += arrays[: rng.integers(3)]
        elif name == "POW" and dtype == "float32":
            arrays[0] = abs(arrays[0]) + np.float32(0.5)
        file, feed = model(name, list(map(np.asarray, arrays)), fixed=[1] * (seed % 2), **fields)
        assert_like_litert(file, feed, kernels=kernels)


@pytest.mark.parametrize("name", FLOAT_OPS)
def test_nan_and_infinity_propagate(name):
    values = np.float32([np.nan, np.inf, -np.inf, 0, 0.5, -2])
    arrays = [values] if name in UNARY else [x.copy() for x in np.meshgrid(values, values)]
    expected = meaning(name, *arrays)
    for backend, fixed in [("reference", ()), ("cpu", ()), ("reference", (0, 1))]:
        assert_close([run(name, *arrays, backend=backend, fixed=fixed)], [expected])


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_exp_of_nan_is_nan(backend):
    result = run("EXP", np.float32([np.nan, np.inf, -np.inf, 100, -200]), backend=backend)
    np.testing.assert_array_equal(result, [np.nan, np.inf, 0, np.inf, 0])


@pytest.mark.parametrize("name", MEANINGS)
def test_scalars_empty_tensors_and_high_ranks(name):
    for dtype in {"float32", "int32", "bool"} & set(declared(name)):
        for shape in [(), (2, 0, 3), (2, 1, 2, 1, 1, 2, 1, 2, 2)]:
            arrays = [np.full(shape, 2, dtype)] * (1 if name in UNARY else 2)
            expected = meaning(name, *(x.ravel() for x in arrays)).reshape(shape)
            assert_close([run(name, *arrays)], [expected])


def test_small_results_keep_their_precision():
    x = np.concatenate([np.linspace(-12, 12, 2001), [-1e-10, 1e-10]], dtype=np.float32)
    erfc = ops.NumpyPrimitives().erfc(x.clip(None, 9))
    np.testing.assert_allclose(erfc, special.erfc(x.clip(None, 9).astype(float)), rtol=2**-23)
    for name in ("ELU", "LOGISTIC", "TANH", "GELU"):
        np.testing.assert_allclose(run(name, x), meaning(name, x), rtol=2e-5)


def test_floor_div_does_not_round_its_quotient_up():
    file, feed = model("FLOOR_DIV", [np.float32([1, 1, -1]), np.float32([0.1, 0.2, 0.1])])
    assert litert(file, *feed)[0].tolist() == [9, 4, -10]
    assert_like_litert(file, feed)


def test_the_lowest_integer_over_minus_one_wraps_round():
    lowest, minus_one = np.int32([-(2**31)]), np.int32([-1])
    results = [run(name, lowest, minus_one)[0] for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD")]
    assert results == [-(2**31), -(2**31), 0]


def test_shifts_beyond_the_width():
    values, counts = np.int32([-77]), np.int32([-1, 0, 1, 31, 32, 100])
    file, feed = model("RIGHT_SHIFT", [values, counts])
    assert_like_litert(file, feed)
    assert run("STABLEHLO_SHIFT_LEFT", values, counts).tolist() == [0, -77, -154, -(2**31), 0, 0]


def test_fake_quant_with_a_narrow_range():
    x = np.float32([-9, -0.6, 0.4, 9])
    assert run("FAKE_QUANT", x, min=-1, max=1, numBits=2, narrowRange=True).tolist() == [
        -1,
        -1,
        0,
        1,
    ]


@pytest.mark.parametrize("name", ["DIV", "FLOOR_DIV", "FLOOR_MOD"])
def test_integers_cannot_divide_by_zero(name):
    with pytest.raises(neurun.InputError, match=r"divisor 't1' .* holds 0"):
        run(name, np.int32([1, 2]), np.int32([1, 0]))


def test_integers_have_no_negative_powers():
    with pytest.raises(neurun.InputError, match=r"exponent 't1' .* holds -3"):
        run("POW", np.int32([1, 2]), np.int32([1, -3]))


@pytest.mark.parametrize(
    ("name", "dtypes", "options", "message"),
    [
        ("ADD", "float32 int32", {}, "must have the same type"),
        ("PRELU", "float32 int8", {}, "must have the same type"),
        ("EXP", "float32", {"dtype": "float16"}, "must have the same type"),
        ("LESS", "int32 int32", {"dtype": "int32"}, "must be bool"),
        ("EXP", "int32", {}, "no Exp from int32"),
        ("MUL", "complex64 complex64", {"fusedActivationFunction": 1}, "activation RELU"),
        ("FAKE_QUANT", "float32", {"numBits": 40}, "from 2 to 16 bits"),
        ("FAKE_QUANT", "float32", {"max": -1.0}, "finite and rising"),
        ("FAKE_QUANT", "float32", {"max": math.nan}, "finite and rising"),
        ("BUCKETIZE", "float32", {"boundaries": [2, 1]}, "rising order"),
    ],
)
def test_faulty_models_are_refused(name, dtypes, options, message):
    with pytest.raises((neurun.ModelError, neurun.UnsupportedError), match=message):
        run(name, *(np.ones(2, dtype) for dtype in dtypes.split()), **options)


def test_shapes_that_do_not_broadcast_are_named():
    net = ModelBuilder()
    output = net.op("POW", [net.input([2, 3]), net.input([2])], net.tensor([2, 3]))
    with pytest.raises(neurun.ModelError, match=r"\[2, 3\]\) and 't1' .* do not broadcast"):
        neurun.load(net.finish(output))
