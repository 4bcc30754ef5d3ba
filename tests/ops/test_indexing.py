"""Random cases of each op that reads or writes by index, against LiteRT and in every type."""

from functools import partial

import numpy as np
import pytest

import neurun
from neurun.ir import ops
from support.movement import Draw, check_every_type, check_like_litert, run, types_of
from support.oracle import assert_close, assert_like_litert
from support.seeds import seeds


def gather(d):
    shape = d.shape()
    axis = d.integer(0, len(shape) - 1)
    batch, own = d.integer(0, axis), d.shape(0, 2)
    indices = d.steering(d.rng.integers(shape[axis], size=shape[:batch] + own), "int16", "int64")
    fields = {"axis": axis - d.pick(0, len(shape)), "batchDims": d.pick(batch, -len(own) or batch)}
    return d.add("GATHER", [d.moved(shape), indices], "GatherOptions", **fields)


def gather_nd(d):
    shape = d.shape()
    depth = d.integer(1, len(shape))
    points = d.rng.integers(shape[:depth], size=[*d.shape(0, 3), depth])
    return d.add("GATHER_ND", [d.moved(shape), d.steering(points, "int16", "int64")])


def reverse_sequence(d):
    shape = d.shape(2)
    batch, time = d.rng.permutation(len(shape))[:2]
    lengths = d.steering(d.rng.integers(shape[time] + 1, size=shape[batch]), "int64")
    fields = {"batchDim": batch, "seqDim": time}
    return d.add("REVERSE_SEQUENCE", [d.moved(shape), lengths], "ReverseSequenceOptions", **fields)


def dynamic_update_slice(d):
    shape = d.shape()
    update = d.moved([d.integer(1, size) for size in shape])
    start = d.steering([d.integer(-1, size + 1) for size in shape], "int64")
    return d.add("DYNAMIC_UPDATE_SLICE", [d.moved(shape), update, start])


def sparse_to_dense(d):
    shape, count = d.shape(1, 4), d.integer(1, 6)
    points = d.rng.integers(shape, size=[count, len(shape)])
    points = d.pick(points, points.ravel()) if len(shape) == 1 else points
    inputs = [d.steering(points, "int64"), d.steering(shape, "int64")]
    return d.add("SPARSE_TO_DENSE", [*inputs, d.moved(d.pick([], [count])), d.moved([])])


def one_hot(d):
    shape, depth = d.shape(0, 4), d.integer(1, 4)
    indices = d.steering(d.rng.integers(-1, depth + 1, shape), "int64")
    inputs = [indices, d.steering(depth), d.moved([]), d.moved([])]
    return d.add("ONE_HOT", inputs, "OneHotOptions", axis=d.integer(-1, len(shape)))


def matrix_set_diag(d):
    shape = d.shape(2)
    return d.add("MATRIX_SET_DIAG", [d.moved(shape), d.moved([*shape[:-2], min(shape[-2:])])])


def some_axes(d, rank, count):
    return d.rng.permutation(rank)[:count].tolist()


def windows(d):
    """The geometry of a StableHLO gather or scatter, whose windows may stick out of the data."""
    shape, batch = d.shape(1, 4), d.shape(1, 2)
    dropped = sorted(some_axes(d, len(shape), d.integer(1, len(shape))))
    sizes = [1 if axis in dropped else d.integer(1, size) for axis, size in enumerate(shape)]
    mapped = some_axes(d, len(shape), d.integer(1, len(shape)))
    vector_axis = d.integer(0, len(batch))
    starts = d.rng.integers(-1, 4, [*batch[:vector_axis], len(mapped), *batch[vector_axis:]])
    window = [size for axis, size in enumerate(sizes) if axis not in dropped]
    window_axes = sorted(some_axes(d, len(batch) + len(window), len(window)))
    rank = len(batch) + len(window)
    gathered = [(window if axis in window_axes else batch).pop(0) for axis in range(rank)]
    inputs = [d.moved(shape), d.steering(starts, "int64")]
    return inputs, sizes, gathered, [window_axes, dropped, mapped, vector_axis]


