"""Ops whose indices or divisors arrive at run time, and what each must give for any number."""

import numpy as np
import pytest

import neurun
from neurun.ir import GraphBuilder, ops
from support.guards import guarded

ROWS = 5
DATA = np.arange(1, 1 + ROWS * 3, dtype=np.float32).reshape(ROWS, 3)


def row(i):
    return DATA[i] if 0 <= i < ROWS else None


def with_row(base, i, values):
    changed = base.copy()
    changed[i] = values
    return changed


def pair(g, i):
    return g.apply(ops.Pad(), i, [[0, 1]])


def top_values(g, x, i):
    k = g.apply(ops.Reshape(()), i)
    return g.apply_many(ops.TopKV2(), x, k, like=[x, g.tensor((), "int32")])[0]


def one_row(g, x):
    return g.apply(ops.Slice(), x, [0, 0], [1, 3])


# `build(graph, data, index of shape [1])`, and the result for a number, or None if it is refused.
INDEXING = {
    "gather": (lambda g, x, i: g.apply(ops.Gather(), x, i), row),
    "gather_nd": (lambda g, x, i: g.apply(ops.GatherNd(), x, i), row),
    "embedding": (lambda g, x, i: g.apply(ops.EmbeddingLookup(), i, x), row),
    "slice": (
        lambda g, x, i: g.apply(ops.Slice(), x, pair(g, i), np.array([1, 3], i.dtype)),
        row,
    ),
    "strided_slice": (
        lambda g, x, i: g.apply(ops.StridedSlice(), x, i, *np.array([[ROWS], [1]], i.dtype)),
        lambda i: DATA[i:],
    ),
    "update": (
        lambda g, x, i: g.apply(ops.DynamicUpdateSlice(), x, -DATA[:1], pair(g, i)),
        lambda i: with_row(DATA, min(max(i, 0), ROWS - 1), -DATA[0]),
    ),
    "scatter": (
        lambda g, x, i: g.apply(
            ops.ScatterNd(),
            g.apply(ops.Reshape((1, 1)), i),
            one_row(g, x),
            np.array(DATA.shape, i.dtype),
        ),
        lambda i: with_row(DATA * 0, i, DATA[0]) if 0 <= i < ROWS else None,
    ),
    "segments": (
        lambda g, x, i: g.apply(ops.UnsortedSegmentSum(), one_row(g, x), i, ROWS),
        lambda i: None if i >= ROWS else DATA * 0 if i < 0 else with_row(DATA * 0, i, DATA[0]),
    ),
    "one_hot": (
        lambda g, x, i: g.apply(ops.OneHot(axis=-1), i, ROWS, 1.0, 0.0, like=x),
        lambda i: np.float32([i == place for place in range(ROWS)]),
    ),
    "top_k": (top_values, lambda i: DATA[:, ::-1][:, : max(i, 0)] if i <= 3 else None),
}


def divided(op, a, b):
    if b == 0:
        return None
    towards_zero = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return {ops.Div: towards_zero, ops.FloorDiv: a // b, ops.FloorMod: a % b}[op]


def in_a_loop(g, build, result, *arguments):
    """Builds it in a body that runs twice, and keeps a result that is like `result`."""

    def graph(function):
        inner = GraphBuilder()
        return inner.finish(*function(inner, *(inner.input(x.shape, x.dtype) for x in values)))

    def body(inner, turn, _, *others):
        return inner.apply(ops.Add(), turn, 1), build(inner, *others), *others

    values = [g.constant(0), g.constant(result), *arguments]
    cond = graph(lambda h, turn, *_: [h.apply(ops.Less(), turn, 2, like=h.tensor((), bool))])
    return g.apply_many(ops.While(cond, graph(body)), *values, like=values)[1]


def check(backends, looped, build, data, dtype, numbers, expected):
    """Each failure is followed by a good run, as the numbers come in that order."""
    g = GraphBuilder()
    arguments = g.input(data.shape, data.dtype), g.input([1], dtype)
    result = in_a_loop(g, build, expected(1), *arguments) if looped else build(g, *arguments)
    session = neurun.load(g.finish(result), backends=backends)
    for place, number in enumerate(x for odd in numbers for x in (odd, 1)):
        feed = guarded(data, at_start=number < 0), guarded(np.array([number], dtype), place % 2)
        if (wanted := expected(number)) is None:
            with pytest.raises(neurun.InputError):
                session.run(*feed)
        else:
            assert session.run(*feed)[0].ravel().tolist() == wanted.ravel().tolist(), number
    return session


def check_indices(backends, looped, name, dtype):
    (build, result), limits = INDEXING[name], np.iinfo(dtype)
    numbers = [0, 3, ROWS - 1, ROWS, -1, -ROWS - 1, limits.min, limits.max, limits.max // 2 + 2]

    def summed(g, *arguments):  # one shape for any index, so that a loop can be compiled
        values = g.apply(ops.Reshape((-1,)), build(g, *arguments))
        return g.apply(ops.Sum(), values, [0])

    def total(number):
        return None if (values := result(number)) is None else values.sum()

    op, expected = (summed, total) if looped else (build, result)
    return check(backends, looped, op, DATA, dtype, numbers, expected)


def check_divisors(backends, looped, op, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    data = np.array([low, low + 1, -7, 0, 7, high], dtype)

    def expected(divisor):
        results = [divided(op, x, divisor) for x in data.tolist()]
        wrapped = [x if x is None else (x - low) % (high - low + 1) + low for x in results]
        return None if None in results else np.array(wrapped, dtype)

    numbers = [0, -1, 2, -2, low, high]
    check(backends, looped, lambda g, x, y: g.apply(op(), x, y), data, dtype, numbers, expected)
    for fixed in (0, -1, high):

        def by_a_constant(g, x, _, fixed=fixed):
            return g.apply(op(), x, np.array(fixed, dtype))

        if fixed or not looped:
            check(backends, looped, by_a_constant, data, dtype, [0], lambda _, n=fixed: expected(n))
