"""Reductions, running sums, ranks and segments."""

import numpy as np
import pytest

import neurun
from neurun.ir import ops
from neurun_cpu.reference.registry import IMPLEMENTATIONS
from support.cases import pick, sizes
from support.network import Network, random_array
from support.oracle import assert_close, assert_like_litert, litert
from support.seeds import seeds

PLAIN = ["float32", "int32", "int64"]
SMALL = ["int8", "uint8", "int16"]
QUANTIZED = ["qint8", "quint8", "qint16"]
IN_LITERT = {
    "MEAN": PLAIN + QUANTIZED,
    "SUM": [*PLAIN, *QUANTIZED, "bool"],
    "REDUCE_PROD": [*PLAIN, *SMALL, "qint8", "qint16", "bool"],
    "REDUCE_MAX": [*PLAIN, *SMALL, *QUANTIZED, "bool"],
    "REDUCE_MIN": [*PLAIN, *SMALL, *QUANTIZED, "bool"],
    "REDUCE_ANY": ["bool"],
    "REDUCE_ALL": ["bool"],
}
SEGMENTS = {"SUM": np.sum, "PROD": np.prod, "MAX": np.max, "MIN": np.min}


def network(kind, seed=0):
    net = Network(kind.removeprefix("q"), seed, quantized=kind.startswith("q"))
    if kind == "qint32":
        net.coding = lambda dtype=None: {"scale": 0.5}
    return net


def values(net, shape):
    dtype = "int64" if net.dtype == np.uint64 else net.dtype
    return random_array(net.rng, shape, dtype).astype(net.dtype)


def declared(builtin):
    return sorted(IMPLEMENTATIONS[ops.BUILTINS[builtin]])


def run(model, *feed):
    return neurun.load(model, backends="reference").run(*feed)


def reduction(net, builtin, x, axes, keep_dims=False):
    output = net.like(x) if builtin in ("REDUCE_MAX", "REDUCE_MIN") else net.result(x.shape)
    return net.op(builtin, [x, axes], output, "ReducerOptions", keepDims=keep_dims)


@pytest.mark.parametrize(("builtin", "kind"), [(b, k) for b in IN_LITERT for k in IN_LITERT[b]])
def test_reductions(builtin, kind):
    for seed in seeds(4):
        net = network(kind, seed)
        rank = pick(net, [0, 1, 2, 3, 4, 6])
        x = net.data(*sizes(net, rank, 2 if builtin == "REDUCE_PROD" else 4))
        axes = sizes(net, pick(net, [0, 1, 1, 2, 3]), max(rank - 1, 0), -rank)
        y = reduction(net, builtin, x, net.constant(axes, "int32"), pick(net, [True, False]))
        (data,) = net.feed()
        # The sum behind a mean of int64 must not overflow.
        assert_like_litert(net.finish(y), [np.asarray(data >> 12) if kind == "int64" else data])


@pytest.mark.parametrize(
    ("builtin", "oracle"),
    [
        ("MEAN", np.mean),
        ("SUM", np.sum),
        ("REDUCE_PROD", np.prod),
        ("REDUCE_MAX", np.max),
        ("REDUCE_MIN", np.min),
    ],
)
def test_reductions_in_types_that_litert_lacks(builtin, oracle):
    for kind in set(declared(builtin)) - set(IN_LITERT[builtin]):
        net = network(kind)
        y = reduction(net, builtin, net.data(3, 4, 5), net.constant([1], "int64"))
        data = values(net, (3, 4, 5))
        assert_close(run(net.finish(y), data), [oracle(data, 1).astype(net.dtype)])


@pytest.mark.parametrize("kind", ["qint8", "qint16"])
@pytest.mark.parametrize("count", [1, 3, 6])
def test_a_quantised_product_that_does_not_saturate(kind, count):
    net = network(kind, count)
    x = net.data(30, count)
    model = net.finish(reduction(net, "REDUCE_PROD", x, net.constant([1], "int32")))
    assert_like_litert(
        model, [(net.rng.uniform(-1.2, 1.2, x.shape) / x.scale + x.zero_point).astype(x.dtype)]
    )


@pytest.mark.parametrize("builtin", IN_LITERT)
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_of_nothing(builtin, axis):
    for kind in set(IN_LITERT[builtin]) & {"float32", "int32", "bool", "quint8"}:
        net = network(kind)
        y = reduction(net, builtin, net.data(3, 0), net.constant([axis], "int32"))
        assert_like_litert(net.finish(y), net.feed())


