"""Ops with valid shapes and options far beyond those of real models."""

import numpy as np

from neurun.ir import GraphBuilder, Padding, Window, ops
from support.network import random_array

LARGEST = 2**31 - 1  # that a file can hold


def extreme(build):
    """A graph and its inputs. `build(graph)` gives an output, or several."""
    builder, rng = GraphBuilder(), np.random.default_rng(0)
    outputs = build(builder)
    graph = builder.finish(*(outputs if isinstance(outputs, tuple | list) else [outputs]))
    return graph, [random_array(rng, x.shape, x.dtype) for x in graph.inputs]


def weights(*shape):
    return random_array(np.random.default_rng(1), shape, "float32")


def convolution(image, kernel, op=ops.Conv2D, **window):
    window = Window(**{"padding": Padding.SAME, **window})
    return lambda g: g.apply(op(window=window), g.input(image), weights(*kernel))


def pooling(kernel, strides):
    op = ops.AvgPool2D(kernel, Window(strides, padding=Padding.SAME))
    return lambda g: g.apply(op, g.input((1, 9, 9, 3)))


def strides_that_multiply(g):
    x = g.input((1, 3, 3, 4))
    for _ in range(4):
        x = g.apply(ops.Conv2D(Window((LARGEST, LARGEST))), x, weights(4, 1, 1, 4))
    return x


def many_pieces(g):
    x = g.input((2, 3000))
    return g.apply_many(ops.Unpack(axis=1), x, like=[x] * 3000)


def eight_axes(g):
    x = g.apply(ops.Add(), g.input((2, 1) * 4), g.input((1, 2) * 4))
    x = g.apply(ops.Pad(), g.apply(ops.Transpose(), x, np.int32(range(8))[::-1]), [[1, 0]] * 8)
    return g.apply(ops.Mean(), g.apply(ops.MirrorPad(), x, [[0, 1]] * 8), [0, 2, 4, 7])


EXTREMES = {
    "many parts": lambda g: g.apply(ops.Concat(axis=1), *[g.input((2, 3))] * 5000),
    "many sizes": lambda g: g.apply(ops.Concat(axis=0), *(g.input([n + 1]) for n in range(1100))),
    "many terms": lambda g: g.apply(ops.AddN(), *(g.input((9, 70)) for _ in range(500))),
    "many pieces": many_pieces,
    "many groups": convolution((1, 3, 3, 8000), (4000, 1, 1, 2)),
    "window": pooling((LARGEST, LARGEST), (LARGEST, 1)),
    "wide window": pooling((2000, 2000), (1, LARGEST)),
    "long kernel": convolution((1, 1, 4000, 16), (16, 1, 3000, 16), padding=Padding.VALID),
    "dilation": convolution((1, 5, 5, 4), (4, 1, 3, 4), dilations=(LARGEST, 3000)),
    "stride": convolution((2, 5, 300, 64), (64, 3, 3, 64), strides=(LARGEST, 1)),
    "depthwise stride": convolution(
        (2, 5, 50, 4), (1, 3, 3, 4), ops.DepthwiseConv2D, strides=(LARGEST, LARGEST)
    ),
    "strides that multiply": strides_that_multiply,
    "multiplier": convolution((1, 3, 3, 2), (1, 3, 3, 20_000), ops.DepthwiseConv2D),
    "slice": lambda g: g.apply(
        ops.StridedSlice(), g.input((4, 4, 4)), [1, 1, 3], [4, 4, 0], [LARGEST, 1, -LARGEST]
    ),
    "eight axes": eight_axes,
}