def stablehlo_gather(d):
    inputs, sizes, gathered, axes = windows(d)
    names = "offsetDims", "collapsedSliceDims", "startIndexMap", "indexVectorDim"
    fields = dict(zip(names, axes, strict=True), sliceSizes=sizes, rank=len(gathered))
    return d.add("STABLEHLO_GATHER", inputs, "StablehloGatherOptions", **fields)


def stablehlo_scatter(d, combiner=None):
    inputs, _, gathered, axes = windows(d)
    body = d.subgraph()
    old, new = (body.input([], d.dtype) for _ in "on")
    result = body.op(combiner, [old, new], body.like(new)) if combiner else new
    names = "updateWindowDims", "insertedWindowDims", "scatterDimsToOperandDims", "indexVectorDim"
    fields = dict(
        zip(names, axes, strict=True), updateComputationSubgraphIndex=body.returns(result)
    )
    return d.add(
        "STABLEHLO_SCATTER", [*inputs, d.moved(gathered)], "StablehloScatterOptions", **fields
    )


def scatter_nd(d):
    shape = d.shape(1, 4)
    depth, batch = d.integer(1, len(shape)), d.shape(1, 2)
    points = d.steering(d.rng.integers(shape[:depth], size=[*batch, depth]))
    return d.add("SCATTER_ND", [points, d.moved(batch + shape[depth:]), d.steering(shape)])


def matrix_diag(d):
    return d.add("MATRIX_DIAG", [d.moved(d.shape())])


def where(d):
    d.palette[1::2] = 0
    shape = [*d.shape(0, 3), 20]
    return d.finish(d.op("WHERE", [d.moved(shape)], d.tensor([], "int64")))


def unique(d):
    data, (index, code) = d.moved([d.integer(1, 60)]), d.pick(("int32", 2), ("int64", 4))
    outputs = [d.like(data, []), d.tensor([], index)]
    return d.finish(*d.op("UNIQUE", [data], outputs, "UniqueOptions", idxOutType=code))


MOVING = {
    gather: ops.Gather,
    gather_nd: ops.GatherNd,
    reverse_sequence: ops.ReverseSequence,
    dynamic_update_slice: ops.DynamicUpdateSlice,
    sparse_to_dense: ops.SparseToDense,
    one_hot: ops.OneHot,
    matrix_set_diag: ops.MatrixSetDiag,
    stablehlo_gather: ops.StablehloGather,
    stablehlo_scatter: ops.StablehloScatter,
}
COMBINERS = {
    "STABLEHLO_ADD": np.add,
    "STABLEHLO_MULTIPLY": np.multiply,
    "STABLEHLO_MAXIMUM": np.maximum,
    "STABLEHLO_MINIMUM": np.minimum,
}


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.parametrize("case", [*MOVING, scatter_nd, matrix_diag, where, unique])
def test_like_litert(case, seed):
    check_like_litert(case, seed)


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize(("case", "op"), MOVING.items())
def test_every_type(case, op, seed):
    check_every_type(case, op, seed)


@pytest.mark.parametrize("name", ["qint8", "quint8", "int32", "int64"])
@pytest.mark.parametrize("case", [scatter_nd, matrix_diag, where, unique])
def test_integers_like_litert(case, name):
    for seed in seeds(2):
        d = Draw(name, seed)
        assert_like_litert(case(d), d.values)


@pytest.mark.parametrize("seed", seeds(4))
@pytest.mark.parametrize("combiner", COMBINERS)
def test_scatter_combines_like_litert(combiner, seed):
    check_like_litert(partial(stablehlo_scatter, combiner=combiner), seed)


