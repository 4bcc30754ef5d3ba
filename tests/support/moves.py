"""The ops of a Tangle. A move adds a few that read `x`, and returns what they make."""

import math

import numpy as np

from support.builder import SAME, VALID
from support.cases import CHANNELS, activation, pick, sizes, window

MOVES = []


def move(*conditions, weight=1):
    def register(function):
        MOVES.extend([(function, lambda x: all(holds(x) for holds in conditions))] * weight)
        return function

    return register


def ranked(low, high):
    return lambda x: low <= len(x.shape) <= high


def filled(x):
    return all(x.shape)


def real(x):
    return x.dtype == np.float32 or x.scale is not None


def narrow(x):
    return real(x) and x.dtype != np.int16


def floats(x):
    return x.dtype == np.float32


def number(x):
    return x.dtype != bool


def image(x):
    return len(x.shape) == 4 and real(x) and filled(x)


def steered(net, builtin, x, shape, *steering, options=None, **fields):
    operands = [x, *(net.integer(values) for values in steering)]
    return net.op(builtin, operands, net.like(x, shape), options, **fields)


def any_axis(net, x):
    return int(net.rng.integers(len(x.shape)))


def replaced(shape, axis, *new):
    return (*shape[:axis], *new, *shape[axis + 1 :])


def recoded(net, x, like):
    alike = (x.scale, x.zero_point) == (like.scale, like.zero_point)
    return x if alike else net.op("QUANTIZE", [x], net.like(like, x.shape))