def test_nan_is_the_extreme_value():
    net = Network()
    x, axis = net.data(2, 3), net.constant(1, "int32")
    outputs = [reduction(net, "REDUCE_MAX", x, axis), arg(net, "ARG_MAX", x, axis)]
    outputs += top_k(net, x, net.constant(2, "int32"))
    data = np.array([[1, np.nan, 2], [-np.inf] * 3], np.float32)
    expected = [[np.nan, -np.inf], [1, 0], [[np.nan, 2], [-np.inf] * 2], [[1, 2], [0, 1]]]
    for found, wanted in zip(run(net.finish(*outputs), data), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_product_of_sizes_is_folded():
    net = Network()
    x = net.data(2, 3, 4)
    shape = net.op("SHAPE", [x], net.tensor([3], "int32"), "ShapeOptions", outType=2)
    size = net.tensor([1], "int32")
    net.op("REDUCE_PROD", [shape, net.constant([0], "int32")], size, "ReducerOptions", keepDims=1)
    session = neurun.load(net.finish(net.op("RESHAPE", [x, size], net.result([24]))))
    assert session.run(np.ones((5, 3, 4), np.float32))[0].shape == (60,)
    assert "computed at load" in str(session.explain())


def arg(net, builtin, x, axis, dtype="int32"):
    options = builtin.title().replace("_", "") + "Options"
    output_type = {"int32": 2, "int64": 4}[dtype]
    return net.op(builtin, [x, axis], net.tensor([], dtype), options, outputType=output_type)


def with_ties(net, x):
    return net.rng.choice(values(net, [6]), x.shape)


@pytest.mark.parametrize("kind", declared("ARG_MAX"))
@pytest.mark.parametrize("builtin", ["ARG_MAX", "ARG_MIN"])
def test_arg_reductions(builtin, kind):
    for seed in seeds(3):
        net = network(kind, seed)
        x = net.data(*sizes(net, pick(net, [0, 1, 3]), 4), pick(net, [1, 5, 40]))
        axis = int(net.rng.integers(-len(x.shape), len(x.shape)))
        index_types = [pick(net, ["int32", "int64"]) for _ in range(2)]
        y = arg(net, builtin, x, net.constant([axis], index_types[0]), index_types[1])
        model, data = net.finish(y), with_ties(net, x)
        if net.dtype.name in ("float32", "int8", "uint8", "int32", "bool"):
            assert_like_litert(model, [data])
        else:
            is_extreme = data == (np.max if builtin == "ARG_MAX" else np.min)(
                data, axis, keepdims=True
            )
            first = (np.cumsum(is_extreme, axis) == 0).sum(axis)
            assert_close(run(model, data), [np.asarray(first, y.dtype)])


def top_k(net, x, k, dtype="int32"):
    return net.op("TOPK_V2", [x, k], [net.like(x), net.tensor([], dtype)])


@pytest.mark.parametrize("kind", declared("TOPK_V2"))
def test_top_k(kind):
    for seed in seeds(4):
        net = network(kind, seed)
        x = net.data(*sizes(net, pick(net, [0, 1, 3]), 3), pick(net, [1, 5, 40]))
        k = int(net.rng.integers(x.shape[-1] + 1))
        index_types = [pick(net, ["int16", "int32"]) for _ in range(2)]
        model = net.finish(*top_k(net, x, net.constant(k, index_types[0]), index_types[1]))
        data = pick(net, [with_ties(net, x), values(net, x.shape)])
        if net.dtype.name in PLAIN + SMALL:
            assert_like_litert(model, [data])
        else:
            order = np.argsort(-data.astype(object), kind="stable")[..., :k].astype(index_types[1])
            assert_close(run(model, data), [np.take_along_axis(data, order, -1), order])


@pytest.mark.parametrize("kind", declared("CUMSUM"))
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumulative_sum(kind, exclusive, reverse):
    for seed in seeds(2):
        net = network(kind, seed)
        x = net.data(*sizes(net, pick(net, [1, 2, 5]), 4))
        inputs = [x, net.input([], "int32")]
        y = net.op(
            "CUMSUM", inputs, net.like(x), "CumsumOptions", exclusive=exclusive, reverse=reverse
        )
        axis = np.array(net.rng.integers(-len(x.shape), len(x.shape)), np.int32)
        if kind in PLAIN:
            assert_like_litert(net.finish(y), [net.feed()[0], axis])
        else:
            data = net.rng.integers(20, size=x.shape).astype(kind)
            sums = np.flip(np.flip(data, axis).cumsum(axis), axis) if reverse else data.cumsum(axis)
            assert_close(run(net.finish(y), data, axis), [(sums - data * exclusive).astype(kind)])


def segments(net, name, x, ids, count):
    inputs = [x, ids, net.constant(count, "int32")]
    return net.op(f"UNSORTED_SEGMENT_{name}", inputs, net.like(x))


@pytest.mark.parametrize("name", SEGMENTS)
@pytest.mark.parametrize("kind", ["float32", "int32"])
def test_unsorted_segments(name, kind):
    for seed in seeds(5):
        net = network(kind, seed)
        x = net.data(*sizes(net, pick(net, [1, 2, 4]), 5))
        ids = net.input(x.shape[: net.rng.integers(len(x.shape)) + 1], "int32")
        feed = [net.feed()[0], net.rng.integers(-1, 5, ids.shape, np.int32)]
        model = net.finish(segments(net, name, x, ids, pick(net, [5, [7]])))
        # An empty segment's huge value would hide any error in the others.
        np.testing.assert_allclose(run(model, *feed)[0], litert(model, *feed)[0], rtol=1e-6)


@pytest.mark.parametrize("kind", declared("SEGMENT_SUM"))
def test_segments_in_every_type(kind):
    net, ids = network(kind), np.array([0, 0, 1, 2, 2, 2], np.int64)
    x, id_tensor = net.data(6, 3), net.constant(ids)
    outputs = [segments(net, name, x, id_tensor, 3) for name in SEGMENTS]
    outputs.append(net.op("SEGMENT_SUM", [x, id_tensor], net.like(x)))
    data = values(net, x.shape)
    oracles = [*SEGMENTS.values(), np.sum]
    expected = [np.array([f(data[ids == i], 0) for i in range(3)]).astype(kind) for f in oracles]
    assert_close(run(net.finish(*outputs), data), expected)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n, x: reduction(n, "SUM", x, n.constant([2], "int32")), "axis 2 is outside"),
        (lambda n, x: reduction(n, "SUM", x, n.constant([1.0], "float32")), "signed integers"),
        (lambda n, x: reduction(n, "REDUCE_ANY", x, n.constant([0], "int32")), "no ReduceAny"),
        (lambda n, x: arg(n, "ARG_MAX", x, n.constant([0, 1], "int32")), "must have 1 value"),
        (lambda n, x: arg(n, "ARG_MIN", n.data(0), n.constant(0, "int32")), "no values to choose"),
        (lambda n, x: top_k(n, x, n.constant(4, "int32"))[0], "k is 4.*have 3 values"),
        (lambda n, x: top_k(n, n.data(40000), n.constant(1, "int32"), "int16")[0], "cannot hold"),
        (lambda n, x: segments(n, "SUM", x, n.input([3], "int32"), 2), "must begin with"),
        (lambda n, x: segments(n, "SUM", x, n.input([2], "int32"), -1), "below 0"),
        (lambda n, x: n.op("SEGMENT_SUM", [x, n.constant([1, 0], "int32")], n.like(x)), "sorted"),
    ],
)
def test_bad_models(build, message):
    net = Network()
    model = net.finish(build(net, net.data(2, 3)))
    with pytest.raises(neurun.Error, match=message):
        neurun.load(model)