def scatter_into_vector(d, data, starts, updates, *combiners):
    body = d.subgraph()
    old, result = (body.input([], d.dtype) for _ in "on")
    for combiner in combiners:
        result = body.op(combiner, [old, result], body.like(old))
    fields = {"insertedWindowDims": [0], "scatterDimsToOperandDims": [0], "indexVectorDim": 1}
    fields["updateComputationSubgraphIndex"] = body.returns(result)
    inputs = [d.moved([data]), d.steering(starts), d.moved([updates])]
    return d.add("STABLEHLO_SCATTER", inputs, "StablehloScatterOptions", **fields)


@pytest.mark.parametrize("name", types_of(ops.StablehloScatter))
def test_scatter_combines_in_every_type(name):
    for combiner, combine in COMBINERS.items():
        d = Draw(name)
        model = scatter_into_vector(d, 3, [2, -1, 0, 2, 3], 5, combiner)
        (a, b, c), (u, _, v, w, _) = (x[:, None] for x in d.values)
        expected = np.concatenate([combine(a, v), b, combine(combine(c, u), w)])
        assert_close(run(model, *d.values), [expected])


@pytest.mark.parametrize("combiners", [["SUB"], ["STABLEHLO_ADD"] * 2])
def test_scatter_refuses_other_computations(combiners):
    with pytest.raises(neurun.UnsupportedError, match=r"must be one of .*STABLEHLO_ADD"):
        neurun.load(scatter_into_vector(Draw(), 3, [1], 1, *combiners))


@pytest.mark.parametrize(("starts", "expected"), [([9, -1, 1], [3, 0, 1]), (2, 2)])
def test_stablehlo_gather_takes_starts_without_an_axis_of_coordinates(starts, expected):
    d = Draw()
    fields = {"collapsedSliceDims": [0], "startIndexMap": [0], "sliceSizes": [1]}
    fields["indexVectorDim"] = np.ndim(starts)
    inputs = [d.moved([4]), d.steering(starts)]
    model = d.add("STABLEHLO_GATHER", inputs, "StablehloGatherOptions", **fields)
    assert_close(run(model, *d.values), [d.values[0][expected]])


@pytest.mark.parametrize("name", types_of(ops.ScatterNd))
def test_scatter_nd_adds_in_every_type(name):
    d = Draw(name)
    model = d.add("SCATTER_ND", [d.steering([[2], [0], [2]]), d.moved([3, 2]), d.steering([3, 2])])
    ((a, b, c),) = d.values
    zero = d.palette[[0, 0]]
    assert_close(run(model, *d.values), [np.stack([b, zero, a + c - zero if zero[0] else a + c])])


@pytest.mark.parametrize("name", types_of(ops.MatrixDiag))
def test_matrix_diag_in_every_type(name):
    d = Draw(name)
    model = d.add("MATRIX_DIAG", [d.moved([3])])
    assert_close(run(model, *d.values), [np.diag(*d.values)])


@pytest.mark.parametrize("name", types_of(ops.Where))
def test_where_in_every_type(name):
    d = Draw(name)
    mask = d.fed(np.array([[0, 1, -0.0], [2, 0, 0]]).astype(d.dtype), **d.scaling)
    model = d.finish(d.op("WHERE", [mask], d.tensor([], "int64")))
    assert run(model, *d.values)[0].tolist() == [[0, 1], [1, 0]]
    assert run(model, np.zeros((2, 3), d.dtype))[0].shape == (0, 2)


@pytest.mark.parametrize("name", types_of(ops.Unique))
def test_unique_in_every_type(name):
    d = Draw(name)
    values, places = run(unique(d), *d.values)
    assert values.tolist() == list(dict.fromkeys(d.values[0].tolist()))
    assert values[places].tolist() == d.values[0].tolist()


def test_unique_keeps_each_nan_and_the_first_zero():
    model = unique(Draw())
    values, places = run(model, np.array([np.nan, -0.0, 1, 0, np.nan], "float32"))
    assert str(values.tolist()) == "[nan, -0.0, 1.0, nan]"
    assert places.tolist() == [0, 1, 2, 1, 3]
    assert [x.shape for x in run(model, np.zeros(0, "float32"))] == [(0,), (0,)]
