"""Loops, branches and composites."""

import signal

import numpy as np
import pytest

import neurun
from support.flow import FlowNetwork
from support.network import DTYPES
from support.oracle import assert_close, assert_like_litert, litert
from support.seeds import seeds


def counted(net, count, step, values):
    """Applies `step` to the values `count` times."""

    def body(g, i, n, *xs):
        return [g.plus(i, 1), n, *step(g, *xs)]

    return net.loop(lambda g, i, n, *_: g.less(i, n), body, [net.integer(0), count, *values])[2:]


def feeds(net, *firsts):
    return [[np.array(first, net.inputs[0].dtype), *net.feed()[1:]] for first in firsts]


@pytest.mark.parametrize("seed", seeds(3))
def test_a_loop_with_layers_swaps_and_constant_values(seed):
    net = FlowNetwork(seed=seed)
    count, a, b = net.input([], "int32"), net.data(2, 5), net.data(2, 5)

    def step(g, a, b, weights):
        mixed = g.op("FULLY_CONNECTED", [a, weights, None], g.like(a), "FullyConnectedOptions")
        return [b, g.op("TANH", [g.plus(mixed, b)], g.like(a)), weights]

    model = net.finish(*counted(net, count, step, [a, b, net.fixed(5, 5)]))
    assert_like_litert(model, *feeds(net, 3, 0, 1, 8))
    session = neurun.load(model)
    assert not any(info.dynamic for info in session.outputs)
    (layer,) = [line for line in session.explain().splitlines() if "FullyConnected" in line]
    assert layer.startswith("0.body.") and "compiled" in layer


def test_nested_loops():
    net = FlowNetwork()
    count, x = net.input([], "int32"), net.data(3)

    def outer(g, x, n):
        return [*counted(g, n, lambda h, y: [h.plus(y, 1.0)], [x]), g.plus(n, 1)]

    model = net.finish(counted(net, count, outer, [x, net.integer(1)])[0])
    assert neurun.load(model).run(4, [0, 1, 2])[0].tolist() == [10, 11, 12]
    assert_like_litert(model, *feeds(net, 0, 2, 5))