def test_a_maximum_does_not_rescale():
    net = Network("int8")
    y = net.op("REDUCE_MAX", [net.data(3), net.constant(0, "int32")], net.result([]))
    with pytest.raises(neurun.UnsupportedError, match="ReduceMax"):
        neurun.load(net.finish(y))


@pytest.mark.parametrize("kind", ["float32", "int32"])
def test_sorted_segments_that_come_at_run_time(kind):
    net = network(kind)
    x = net.data(5, 2)
    model = net.finish(net.op("SEGMENT_SUM", [x, net.input([5], "int32")], net.like(x)))
    ids = np.int32([[0, 0, 1, 2, 2], [0, 0, 0, 0, 0], [0, 1, 2, 3, 4]])
    assert_like_litert(model, *([values(net, x.shape), row] for row in ids))


@pytest.mark.parametrize("kind", ["float32", "qint8"])
def test_axes_and_counts_that_come_at_run_time(kind):
    net = network(kind)
    x, n = net.data(2, 3, 4), net.input([], "int32")
    outputs = [
        reduction(net, builtin, x, n) for builtin in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MIN")
    ]
    model = net.finish(*outputs, arg(net, "ARG_MAX", x, n), *top_k(net, x, n))
    assert_like_litert(model, *([values(net, x.shape), np.array(i, np.int32)] for i in (2, 1)))


def test_bad_values_at_run_time():
    net = Network()
    x, ids, axis = net.data(2), net.input([2], "int32"), net.input([], "int32")
    model = net.finish(segments(net, "MAX", x, ids, 3), net.op("CUMSUM", [x, axis], net.like(x)))
    with pytest.raises(neurun.InputError, match="segment id 3 is outside its 3 segments"):
        run(model, [1.0, 2.0], np.int32([0, 3]), np.int32(0))
    with pytest.raises(neurun.InputError, match="axis 1 is outside a tensor of rank 1"):
        run(model, [1.0, 2.0], np.int32([0, 2]), np.int32(1))
