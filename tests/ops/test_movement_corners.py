"""Data movement where LiteRT has limits or faults: any rank, empty tensors, and odd operands."""

import numpy as np
import pytest

import neurun
from neurun.frontend import read_source
from support.builder import ACTIVATIONS
from support.movement import DATA, VALUE, Draw, model_of, run
from support.network import Network
from support.oracle import assert_close, assert_like_litert


def in_any_rank(x, value):
    """Each op's operands and options for the data `x`, and what NumPy makes of it."""
    rank, shape = x.ndim, np.array(x.shape, int)
    ones, half, axes = np.ones(rank, int), shape // 2, np.arange(rank)
    amounts = np.stack([axes % 2, axes % 3], 1)
    mirrored = np.minimum(amounts, shape[:, None])

    def padded(amounts, **how):
        return np.pad(x, amounts, **how) if rank else x

    def at(*slices):
        return x[(*slices, ...)]

    yield ("RESHAPE", [DATA, shape[::-1]]), {}, x.reshape(shape[::-1])
    yield ("SQUEEZE", [DATA]), {}, x.squeeze()
    yield ("EXPAND_DIMS", [DATA, -1]), {}, x[..., None]
    yield ("TRANSPOSE", [DATA, axes[::-1]]), {}, x.T
    yield ("REVERSE_V2", [DATA, axes[::2]]), {}, at(*(np.s_[:: -1 + a % 2 * 2] for a in axes))
    yield ("BROADCAST_TO", [DATA, [2, *shape]]), {}, np.stack([x, x])
    yield ("TILE", [DATA, axes % 2 + 1]), {}, np.tile(x, axes % 2 + 1)
    yield ("FILL", [shape, VALUE]), {}, np.full(x.shape, value)
    yield ("SLICE", [DATA, half, -ones]), {}, at(*(np.s_[n:] for n in half))
    yield ("STRIDED_SLICE", [DATA, -ones, -9 * ones, -2 * ones]), {}, at(*[np.s_[::-2]] * rank)
    yield ("PACK", [DATA, DATA], "PackOptions"), {"axis": -1}, np.stack([x, x], -1)
    yield ("PAD", [DATA, amounts]), {}, padded(amounts)
    yield ("PADV2", [DATA, amounts, VALUE]), {}, padded(amounts, constant_values=value)
    mirror = "MIRROR_PAD", [DATA, mirrored], "MirrorPadOptions"
    yield mirror, {"mode": 1}, padded(mirrored, mode="symmetric")
    dilated = np.full(np.maximum(2 * shape - 1, 0), value)
    dilated[(np.s_[::2],) * rank] = x
    yield ("DILATE", [DATA, 2 * ones, VALUE]), {}, dilated
    yield ("DYNAMIC_UPDATE_SLICE", [DATA, DATA, ones]), {}, x
    yield ("GATHER_ND", [DATA, np.zeros((2, 0))]), {}, np.stack([x, x])
    yield ("SCATTER_ND", [np.zeros(0), DATA, shape]), {}, x
    yield ("ZEROS_LIKE", [DATA]), {}, np.zeros_like(x)
    if rank:
        picks = [x.shape[-1] - 1, 0]
        yield ("GATHER", [DATA, picks], "GatherOptions"), {"axis": -1}, x[..., picks]
        yield ("CONCATENATION", [DATA, DATA]), {}, np.concatenate([x, x])
        yield ("SPLIT", [0, DATA]), {}, x
        yield ("MATRIX_DIAG", [DATA]), {}, x[..., None] * np.eye(x.shape[-1], dtype=x.dtype)
    if rank > 1:
        rows = np.pad(x, [(0, 0), (x.shape[1] % 2, 0)] + [(0, 0)] * (rank - 2))
        batched = np.concatenate([rows[:, ::2], rows[:, 1::2]])
        yield ("SPACE_TO_BATCH_ND", [DATA, [2], [[x.shape[1] % 2, 0]]]), {}, batched
        yield ("BATCH_TO_SPACE_ND", [DATA, [1], [[0, 1]]]), {}, x[:, :-1]


