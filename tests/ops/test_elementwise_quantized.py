"""Quantised elementwise ops: bit for bit like LiteRT, or else close to the real numbers."""

import numpy as np
import pytest
from scipy import special

import neurun
from neurun.ir import fixed_functions
from support.builder import ACTIVATIONS, ModelBuilder
from support.network import random_array
from support.oracle import assert_like_litert, litert
from support.seeds import seeds

ALL, SIGNED, BYTES = "int8 uint8 int16", "int8 int16", "int8 uint8"
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
UNARY = {
    **dict.fromkeys(["RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH"], ALL),
    **dict.fromkeys(["ABS", "SQRT", "RSQRT", "EXP", "LOG", "NEG"], SIGNED),
    **dict.fromkeys(["RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "GELU"], BYTES),
    "ELU": "int8",
}
BINARY = {
    **dict.fromkeys(["ADD", "SUB", "MUL", "DIV", "PRELU", "MAXIMUM", "MINIMUM", *COMPARISONS], ALL),
    "SQUARED_DIFFERENCE": "int8",
}


def cases(types):
    return [(name, dtype) for name in types for dtype in types[name].split()]


def coding(rng, dtype, low=0.005, high=0.1):
    scale = float(np.float32(np.exp(rng.uniform(np.log(low), np.log(high)))))
    if dtype == "int16":
        return dtype, scale / 256, 0
    return dtype, scale, int(random_array(rng, (), dtype))


def every_value(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def model(name, feed, codings, result, **fields):
    """Each coding is a dtype, a scale and a zero point."""
    net = ModelBuilder()
    inputs = [net.input(x.shape, *c) for x, c in zip(feed, codings, strict=True)]
    output = net.tensor(np.broadcast_shapes(*(x.shape for x in feed)), *result)
    table = name.title().replace("_", "") + "Options" if fields else None
    return net.finish(net.op(name, inputs, output, table, **fields))


def run(name, feed, *codings, **fields):
    return neurun.load(model(name, feed, *codings, **fields), backends="reference").run(*feed)[0]


@pytest.mark.parametrize(("name", "dtype"), cases(UNARY))
@pytest.mark.parametrize("seed", seeds(3))
def test_unary_ops_on_every_value(name, dtype, seed):
    rng = np.random.default_rng(seed)
    source, result, x = coding(rng, dtype, high=0.05), coding(rng, dtype), every_value(dtype)
    if name in ("LOGISTIC", "TANH") and dtype == "int16":
        result = (dtype, 2**-15, 0)
    elif name == "LOGISTIC":
        result = (dtype, 1 / 256, np.iinfo(dtype).min)
    elif "SQRT" in name:
        x = x[x >= source[2]]
    options = {"LEAKY_RELU": {"alpha": rng.uniform(-1, 2)}, "GELU": {"approximate": seed % 2}}
    assert_like_litert(model(name, [x], [source], result, **options.get(name, {})), [x])


@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("power", [-8, -11, -12, -13])
def test_sigmoids_on_scales_that_are_powers_of_two(name, power):
    x = every_value("int16")
    assert_like_litert(model(name, [x], [("int16", 2.0**power, 0)], ("int16", 2**-15, 0)), [x])


@pytest.mark.parametrize("seed", seeds(4))
def test_wide_gelu(seed):
    """LiteRT's knots come from the C library's erfcf and tanhf, whose last bit is not fixed."""
    rng, x = np.random.default_rng(seed), every_value("int16")
    codings = [coding(rng, "int16")], coding(rng, "int16")
    (expected,) = litert(model("GELU", [x], *codings, approximate=seed % 2), x)
    errors = run("GELU", [x], *codings, approximate=seed % 2).astype(int) - expected
    assert abs(errors).max() <= 1
    assert np.count_nonzero(errors) <= 3 * 256  # what three knots reach


@pytest.mark.parametrize(("name", "dtype"), cases(BINARY))
@pytest.mark.parametrize("seed", seeds(3))
def test_binary_ops(name, dtype, seed):
    rng, fields = np.random.default_rng(seed), {}
    codings = [
        coding(rng, dtype),
        coding(rng, "int8" if (name, dtype) == ("PRELU", "int16") else dtype),
    ]
    result = ("bool",) if name in COMPARISONS else coding(rng, dtype, low=0.02)
    shapes = [(3, 4, 200), [(3, 4, 200), (4, 1), (3, 1, 200)][seed % 3]]
    a, b = (random_array(rng, shape, c[0]) for shape, c in zip(shapes, codings, strict=True))
    if name in ("ADD", "SUB", "MUL", "DIV"):
        fields["fusedActivationFunction"] = rng.choice(list(ACTIVATIONS.values()))
    if name == "DIV":  # LiteRT overflows on a quotient of 2**31 steps
        b[abs(b.astype(int) - codings[1][2]) < (8 if dtype == "int16" else 1)] = codings[1][2] ^ 64
    elif name in COMPARISONS:  # near ties
        steps = (b.astype(int) - codings[1][2]) * codings[1][1] / codings[0][1] + codings[0][2]
        near = np.rint(steps).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        a = np.where(rng.random(a.shape) < 0.5, near, a).astype(dtype)
    assert_like_litert(model(name, [a, b], codings, result, **fields), [a, b])


@pytest.mark.parametrize("name", ["ADD", "SUB"])
@pytest.mark.parametrize("powers", [(-11, -11), (-11, -12), (-15, -11)])
@pytest.mark.parametrize("only_shifts", [True, False])
def test_sums_on_scales_that_are_powers_of_two(name, powers, only_shifts):
    feed = list(random_array(np.random.default_rng(0), (2, 999), "int16"))
    codings = [("int16", 2.0**power, 0) for power in (*powers, -11)]
    assert_like_litert(model(name, feed, codings[:2], codings[2], potScaleInt16=only_shifts), feed)


@pytest.mark.parametrize("result", [("int8", 2**-7, 0), ("uint8", 2**-7, 128)])
def test_mul_from_16_bits_to_8(result):
    feed = list(random_array(np.random.default_rng(0), (2, 9999), "int16"))
    codings = [("int16", 2**-15, 0)] * 2
    assert_like_litert(model("MUL", feed, codings, result, fusedActivationFunction=0), feed)


@pytest.mark.parametrize(
    ("name", "dtype", "function"),
    [
        ("ABS", "uint8", abs),
        ("SQRT", "uint8", np.sqrt),
        ("RSQRT", "uint8", lambda x: x**-0.5),
        ("EXP", "uint8", np.exp),
        ("LOG", "uint8", np.log),
        ("ELU", "uint8", lambda x: np.where(x < 0, np.expm1(x), x)),
        ("RELU_N1_TO_1", "int16", lambda x: x.clip(-1, 1)),
        ("RELU_0_TO_1", "int16", lambda x: x.clip(0, 1)),
        ("SQUARED_DIFFERENCE", "uint8", lambda a, b: (a - b) ** 2),
        ("PRELU", "int16", lambda x, alpha: np.where(x < 0, x * alpha, x)),
    ],
)
def test_types_that_litert_lacks_are_within_a_step(name, dtype, function):
    scale, zero = (0.02, 100) if dtype == "uint8" else (1e-4, 0)
    x = every_value(dtype)
    x = x[x > zero] if name in ("SQRT", "RSQRT", "LOG") else x
    feed = [x, np.roll(x, len(x) // 3)] if name in BINARY else [x]
    steps = function(*((v.astype(float) - zero) * scale for v in feed)) / (2 * scale) + zero
    result = run(name, feed, [(dtype, scale, zero)] * len(feed), (dtype, 2 * scale, zero))
    limits = np.iinfo(dtype)
    np.testing.assert_allclose(result, steps.clip(limits.min, limits.max), rtol=0, atol=1.001)


def test_extreme_scales_saturate_and_compare_rightly():
    x, unit = np.int8([-100, 0, 1, 100]), ("int8", 1.0, 0)
    assert run("EXP", [x], [unit], unit).tolist() == [0, 1, 3, 127]
    assert run("LESS", [x, x[2:3]], [unit, ("int8", 3.0, 0)], ("bool",)).tolist() == [1, 1, 1, 0]
    assert run("DIV", [x, x[2:3]], [unit, ("int8", 1e-9, 0)], unit).tolist() == [-128, 0, 127, 127]
    wide, result = x.astype(np.int16) * 300, ("int16", 1.0, 0)
    assert run("EXP", [wide], [("int16", 0.01, 0)], result)[[0, 3]].tolist() == [0, 32767]


@pytest.mark.parametrize("shape", [(), (2, 0)])
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_scalars_and_empty_tensors(name, shape):
    count, source = 1 + (name in BINARY), ("int8", 0.05, 3)
    codings = [source] * count, ("bool",) if name in COMPARISONS else source
    (value,) = run(name, [np.int8([40])] * count, *codings)
    result = run(name, [np.full(shape, 40, np.int8)] * count, *codings)
    np.testing.assert_array_equal(result, np.full(shape, value), strict=True)


@pytest.mark.parametrize(
    ("name", "message"), [("SQRT", "holds -1.5"), ("RSQRT", "holds -1.5"), ("DIV", "zero point")]
)
def test_values_outside_the_domain_are_refused(name, message):
    count, source = 1 + (name in BINARY), ("int8", 0.5, 3)
    with pytest.raises(neurun.InputError, match=message):
        run(name, [np.int8([0, 3, 9])] * count, [source] * count, source)


@pytest.mark.parametrize(
    ("name", "result", "message"),
    [
        ("TANH", ("int16", 0.001, 0), "needs scale 1/32768"),
        ("EXP", ("int16", 0.001, 5), "needs zero point 0"),
        ("RELU", ("int16",), "no Relu from quantised int16 to int16"),
    ],
)
def test_codings_that_the_format_forbids_are_refused(name, result, message):
    with pytest.raises(neurun.UnsupportedError, match=message):
        run(name, [np.int16([1])], [("int16", 0.001, 0)], result)


@pytest.mark.parametrize("integer_bits", [0, 3, 6])
@pytest.mark.parametrize(("width", "tolerance"), [(16, 13 / 2**15), (32, 1e-6)])
def test_fixed_point_sigmoids(integer_bits, width, tolerance):
    x = every_value("int16")[::7].astype(np.int64) << (width - 16)
    reals = x / 2 ** (width - 1 - integer_bits)
    for ours, real in [(fixed_functions.logistic, special.expit), (fixed_functions.tanh, np.tanh)]:
        result = ours(x, integer_bits, width) / 2 ** (width - 1)
        np.testing.assert_allclose(result, real(reals), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
def test_fixed_point_sigmoids_are_those_of_literts_optimized_kernels(name):
    x = every_value("int16")
    file = model(name, [x], [("int16", 2**-12, 0)], ("int16", 2**-15, 0))
    (expected,) = litert(file, x, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    np.testing.assert_array_equal(getattr(fixed_functions, name.lower())(x, 3), expected)


def test_fixed_point_reciprocals_and_roots():
    x = np.geomspace(1, 2**31 - 1, 999).astype(np.int64)
    for function, power in [
        (fixed_functions.reciprocal, -1.0),
        (fixed_functions.inverse_sqrt, -0.5),
    ]:
        mantissa, exponent = function(x)
        np.testing.assert_allclose(mantissa * 2.0 ** (exponent - 31), x**power, rtol=2e-6)
