"""Softmax and the other normalisations."""

import numpy as np
import pytest
from scipy import special

import neurun
from support.builder import ACTIVATIONS
from support.cases import pick, sizes
from support.network import Network
from support.oracle import assert_close, assert_like_litert, litert
from support.seeds import seeds

OPTIONS = {"SOFTMAX": "SoftmaxOptions", "L2_NORMALIZATION": "L2NormOptions"}
FORMS = [
    ("SOFTMAX", "float32", ("float32",)),
    ("SOFTMAX", "int8", ("int8", 1 / 256, -128)),
    ("SOFTMAX", "uint8", ("uint8", 1 / 256, 0)),
    ("SOFTMAX", "int8", ("int16", 2**-16, -32768)),
    ("SOFTMAX", "uint8", ("int16", 2**-16, -32768)),
    ("SOFTMAX", "int16", ("int16", 2**-15, 0)),
    ("LOG_SOFTMAX", "float32", ("float32",)),
    ("LOG_SOFTMAX", "int8", ("int8", 1 / 16, 127)),
    ("LOG_SOFTMAX", "uint8", ("uint8", 1 / 16, 255)),
    ("L2_NORMALIZATION", "float32", ("float32",)),
    ("L2_NORMALIZATION", "int8", ("int8", 1 / 128, 0)),
    ("L2_NORMALIZATION", "uint8", ("uint8", 1 / 128, 128)),
]


def normalized(net, builtin, x, output, **fields):
    fields = {"beta": 1.0} | fields if builtin == "SOFTMAX" else fields
    y = net.op(builtin, [x], net.tensor(x.shape, *output), OPTIONS.get(builtin), **fields)
    return net.finish(y)


@pytest.mark.parametrize(("builtin", "dtype", "output"), FORMS)
def test_normalizations(builtin, dtype, output):
    for seed in seeds(6):
        net = Network(dtype, seed)
        coding = net.coding()
        if coding:
            coding["scale"] *= pick(net, [0.05, 1, 1, 4, 30])
        shape = (*sizes(net, pick(net, [0, 1, 3]), 6), pick(net, [1, 2, 10, 200]))
        fields = {"beta": pick(net, [1.0, 0.3, 2.7])} if builtin == "SOFTMAX" else {}
        model = normalized(net, builtin, net.input(shape, dtype, **coding), output, **fields)
        assert_like_litert(model, net.feed(), net.feed())


@pytest.mark.parametrize(("builtin", "dtype", "output"), FORMS)
def test_rows_of_zeros_and_of_nothing(builtin, dtype, output):
    net = Network(dtype)
    x = net.data(2, 5)
    model = normalized(net, builtin, x, output)
    assert_like_litert(model, [np.full(x.shape, x.zero_point, dtype)])
    for shape in [(0, 5), (2, 0)]:
        assert neurun.load(model).run(np.zeros(shape, dtype))[0].shape == shape


@pytest.mark.parametrize(("builtin", "dtype", "output"), [f for f in FORMS if len(f[2]) > 1])
def test_rows_too_long_for_litert_to_sum(builtin, dtype, output):
    net = Network(dtype)
    x = net.data(2, 70_000)
    (data,) = net.feed()
    (found,) = neurun.load(normalized(net, builtin, x, output), backends="reference").run(data)
    real = (data.astype(float) - x.zero_point) * x.scale
    expected = {
        "SOFTMAX": special.softmax(real, 1),
        "LOG_SOFTMAX": special.log_softmax(real, 1),
        "L2_NORMALIZATION": real / np.linalg.norm(real, axis=1, keepdims=True),
    }[builtin]
    steps = np.maximum(expected / output[1] + output[2], np.iinfo(output[0]).min)
    np.testing.assert_allclose(found, steps, rtol=0, atol=1)


def test_softmax_of_halves():
    net = Network("float16")
    assert_like_litert(normalized(net, "SOFTMAX", net.data(3, 9), ["float16"]), net.feed())


@pytest.mark.parametrize("beta", [0, -2])
def test_a_quantised_softmax_takes_any_beta(beta):
    net = Network("uint8")
    x = net.data(3, 9)
    model, (data,) = normalized(net, "SOFTMAX", x, ("uint8", 1 / 256, 0), beta=beta), net.feed()
    expected = special.softmax(beta * x.scale * data.astype(float), 1) * 256
    assert_close(neurun.load(model).run(data), [expected.round().clip(0, 255).astype("uint8")], 1)


def test_l2_normalization_applies_its_activation():
    net = Network()
    relu = {"fusedActivationFunction": ACTIVATIONS["RELU"]}
    model = normalized(net, "L2_NORMALIZATION", net.data(2), ["float32"], **relu)
    assert_close(neurun.load(model).run([-3.0, 4.0]), [np.float32([0, 0.8])])


@pytest.mark.parametrize("seed", seeds(8))
def test_local_response_normalization(seed):
    net = Network(seed=seed)
    x = net.data(*sizes(net, 3, 3), pick(net, [1, 3, 20]))
    fields = dict(zip(["bias", "alpha", "beta"], net.rng.uniform(0.1, 2, 3), strict=True))
    options = "LocalResponseNormalizationOptions"
    radius = pick(net, [0, 1, 2, 5, 30])
    y = net.op("LOCAL_RESPONSE_NORMALIZATION", [x], net.like(x), options, radius=radius, **fields)
    # LiteRT's reference kernel leaves out the last neighbour, unlike its default one.
    assert_like_litert(net.finish(y), net.feed(), kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


@pytest.mark.parametrize(
    ("builtin", "dtype", "message"),
    [
        ("SOFTMAX", "int16", "scale 1/32768 and zero point 0"),
        ("LOG_SOFTMAX", "int8", "scale 1/16 and zero point 127"),
        ("L2_NORMALIZATION", "uint8", "scale 1/128 and zero point 128"),
    ],
)
def test_a_foreign_output_scale_is_refused(builtin, dtype, message):
    net = Network(dtype)
    with pytest.raises(neurun.UnsupportedError, match=message):
        neurun.load(normalized(net, builtin, net.data(4), (dtype, 0.3, 0)))


@pytest.mark.parametrize(
    ("dtype", "output"), [("uint8", ("uint8", 0.002, 0)), ("int8", ("int16", 2**-15, 0))]
)
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_softmax_keeps_to_any_output_scale_that_litert_accepts(dtype, output, backend):
    """LiteRT's reference kernel ignores the scale. Its default one does not."""
    net = Network(dtype)
    model, feed = normalized(net, "SOFTMAX", net.data(20, 7), output), net.feed()
    (expected,) = litert(model, *feed, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    (found,) = neurun.load(model, backends=backend).run(*feed)
    np.testing.assert_allclose(found.astype(int), expected.astype(int), rtol=0, atol=1)