SHAPES = [(2, 3, 1, 2, 2, 1, 2, 3)[:rank] for rank in range(9)] + [(0, 3), (2, 3, 0, 2)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_rank_and_empty_tensors(shape):
    sample = Draw()
    sample.moved(shape)
    x, value = sample.values[0], np.float32(2.5)
    for op, fields, expected in in_any_rank(x, value):
        d = Draw()
        model = model_of(d, shape, *op, **fields)
        inputs = [x, value][: len(d.values)]
        assert_close(neurun.load(model, threads=1).run(*inputs), [np.asarray(expected)])


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
def test_pad_of_rank_3(dtype):
    net = Network(dtype)
    y = net.pad(net.data(16, 32, 1), [(0, 0), (16, 16), (0, 0)])
    assert y.shape == (16, 64, 1)
    assert_like_litert(net.finish(y), net.feed())


@pytest.mark.parametrize(
    "op",
    [
        ("TRANSPOSE", [DATA, []]),
        ("SLICE", [DATA, [], []]),
        ("PAD", [DATA, []]),
        ("GATHER_ND", [DATA, []]),
        ("DYNAMIC_UPDATE_SLICE", [DATA, DATA, []]),
    ],
)
def test_a_scalar_string_stays_a_string(op):
    d = Draw("string")
    word = run(model_of(d, [], *op), *d.values)[0].item()
    assert (type(word), word) == (bytes, d.values[0].item())


def test_reshape_finds_a_size_beside_a_zero():
    d = Draw()
    model = model_of(d, [0, 6], "RESHAPE", [DATA, [0, -1, 2]])
    assert run(model, *d.values)[0].shape == (0, 3, 2)


def test_an_ellipsis_may_stand_for_no_axis():
    d = Draw()
    op = "STRIDED_SLICE", [DATA, [0, 1], [0, 3], [1, 1]], "StridedSliceOptions"
    assert_close(run(model_of(d, [4], *op, ellipsisMask=1), *d.values), [d.values[0][1:3]])


@pytest.mark.parametrize(("low", "high"), [(-7, 9), (9, -7), (-2, -3), (-1, -1), (-3, 0)])
def test_stablehlo_pad_crops_any_amount(low, high):
    d = Draw()
    fields = {"edgePaddingLow": [low], "edgePaddingHigh": [high], "interiorPadding": [1]}
    model = model_of(d, [3], "STABLEHLO_PAD", [DATA, VALUE], "StablehloPadOptions", **fields)
    (a, b, c), gap = d.values
    wide = np.array([*[gap] * 10, a, gap, b, gap, c, *[gap] * 10])
    assert_close(run(model, *d.values), [wide[10 - low : 15 + high]])


@pytest.mark.parametrize(
    ("builtin", "constants", "fields", "subscript"),
    [
        ("SLICE", [[2, 3]], {}, np.s_[1:3, :3]),
        ("STRIDED_SLICE", [None, [1, 1]], {"shrinkAxisMask": 1, "beginMask": 2, "endMask": 2}, 1),
        ("STRIDED_SLICE", [[2, 3], [1, 2]], {"offset": True}, np.s_[1:3, :3:2]),
    ],
)
def test_a_run_time_start_leaves_the_shape_static(builtin, constants, fields, subscript):
    d = Draw()
    data, start = d.moved([4, 5]), d.input([2], "int32")
    inputs = [data, start, *(d.constant(x, "int32") if x else start for x in constants)]
    model = d.add(builtin, inputs, "StridedSliceOptions" if fields else None, **fields)
    expected = d.values[0][subscript]
    node = read_source(model).parse().main.nodes[0].with_derived_shapes()
    assert (node.is_dynamic, node.output.shape) == (False, expected.shape)
    assert_close(run(model, *d.values, np.int32([1, 0])), [expected])
    with pytest.raises(neurun.InputError, match=r"op 0 .*\b4\b"):
        run(model, *d.values, np.int32([4, 0]))


def test_constant_scalars_concatenate_to_a_vector():
    d = Draw("int32")
    assert_like_litert(d.add("CONCATENATION", [d.steering(4), d.steering(5)]), [])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_concatenation_rescales(dtype):
    net = Network(dtype)
    parts, joined = [net.data(50), net.data(70)], net.result([120])
    model, feed = net.finish(net.op("CONCATENATION", parts, joined)), net.feed()
    reals = [(x - np.float64(t.zero_point)) * t.scale for x, t in zip(feed, parts, strict=True)]
    limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    exact = np.clip(np.concatenate(reals) / joined.scale + joined.zero_point, *limits)
    assert np.abs(run(model, *feed)[0] - exact).max() < 0.51  # the rest is float32's rounding


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "int32"])
def test_concatenation_applies_its_activation(name):
    d = Draw(name)
    parts = [d.fed(np.array(values, d.dtype)) for values in ([-1, 2], [7])]
    fields = {"fusedActivationFunction": ACTIVATIONS["RELU6"]}
    model = d.add("CONCATENATION", parts, "ConcatenationOptions", **fields)
    assert_close(run(model, *d.values), [np.array([0, 2, 6], d.dtype)])
