"""Loops that collect their results in the way that TensorFlow's converter writes."""

import numpy as np
import pytest

import neurun
from support.flow import FlowNetwork
from support.oracle import assert_like_litert


def set_item(g, items, item, index, after):
    def leading(scalar, rest):
        first = g.op("RESHAPE", [scalar, g.integer([1])], g.tensor([1], "int32"))
        parts = [first, g.integer([rest])]
        return g.op("CONCATENATION", parts, g.tensor([2], "int32"), "ConcatenationOptions")

    head, tail, joined = (g.tensor([1, 3], shapeSignature=[-1, 3]) for _ in range(3))
    g.op("SLICE", [items, g.integer([0, 0]), leading(index, -1)], head)
    g.op("SLICE", [items, leading(after, 0), g.integer([-1, -1])], tail)
    return g.op("CONCATENATION", [head, item, tail], joined, "ConcatenationOptions")


def collecting(rows=1, step=1):
    net = FlowNetwork()
    count, items, item = net.input([], "int32"), net.data(5, 3), net.data(rows, 3)

    def body(g, i, count, items, item):
        after, row = g.plus(i, step), g.reshape(item, [rows, 3])
        return [after, count, set_item(g, items, row, i, after), g.plus(item, item)]

    values = [net.integer(0), count, items, item]
    return net, net.finish(net.loop(lambda g, i, n, *_: g.less(i, n), body, values)[2])


def feed(net, count):
    return [np.array(count, np.int32), *net.feed()[1:]]


def test_the_loop_keeps_its_shapes():
    net, model = collecting()
    assert_like_litert(model, feed(net, 5), feed(net, 2))
    assert not neurun.load(model).outputs[0].dynamic


@pytest.mark.parametrize(("rows", "step"), [(2, 1), (1, 2)])
def test_slices_that_change_the_length_are_left_alone(rows, step):
    net, model = collecting(rows, step)
    assert_like_litert(model, feed(net, 3))


def test_an_index_past_the_end():
    net, model = collecting()
    with pytest.raises(neurun.InputError, match="outside axis 0, which has size 5"):
        neurun.load(model).run(*feed(net, 6))


def test_an_empty_list():
    _, model = collecting()
    assert neurun.load(model).run(0, np.ones((0, 3)), np.ones((1, 3)))[0].shape == (0, 3)
