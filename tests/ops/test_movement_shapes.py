"""The ops from which models compute shapes."""

import numpy as np
import pytest

import neurun
from neurun.ir import ops
from support.movement import Draw, run, types_of
from support.oracle import assert_like_litert
from support.seeds import seeds


def shape_and_rank(d, shape, dtype="int32"):
    data, code = d.moved(shape), {"int32": 2, "int64": 4}[dtype]
    sizes = d.op("SHAPE", [data], d.tensor([], dtype), "ShapeOptions", outType=code)
    return d.finish(sizes, d.op("RANK", [data], d.tensor([], "int32")))


@pytest.mark.parametrize("seed", seeds(4))
def test_shape_and_rank_like_litert(seed):
    d = Draw(seed=seed)
    assert_like_litert(shape_and_rank(d, d.shape(1, 8), d.pick("int32", "int64")), d.values)


@pytest.mark.parametrize("name", types_of(ops.ShapeOf))
def test_shape_and_rank_in_every_type(name):
    d = Draw(name)
    shape = d.pick([], [2, 0, 3])
    assert [x.tolist() for x in run(shape_and_rank(d, shape), *d.values)] == [shape, len(shape)]


@pytest.mark.parametrize("seed", seeds(4))
@pytest.mark.parametrize("name", types_of(ops.BroadcastArgs))
def test_broadcast_args_like_litert(name, seed):
    d = Draw(name, seed)
    full = [d.integer(0, 4) for _ in d.shape()]
    shapes = [[d.pick(1, size) for size in full[d.integer(0, len(full) - 1) :]] for _ in "ab"]
    inputs = [d.pick(d.fed, d.constant)(np.array(shape, name)) for shape in shapes]
    assert_like_litert(d.add("BROADCAST_ARGS", inputs), d.values)


def test_shapes_that_do_not_broadcast_are_named():
    d = Draw("int32")
    model = d.add("BROADCAST_ARGS", [d.fed(np.int32(shape)) for shape in ([2, 3], [4])])
    with pytest.raises(neurun.InputError, match=r"\[2, 3\] and \[4\] do not broadcast"):
        run(model, *d.values)


def range_of(d, *values):
    place = d.fed if d.runtime else d.constant
    return d.add("RANGE", [place(np.array(value, d.dtype)) for value in values])


@pytest.mark.parametrize("seed", seeds(6))
@pytest.mark.parametrize("name", types_of(ops.Range))
def test_range_like_litert(name, seed):
    d = Draw(name, seed, runtime=seed % 2)
    unit = d.pick(1, -1) * (0.1 if name == "float32" else 1)
    start, step = d.integer(-9, 9) * unit, d.integer(1, 4) * unit
    model = range_of(d, start, start + d.pick(7, 12, 12_000) * unit, step)
    assert_like_litert(model, d.values)


def test_a_range_may_be_empty():
    assert run(range_of(Draw("int32"), 3, 3, -1))[0].shape == (0,)


@pytest.mark.parametrize("values", [(0, 5, 0), (0, 5, -1), (0, np.inf, 1), (np.nan, 1, 1)])
def test_a_range_must_reach_its_limit(values):
    with pytest.raises(neurun.ModelError, match="do not lead from"):
        neurun.load(range_of(Draw(), *values))


def test_a_shape_computed_from_shapes_is_folded():
    d = Draw()
    data = d.moved([2, 3, 4])

    def computed(builtin, *inputs):
        return d.op(builtin, inputs, d.tensor([], "int32"))

    last = computed("RANK", data)
    axes = computed("RANGE", d.steering(0), last, d.steering(1))
    axes = computed("REVERSE_V2", axes, d.steering([0]))
    model = d.add("RESHAPE", [data, computed("GATHER", computed("SHAPE", data), axes)])
    session = neurun.load(model)
    assert str(session.explain()).count("computed at load") == 5
    assert session.run(*d.values)[0].shape == (4, 3, 2)