def conformed(net, x, like, shape):
    """The elements of `x`, repeated or cut short to fill the shape, and coded as `like` is."""
    size, wanted = math.prod(x.shape), math.prod(shape)
    if size != wanted:
        x, count = net.reshape(x, [size]), -(-wanted // size)
        x = steered(net, "TILE", x, [count * size], [count]) if count > 1 else x
        x = steered(net, "SLICE", x, [wanted], [0], [wanted])
    return recoded(net, x if x.shape == tuple(shape) else net.reshape(x, shape), like)


def indices(net, shape, limits):
    """Good ones, which may be known only at run time."""
    values = net.integer(net.rng.integers(0, limits, shape))
    if pick(net, [True, False]):
        return values
    return net.op("FLOOR_MOD", [net.plus(values, net.clock), net.integer(limits)], net.like(values))


def fitting_window(net, x, dilated=True):
    options = window(net, dilated)
    spans = np.multiply(np.subtract(options["kernel"], 1), options["dilations"])
    return options | ({} if (spans < x.shape[1:3]).all() else {"padding": SAME})


def units(net, x):
    return pick(net, [x.shape[-1], x.shape[-1], pick(net, CHANNELS)])


@move(image, weight=5)
def conv(net, x):
    options = fitting_window(net, x) | pick(net, [{}, {"dilations": (1, 1)}])
    groups = pick(net, [1, 1, 1, *(n for n in (2, 3) if x.shape[3] % n == 0)])
    groups = groups if x.dtype != np.int16 and not net.hybrid else 1
    return net.conv(x, -(-units(net, x) // groups) * groups, groups=groups, **options)


@move(image, weight=4)
def pointwise(net, x):
    return net.conv(x, units(net, x), (1, 1), strides=pick(net, [(1, 1), sizes(net, 2, 3)]))


@move(image, weight=2)
def residual(net, x):
    y = net.conv(x, x.shape[3], pick(net, [(3, 3), (3, 3), sizes(net, 2, 5)]))
    return net.arithmetic(pick(net, ["ADD", "SUB"]), *pick(net, [(x, y), (y, x)]), activation(net))


@move(image, weight=2)
def dropped_pixels(net, x):
    y, strides = pick(net, [conv, pointwise, residual, depthwise])(net, x), sizes(net, 2, 3)
    return [net.conv(y, units(net, y), (1, 1), strides=strides) for _ in range(pick(net, [1, 2]))]


@move(image)
def shared_weights(net, x):
    options, count = fitting_window(net, x) | {"padding": SAME}, units(net, x)
    inputs = [x, *net.parameters(x, (count, *options["kernel"], x.shape[3]), 0)]
    windows = options, options | {"strides": sizes(net, 2, 2), "dilations": sizes(net, 2, 2)}
    return [net._windowed("CONV_2D", "Conv2DOptions", inputs, count, **each) for each in windows]


@move(image, weight=3)
def depthwise(net, x):
    return net.depthwise(x, pick(net, [1, 1, 2]), **fitting_window(net, x))


@move(image, weight=2)
def pool(net, x):
    builtin = pick(net, ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
    return net.pool(builtin, x, **fitting_window(net, x, dilated=False))


@move(image, narrow)
def transposed_conv(net, x):
    kernel, strides, padding = sizes(net, 2, 4), sizes(net, 2, 3), pick(net, [SAME, VALID])
    if net.hybrid:  # a pixel that no tap reaches may or may not get the NaN of its image's range
        kernel = np.maximum(kernel, strides).tolist()
    extra = np.maximum(np.subtract(kernel, strides), 0) * (padding == VALID)
    shape = (x.shape[0], *(np.multiply(x.shape[1:3], strides) + extra).tolist(), units(net, x))
    weights, bias = net.parameters(x, (shape[3], *kernel, x.shape[3]), 0)
    fields = {"strideH": strides[0], "strideW": strides[1], "padding": padding}
    inputs = [net.integer(shape), weights, x, bias]
    return net.op("TRANSPOSE_CONV", inputs, net.result(shape), "TransposeConvOptions", **fields)


@move(image, weight=2)
def resize(net, x):
    size, kind = sizes(net, 2, 16), pick(net, ["Bilinear", "NearestNeighbor"])
    builtin = "RESIZE_BILINEAR" if kind == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
    fields = pick(net, [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
    shape = (x.shape[0], *size, x.shape[3])
    return steered(net, builtin, x, shape, size, options=f"Resize{kind}Options", **fields)


@move(image)
def to_batches(net, x):
    (n, h, w, c), (a, b) = x.shape, sizes(net, 2, 3)
    amounts, shape = [(0, -h % a), (-w % b, 0)], (n * a * b, -(-h // a), -(-w // b), c)
    y = steered(net, "SPACE_TO_BATCH_ND", x, shape, (a, b), amounts)
    return steered(net, "BATCH_TO_SPACE_ND", net.depthwise(y), x.shape, (a, b), amounts)


@move(real, filled, ranked(1, 4), weight=2)
def dense(net, x):
    return net.dense(x, units(net, x), keep_dims=net.rng.random() < 0.8, activation=activation(net))


@move(real, filled, ranked(2, 4), lambda x: x.dtype in ("float32", "int8"))
def product(net, x):
    y, adjoint = net.another(x, lambda y: y.shape == x.shape), pick(net, [True, False])
    size = x.shape[-1 if adjoint else -2]
    if size > 40:
        return x
    result, fields = net.result((*x.shape[:-2], size, size)), {"adjX": adjoint, "adjY": not adjoint}
    return net.op("BATCH_MATMUL", [x, y], result, "BatchMatMulOptions", **fields)


@move(real, filled, ranked(3, 4), lambda x: x.dtype in ("float32", "int8"))
def lstm(net, x):
    if net.depth:  # unrolling would give each turn a state of its own
        return x
    rows = net.reshape(x, (-1, *x.shape[-2:])) if len(x.shape) == 4 else x
    cell = net.any_cell(norm=False)
    cell = cell._replace(peepholes=cell.peepholes and not cell.width)  # LiteRT misreads the pair
    y = net.lstm(rows, cell, timeMajor=pick(net, [True, False]))
    return net.reshape(y, (*x.shape[:-1], -1)) if len(x.shape) == 4 else y


def partner(net, x):
    """Something that broadcasts against `x`."""
    y = net.another(x, lambda y: all(a in (1, b) for a, b in zip(y.shape, x.shape, strict=True)))
    thinned = [pick(net, [size, 1]) for size in x.shape][pick(net, [0, 0, 1, 3, 9]) :]
    return pick(net, [y, y, net.fixed(*thinned)])


@move(number, weight=8)
def arithmetic(net, x):
    y = partner(net, x)
    builtin = pick(net, ["ADD", "SUB", "MUL"])
    return net.arithmetic(builtin, *pick(net, [(x, y), (y, x)]), activation(net))


@move(number, weight=2)
def extremum(net, x):
    y = recoded(net, partner(net, x), x)
    return net.op(pick(net, ["MAXIMUM", "MINIMUM"]), [y, x], net.like(x))


@move(floats)
def terms(net, x):
    others = [net.another(x, lambda y: y.shape == x.shape) for _ in range(pick(net, [1, 2, 3]))]
    return net.op("ADD_N", [*others, x], net.like(x))


@move(narrow)
def binary(net, x):
    builtin = pick(net, ["PRELU", "SQUARED_DIFFERENCE"])
    return net.op(builtin, [x, partner(net, x)], net.result(x.shape))


@move(real, weight=5)
def function(net, x):
    names = ["RELU", "RELU6", "ABS", *["HARD_SWISH"] * narrow(x), *["NEG", "TANH"] * floats(x)]
    if (builtin := pick(net, [*names, "LOGISTIC"])) == "LOGISTIC" and not floats(x):
        lowest, scale = (int(np.iinfo(x.dtype).min), 2**-8) if narrow(x) else (0, 2**-15)
        return net.op(builtin, [x], net.tensor(x.shape, x.dtype, scale, lowest))
    return net.op(builtin, [x], net.result(x.shape))


@move(lambda x: x.dtype == np.int32, weight=2)
def divide(net, x):
    divisor = net.integer(net.rng.integers(1, 9, x.shape[-1:]))
    return net.op(pick(net, ["DIV", "FLOOR_DIV", "FLOOR_MOD"]), [x, divisor], net.like(x))


@move(number, weight=2)
def compare(net, x):
    y = recoded(net, partner(net, x), x)
    mask = net.op(pick(net, ["LESS", "GREATER_EQUAL", "EQUAL"]), [x, y], net.tensor(x.shape, bool))
    return [mask, net.op("SELECT_V2", [mask, y, x], net.like(x))][: pick(net, [1, 2, 2])]


@move(lambda x: x.dtype == bool, weight=4)
def logic(net, x):
    return net.op(pick(net, ["LOGICAL_AND", "LOGICAL_OR"]), [x, partner(net, x)], net.like(x))


@move(weight=3)
def convert(net, x):
    if x.scale is not None:
        dtype = pick(net, ["float32", "int8", x.dtype, "uint8" if narrow(x) else "int16"])
        builtin = "DEQUANTIZE" if dtype == "float32" else "QUANTIZE"
    else:
        dtype = pick(net, ["float32", "int32", *["int8", "uint8", "int16"] * floats(x)])
        builtin = "CAST" if dtype in ("float32", "int32") else "QUANTIZE"
    return net.op(builtin, [x], net.result(x.shape, dtype))


@move(real, filled, ranked(1, 4), weight=2)
def reduce(net, x):
    axes = sorted({any_axis(net, x) for _ in range(2)})
    builtin, keeps = pick(net, ["MEAN", "SUM", "REDUCE_MAX"]), net.rng.random() < 0.7
    shape = np.zeros(x.shape).sum(tuple(axes), keepdims=keeps).shape
    y = steered(net, builtin, x, shape, axes, options="ReducerOptions", keepDims=keeps)
    return net.arithmetic("MUL", x, y) if keeps and pick(net, [True, False]) else y


@move(narrow, filled, ranked(1, 4))
def softmax(net, x):
    if floats(x) and pick(net, [True, False]):
        return net.op(pick(net, ["LOG_SOFTMAX", "L2_NORMALIZATION"]), [x], net.like(x))
    return net.softmax(x)


@move(number, filled, ranked(1, 5))
def arg_extreme(net, x):
    axis, kind = any_axis(net, x), pick(net, ["Max", "Min"])
    inputs, places = [x, net.integer(axis)], net.tensor(replaced(x.shape, axis), "int32")
    return net.op(
        f"ARG_{kind.upper()}", inputs, places, f"Arg{kind}Options", outputType=places.type
    )


@move(number, filled, ranked(1, 5))
def top_k(net, x):
    shape = (*x.shape[:-1], *sizes(net, 1, min(x.shape[-1], 40)))
    outputs = [net.tensor(shape, "int32"), net.like(x, shape)]
    net.op("TOPK_V2", [x, net.integer(shape[-1])], outputs[::-1])
    return outputs


@move(floats, filled)
def spectrum(net, x):
    rows, length = pick(net, [1, 2, 5, 9]), pick(net, [4, 8, 64])
    inputs = [conformed(net, x, x, (rows, 1, length)), net.integer([1, length])]
    y = net.op("RFFT2D", inputs, net.tensor((rows, 1, length // 2 + 1), "complex64"))
    return net.op(pick(net, ["COMPLEX_ABS", "REAL", "IMAG"]), [y], net.tensor(y.shape))


@move(ranked(1, 5), weight=6)
def concat(net, x):
    axis = pick(net, [any_axis(net, x), len(x.shape) - 1])

    def other():
        y = net.another(x, lambda y: replaced(y.shape, axis) == replaced(x.shape, axis))
        y = pick(net, [y, y, y, net.fixed(*replaced(x.shape, axis, 2))]) if filled(x) else y
        return y if x.dtype == np.uint8 else recoded(net, y, x)  # LiteRT rescales only uint8

    parts = [x, *(other() for _ in range(pick(net, [0, 1, 1, 2])))]
    return net.concat(pick(net, [parts, parts[::-1]]), axis)


@move(ranked(0, 4))
def pack(net, x):
    axis = int(net.rng.integers(len(x.shape) + 1))
    parts = [x, recoded(net, net.another(x, lambda y: y.shape == x.shape), x)]
    both = net.like(x, (*x.shape[:axis], 2, *x.shape[axis:]))
    return net.op("PACK", parts, both, "PackOptions", valuesCount=2, axis=axis)


@move(ranked(1, 5), filled, weight=3)
def split(net, x):
    axis = any_axis(net, x)
    if (size := x.shape[axis]) <= 3 and len(x.shape) != 4:
        parts = [net.like(x, replaced(x.shape, axis)) for _ in range(size)]
        return net.op("UNPACK", [x], parts, "UnpackOptions", num=size, axis=axis)
    first = pick(net, [size // 2, *sizes(net, 1, size)])  # either part may be empty
    counts = [first, size - first]
    parts = [net.like(x, replaced(x.shape, axis, count)) for count in counts]
    inputs = [x, net.integer(counts), net.integer(axis)]
    return net.op("SPLIT_V", inputs, parts, "SplitVOptions", numSplits=2)


@move(filled, weight=4)
def reshape(net, x):
    n, c = (1, *x.shape)[-len(x.shape) :][0], (1, *x.shape)[-1]
    shapes = [x.shape, (n, -1, 1, 1), (1, 1, -1, c), (n, -1), net.rng.permutation(x.shape or 1)]
    if len(x.shape) == 4:
        shapes += [(n, x.shape[2], x.shape[1], c)] * 3
    return net.reshape(x, pick(net, shapes) if x.shape else (1, 1, 1, 1))


@move(ranked(2, 5), weight=2)
def transpose(net, x):
    order = net.rng.permutation(len(x.shape))
    order = pick(net, [order, [*order[order < len(order) - 1], len(order) - 1]])
    return steered(net, "TRANSPOSE", x, [x.shape[axis] for axis in order], order)


@move(ranked(1, 5), filled, weight=4)
def strided_slice(net, x):
    strides = [pick(net, [1, 1, 1, 2, -1]) for _ in x.shape]
    begin = [int(net.rng.integers(size)) * pick(net, [0, 1]) for size in x.shape]
    shape = np.empty(x.shape)[tuple(map(slice, begin, [None] * 5, strides))].shape
    fields = {"options": "StridedSliceOptions", "endMask": 31}
    return steered(net, "STRIDED_SLICE", x, shape, begin, [0] * len(begin), strides, **fields)


@move(ranked(4, 4), filled, lambda x: x.shape[3] % 4 == 0)
def depth_to_space(net, x):
    n, h, w, c = x.shape
    y = net.like(x, (n, 2 * h, 2 * w, c // 4))
    return net.op("DEPTH_TO_SPACE", [x], y, "DepthToSpaceOptions", blockSize=2)


@move(ranked(1, 5), filled)
def repeat(net, x):
    if pick(net, [True, False]):
        shape = [pick(net, [1, 2, 5]) if size == 1 else size for size in x.shape]
        return steered(net, "BROADCAST_TO", x, shape, shape)
    counts = replaced([1] * len(x.shape), any_axis(net, x), 2)
    return steered(net, "TILE", x, np.multiply(x.shape, counts).tolist(), counts)


def amounts_for(net, x, most):
    wanted = [pick(net, [(0, 0), sizes(net, 2, min(most(size), 2), 0)]) for size in x.shape]
    return [pick(net, [wanted[0], (0, 0), (0, 0)]), *wanted[1:]]


@move(number, ranked(1, 4), weight=3)
def pad(net, x):
    amounts = amounts_for(net, x, lambda size: 2)
    if not filled(x) or net.rng.random() < 0.7:
        return net.pad(x, amounts)
    inputs = [x, net.integer(amounts), conformed(net, net.another(x, filled), x, [1])]
    return net.op("PADV2", inputs, net.like(x, np.add(x.shape, np.sum(amounts, 1)).tolist()))


@move(number, filled, ranked(1, 4), weight=2)
def mirror_pad(net, x):
    mode = pick(net, [0, 1])
    amounts = amounts_for(net, x, lambda size: size - 1 + mode)
    shape = np.add(x.shape, np.sum(amounts, 1)).tolist()
    return steered(net, "MIRROR_PAD", x, shape, amounts, options="MirrorPadOptions", mode=mode)


@move(filled, ranked(1, 5), weight=2)
def gather(net, x):
    axis, shape = any_axis(net, x), sizes(net, pick(net, [0, 1, 1, 1]), 9)
    inputs = [x, indices(net, shape, x.shape[axis])]
    result = net.like(x, replaced(x.shape, axis, *shape))
    return net.op("GATHER", inputs, result, "GatherOptions", axis=axis)


@move(filled, ranked(1, 5))
def gather_nd(net, x):
    depth = any_axis(net, x) + 1
    shape = sizes(net, pick(net, [depth, depth, 0, 1]), 3)
    inputs = [x, indices(net, (*shape, depth), x.shape[:depth])]
    return net.op("GATHER_ND", inputs, net.like(x, (*shape, *x.shape[depth:])))


@move(filled, ranked(1, 5), weight=2)
def update(net, x):
    shape = [pick(net, [size, *sizes(net, 1, size)]) for size in x.shape]
    box = conformed(net, net.another(x, filled), x, shape)
    corner = indices(net, [len(shape)], x.shape)
    return net.op("DYNAMIC_UPDATE_SLICE", [x, box, corner], net.like(x))