@pytest.mark.parametrize("gap", [1, 2])
@pytest.mark.parametrize(("lift", "how"), [("EXPAND_DIMS", 0), ("RESHAPE", [1, 2])])
def test_a_list_that_a_loop_fills_is_static(gap, lift, how):
    """With a gap of 2 it is another computation, and must stay so."""
    net = FlowNetwork()
    count, rows, x = net.input([], "int32"), net.data(6, 2), net.data(2)

    def body(g, i, n, rows, x):
        def vector(first, rest):
            return g.concat([g.reshape(first, (1,)), g.integer([rest])], 0)

        head = g.op(
            "SLICE", [rows, g.integer([0, 0]), vector(i, -1)], g.like(rows, shapeSignature=[-1, -1])
        )
        tail = g.op(
            "SLICE",
            [rows, vector(g.plus(i, gap), 0), g.integer([-1, -1])],
            g.like(rows, shapeSignature=[-1, -1]),
        )
        item = g.op(lift, [x, g.integer(how)], g.like(rows, shapeSignature=[-1, -1]))
        joined = g.op(
            "CONCATENATION",
            [head, item, tail],
            g.like(rows, shapeSignature=[-1, -1]),
            "ConcatenationOptions",
        )
        return [g.plus(i, 1), n, joined, g.plus(x, x)]

    model = net.finish(
        net.loop(lambda g, i, n, *_: g.less(i, n), body, [net.integer(0), count, rows, x])[2]
    )
    assert_like_litert(model, *feeds(net, 2, 0, 6 // gap))
    session = neurun.load(model)
    assert session.outputs[0].dynamic == (gap != 1)
    with pytest.raises(neurun.InputError, match=r"op 0 \(While\)"):
        session.run(*feeds(net, 7)[0])
    assert session.run(0, np.ones((0, 2)), np.ones(2))[0].shape == (0, 2)


def growing():
    net = FlowNetwork()
    count, x = net.input([], "int32"), net.data(1, 4)

    def step(g, rows, last):
        new = g.dense(last, 4, activation="RELU6")
        return [g.plus(g.concat([rows, new], 0), 1.0), new]

    rows, _ = counted(net, count, step, [x, x])
    return net, net.finish(net.dense(rows, 3))


def test_a_value_that_grows():
    net, model = growing()
    assert_like_litert(model, *feeds(net, 2, 0, 30, 2))
    assert neurun.load(model).outputs[0].dynamic


def test_shapes_that_keep_changing_are_not_compiled_until_one_settles():
    net, model = growing()
    session = neurun.load(model)

    def method(count):
        (feed,) = feeds(net, count)
        assert_close(session.run(*feed), litert(model, *feed))
        return session.placements[-1].method.split()[0]

    assert [method(count) for count in (1, 2, 3, 4)] == ["compiled"] * 2 + ["NumPy,"] * 2
    assert [method(4), method(4), method(1)] == ["NumPy,", "compiled", "compiled"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_if(dtype):
    net = FlowNetwork(dtype)
    condition, x = net.input([1], bool), net.data(2, 6)
    outputs = net.branch(
        condition,
        lambda g, x: [g.requantize(g.dense(x, 6), like=x), x],
        lambda g, x: [
            x,
            g.constant(np.ones(x.shape), dtype, scale=x.scale, zero_point=x.zero_point),
        ],
        [x],
    )
    model = net.finish(*outputs)
    session = neurun.load(model, backends="reference")
    for feed in feeds(net, [True], [False], [True]):
        assert_close(session.run(*feed), litert(model, *feed))


def test_case():
    net = FlowNetwork()
    index, x = net.input([], "int32"), net.data(2, 6)
    branches = [lambda g, x, i=i: [g.plus(x, float(i))] for i in range(3)]
    assert_like_litert(net.finish(*net.case(index, branches, [x])), *feeds(net, 1, 0, 2, -1, 3))


def test_branches_with_different_shapes():
    net = FlowNetwork()
    condition, x = net.input([], bool), net.data(2, 6)
    (y,) = net.branch(
        condition, lambda g, x: [g.concat([x, x], 0)], lambda g, x: [g.plus(x, x)], [x]
    )
    assert_like_litert(net.finish(net.dense(y, 3)), *feeds(net, True, False, True))


def test_a_branch_need_not_suit_the_shapes_that_never_reach_it():
    net = FlowNetwork()
    condition, x = net.input([], bool), net.data(6)
    (y,) = net.branch(condition, lambda g, x: [g.reshape(x, (2, 3))], lambda g, x: [x], [x])
    session = neurun.load(net.finish(y))
    assert session.run(False, np.ones(5))[0].shape == (5,)
    with pytest.raises(neurun.InputError, match=r"op 0 \(If\).*\(Reshape\).*\[5\].*\[2, 3\]"):
        session.run(True, np.ones(5))


def test_a_constant_condition_leaves_no_branch():
    net = FlowNetwork()
    x = net.data(3)
    (y,) = net.branch(net.constant(False), lambda g, x: [x], lambda g, x: [g.plus(x, x)], [x])
    session = neurun.load(net.finish(y))
    assert [p.backend for p in session.placements] == [None, "cpu"]
    assert session.run([1, 2, 3])[0].tolist() == [2, 4, 6]


@pytest.mark.parametrize("dtype", DTYPES)
def test_composites_run_as_their_decomposition(dtype):
    net = FlowNetwork(dtype)

    def block(g, x):
        (inner,) = g.composite(lambda h, y: [h.dense(y, 4)], [x])
        return [g.arithmetic("ADD", inner, x), inner]

    first, second = net.composite(block, [net.data(2, 4)])
    model, feed = net.finish(net.arithmetic("MUL", first, second)), net.feed()
    assert_close(neurun.load(model, backends="reference").run(*feed), litert(model, *feed))
    assert {p.backend for p in neurun.load(model).placements} == {None, "cpu"}


def test_a_setting_for_an_op_holds_for_its_expansion(monkeypatch):
    net = FlowNetwork()
    (y,) = net.composite(lambda g, x: [g.plus(x, 1.0)], [net.data(3)])
    monkeypatch.setenv("NEURUN_OP_BACKEND_Composite", "reference")
    session = neurun.load(net.finish(net.plus(y, 1.0)))
    assert [p.backend for p in session.placements] == [None, "reference", "cpu"]


def test_an_endless_loop_yields_to_a_signal():
    net = FlowNetwork()
    model = net.finish(
        *net.loop(lambda g, i: g.less(i, 1), lambda g, i: [g.plus(i, 0)], [net.input([], "int32")])
    )
    session, before = neurun.load(model), signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            session.run(0)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert session.run(7)[0] == 7


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda m: setattr(m.subgraphs[0].operators[0].builtinOptions, "bodySubgraphIndex", 0),
            "runs itself",
        ),
        (
            lambda m: setattr(m.subgraphs[0].operators[0].builtinOptions, "condSubgraphIndex", 9),
            "entry 9",
        ),
        (lambda m: m.subgraphs[2].outputs.pop(), "outputs of its body graph"),
        (lambda m: m.subgraphs[1].inputs.append(0), "written twice"),
        (lambda m: setattr(m.subgraphs[1], "outputs", [0]), "must give one bool"),
    ],
    ids=range(5),
)
def test_a_loop_that_contradicts_itself(damage, cause):
    net, _ = growing()
    damage(net.model)
    with pytest.raises(neurun.ModelError, match=cause):
        neurun.load(net.finish())
