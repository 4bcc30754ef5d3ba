"""TensorFlow's ops under their own names, against NumPy."""

import math

import numpy as np
import pytest

import neurun
from support.network import random_array
from support.oracle import assert_close

rng = np.random.default_rng(0)
X, Y = (random_array(rng, shape, "float32") for shape in [(2, 3, 4, 3), (3, 4, 5)])
SCALE, OFFSET, MEAN, VARIANCE = PARAMETERS = np.abs(random_array(rng, (4, 3), "float32"))
REALS = np.array([-np.inf, -3, -0.06, -0.04, 0, 0.5, 2, np.nan], np.float32)
MATRICES = np.arange(1, 25, dtype=np.int32).reshape(2, 3, 4)


def ints(values):
    return np.array(values, np.int32)


def normalized(x, mean, variance):
    return (x - mean) / np.sqrt(variance + np.float32(0.01)) * SCALE + OFFSET


CASES = [
    ("AddV2", [X, SCALE], {}, X + SCALE),
    ("AddV2", [MATRICES, ints(2)], {}, MATRICES + 2),
    ("All", [X > -1, ints([1])], {}, (X > -1).all(1)),
    ("All", [X > -1, ints([0, -1])], {"keep_dims": True}, (X > -1).all((0, 3), keepdims=True)),
    ("BroadcastTo", [SCALE, ints([2, 3])], {}, np.stack([SCALE, SCALE])),
    ("BatchMatMulV2", [X, Y], {"adj_x": True, "adj_y": False}, X.swapaxes(2, 3) @ Y),
    ("BatchMatMulV2", [Y, Y], {"adj_y": True}, Y @ Y.swapaxes(1, 2)),
    ("MatMul", [Y[0], Y[1]], {"transpose_a": True}, Y[0].T @ Y[1]),
    ("MatMul", [Y[0], Y[1]], {"transpose_b": True}, Y[0] @ Y[1].T),
    (
        "FusedBatchNormV3",
        [X, *PARAMETERS],
        {"epsilon": 0.01, "is_training": True},
        normalized(X, X.mean((0, 1, 2)), X.var((0, 1, 2))),
    ),
    (
        "FusedBatchNormV3",
        [X, *PARAMETERS],
        {"epsilon": 0.01, "is_training": False, "data_format": "NCHW"},
        normalized(X.swapaxes(1, 3), MEAN, VARIANCE).swapaxes(1, 3),
    ),
    ("Erf", [REALS], {}, np.array([math.erf(x) for x in REALS], np.float32)),
    ("MatrixBandPart", [MATRICES, ints(-1), ints(0)], {}, np.tril(MATRICES)),
    ("MatrixBandPart", [X, ints(1), ints(-1)], {}, np.triu(X, -1)),
    ("Einsum", [X, Y], {"equation": "...ji,...jk->...ik"}, X.swapaxes(2, 3) @ Y),
    ("Einsum", [X, Y], {"equation": "abcd, bce -> ea"}, (X.sum(3)[..., None] * Y).sum((1, 2)).T),
    ("Einsum", [X], {"equation": "aibi->b"}, X.trace(axis1=1, axis2=3).sum(0)),
    # What tf.random.stateless_uniform gives.
    (
        "StatelessRandomUniform",
        [ints([1, 2]), ints([1, 2])],
        {},
        np.array([[0.8440604, 0.19204533]], np.float32),
    ),
]


@pytest.mark.parametrize("backends", ["cpu", "reference"])
@pytest.mark.parametrize(("id", "feed", "options", "expected"), CASES, ids=[x[0] for x in CASES])
def test_values(id, feed, options, expected, backends, one_op):
    model = one_op(id, feed, [expected.dtype], options)
    assert_close(neurun.load(model, backends=backends).run(*feed), [expected])
