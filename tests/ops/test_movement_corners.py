"""Data movement where LiteRT has limits or faults: any rank, empty tensors, and bad operands."""

import numpy as np
import pytest

import neurun
from neurun.frontend import read_source
from ops.test_movement import Draw, run
from support.builder import ACTIVATIONS
from support.network import Network
from support.oracle import assert_close, assert_like_litert

DATA, VALUE = "data", "value"


def model_of(d, shape, builtin, operands, options=None, **fields):
    """Operands are DATA, a scalar VALUE, or integers."""
    data = d.moved(shape)
    inputs = [data if x is DATA else d.moved([]) if x is VALUE else d.steering(x) for x in operands]
    return d.add(builtin, inputs, options, **fields)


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


SEQUENCES = "REVERSE_SEQUENCE", [DATA, [1, 5, 0]], "ReverseSequenceOptions"


@pytest.mark.parametrize(
    ("op", "fields", "message"),
    [
        (("GATHER", [DATA, [0, 3]]), {}, "index 3 is outside axis 0, which has size 3"),
        (("GATHER", [DATA, -1]), {}, "index -1 is outside axis 0"),
        (("GATHER_ND", [DATA, [0, 4]]), {}, "index 4 is outside axis 1, which has size 4"),
        (("REVERSE_V2", [DATA, [2]]), {}, "axis 2 is outside"),
        (SEQUENCES, {"seqDim": 1}, "length 5 is outside sequences of 4 steps"),
        (("SCATTER_ND", [[[0], [1], [2]], DATA, [2, 4]]), {}, "index 2 is outside axis 0"),
        (("SPARSE_TO_DENSE", [[5], [5], VALUE, VALUE]), {}, "index 5 is outside axis 0"),
    ],
)
def test_a_bad_index_is_named(op, fields, message):
    d = Draw(runtime=True)
    model = model_of(d, [3, 4], *op, **fields)
    with pytest.raises(neurun.InputError, match=f"op 0 .*{message}"):
        run(model, *d.values)


@pytest.mark.parametrize(
    ("op", "fields", "message"),
    [
        (("SQUEEZE", [DATA], "SqueezeOptions"), {"squeezeDims": [1]}, "must have size 1"),
        (("EXPAND_DIMS", [DATA, [0, 1]]), {}, "must hold 1 value"),
        (("TRANSPOSE", [DATA, [1, -1]]), {}, "does not name each axis"),
        (("REVERSE_V2", [DATA, [1, -1]]), {}, "twice"),
        (("BROADCAST_TO", [DATA, [3, 5]]), {}, r"cannot be broadcast to \[3, 5\]"),
        (("FILL", [[2, -1], VALUE]), {}, "no size can be negative"),
        (("TILE", [DATA, [2]]), {}, "one value for each axis"),
        (("SLICE", [DATA, [2, 0], [2, 1]]), {}, r"no slice of size \[2, 1\] at \[2, 0\]"),
        (("STRIDED_SLICE", [DATA, [0], [1], [0]]), {}, "stride of 0"),
        (("STRIDED_SLICE", [DATA, *[[1] * 3] * 3]), {}, "cannot be sliced along 3 axes"),
        (("SPLIT", [0, DATA]), {"count": 2}, "no 2 equal parts"),
        (("SPLIT_V", [DATA, [5, -1], 1]), {"count": 2}, r"cannot be split into \[5, -1\]"),
        (("UNPACK", [DATA]), {"count": 2}, "does not make 2 outputs"),
        (("DEPTH_TO_SPACE", [DATA]), {}, "must have rank 4"),
        (("SPACE_TO_BATCH_ND", [DATA, [0], [[0, 0]]]), {}, "must be 1 or more"),
        (("SPACE_TO_BATCH_ND", [DATA, [3], [[0, 1]]]), {}, r"padded to \[5\]"),
        (("BATCH_TO_SPACE_ND", [DATA, [3], [[9, 4]]]), {}, "from an axis of size 12"),
        (("CONCATENATION", [DATA, VALUE]), {}, "may differ only along axis 0"),
        (("PAD", [DATA, [[0, -1], [0, 0]]]), {}, "not two amounts, of 0 or more"),
        (("PADV2", [DATA, [[0, 0], [0, 0]], DATA]), {}, "must hold 1 value"),
        (("MIRROR_PAD", [DATA, [[3, 0], [0, 0]]]), {}, "too short to mirror by 3"),
        (("DILATE", [DATA, [1, 0], VALUE]), {}, "each must be 1 or more"),
        (("STABLEHLO_PAD", [DATA, VALUE]), {}, "three amounts for each axis"),
        (("GATHER", [DATA, [0]], "GatherOptions"), {"axis": 1, "batchDims": 1}, "in common"),
        (("GATHER", [DATA, VALUE]), {}, "must hold signed integers"),
        (("GATHER_ND", [DATA, [0, 0, 0]]), {}, "more coordinates than"),
        (SEQUENCES, {}, "both the batch and the sequence"),
        (("SCATTER_ND", [[[0]], DATA, [3, 4]]), {}, r"not a slice of \[3, 4\] for each point"),
        (("DYNAMIC_UPDATE_SLICE", [DATA, VALUE, [0, 0]]), {}, "does not fit into"),
        (("SPARSE_TO_DENSE", [[1], [3, 4], VALUE, VALUE]), {}, "does not list points"),
        (("ONE_HOT", [[1], -2, VALUE, VALUE]), {}, "its depth is -2"),
        (("MATRIX_SET_DIAG", [DATA, DATA]), {}, "diagonals"),
        (("STABLEHLO_GATHER", [DATA, [0]]), {}, "does not hold 0 coordinates"),
    ],
)
def test_a_contradiction_is_refused_at_load(op, fields, message):
    with pytest.raises(neurun.ModelError, match=f"op 0 .*{message}"):
        neurun.load(model_of(Draw(), [3, 4], *op, **fields))
