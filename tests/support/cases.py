"""Random cases for each op. A case adds its op to a Network, and returns the output."""

import math

import numpy as np

from support.builder import ACTIVATIONS, SAME, VALID

# Round the widths of vectors and of tiles.
CHANNELS = [1, 2, 3, 4, 5, 8, 15, 16, 17, 24, 33, 64, 70, 130]


def pick(net, options):
    return options[net.rng.integers(len(options))]


def sizes(net, count, high, low=1):
    return tuple(net.rng.integers(low, high, count, endpoint=True).tolist())


def activation(net):
    return pick(net, list(ACTIVATIONS))


def window(net, dilated=True):
    return {
        "kernel": pick(net, [(1, 1), (3, 3), sizes(net, 2, 5), sizes(net, 2, 5), (1, 12)]),
        "strides": pick(net, [(1, 1), sizes(net, 2, 3)]),
        "dilations": pick(net, [(1, 1), sizes(net, 2, 3)]) if dilated else (1, 1),
        "padding": pick(net, [SAME, VALID]),
        "activation": activation(net),
    }


def image(net, window, channels):
    spans = np.multiply(np.subtract(window["kernel"], 1), window["dilations"])
    height, width = (sizes(net, 2, 18) + spans * (window["padding"] == VALID)).tolist()
    return net.data(pick(net, [1, 1, 2, 3]), height, width, channels)


def conv(net):
    options = window(net)
    x = image(net, options, pick(net, CHANNELS))
    return net.conv(x, pick(net, CHANNELS), per_channel=pick(net, [True, True, False]), **options)


def grouped_conv(net):
    options, groups = window(net), pick(net, [2, 3])
    x = image(net, options, groups * pick(net, CHANNELS[:9]))
    return net.conv(x, groups * pick(net, CHANNELS[:9]), groups=groups, **options)


def depthwise(net):
    options = window(net)
    x = image(net, options, pick(net, CHANNELS))
    return net.depthwise(
        x, pick(net, [1, 1, 2, 3]), per_channel=pick(net, [True, False]), **options
    )


def padded_conv(net):
    x = net.pad(
        net.data(1, *sizes(net, 2, 9, 3), pick(net, CHANNELS)),
        [(0, 0), sizes(net, 2, 4, 0), sizes(net, 2, 4, 0), (0, 0)],
    )
    options = {"strides": sizes(net, 2, 2), "padding": pick(net, [SAME, VALID])}
    return net.conv(x, 5, **options) if pick(net, [True, False]) else net.depthwise(x, **options)


def pool(builtin):
    def case(net):
        options = window(net, dilated=False)
        return net.pool(builtin, image(net, options, pick(net, CHANNELS)), **options)

    return case


def fully_connected(net):
    x = net.data(*sizes(net, pick(net, [0, 1, 1, 2, 3]), 4), pick(net, [*CHANNELS, 700]))
    options = {
        "activation": activation(net),
        "per_channel": pick(net, [True, False]),
        "bias": pick(net, [True, True, False]),
    }
    shape = pick(net, [{}, {"keep_dims": True}, {"depth": math.prod(x.shape[-2:])}])
    return net.dense(x, pick(net, [*CHANNELS, 500]), **shape, **options)


def arithmetic(builtin):
    def case(net):
        shape = (*sizes(net, pick(net, [0, 1, 2, 3]), 5), pick(net, [*CHANNELS, 1100]))

        def broadcasting():
            thinned = [pick(net, [size, size, 1]) for size in shape]
            return pick(net, [shape, thinned[net.rng.integers(len(shape) + 1) :]])

        a, b = net.data(*broadcasting()), pick(net, [net.data, net.fixed])(*broadcasting())
        return net.arithmetic(builtin, *pick(net, [(a, b), (b, a), (a, a)]), activation(net))

    return case


def any_tensor(net):
    return net.data(*sizes(net, pick(net, [0, 1, 2, 3, 3]), 6), pick(net, CHANNELS))


def concat(net):
    first = any_tensor(net)
    axis, parts = int(net.rng.integers(-len(first.shape), len(first.shape))), [first]
    for _ in range(pick(net, [0, 1, 2, 3])):
        shape = list(first.shape)
        shape[axis] = pick(net, CHANNELS[:9])
        # LiteRT rescales only uint8.
        coding = {"scale": first.scale, "zero_point": first.zero_point}
        other = net.data(*shape) if net.dtype == np.uint8 else net.input(shape, net.dtype, **coding)
        parts.append(pick(net, [other, other, first]))
    return net.concat(parts, axis)


def reshape(net):
    x = any_tensor(net)
    return net.reshape(x, pick(net, [(-1,), (1, -1), (x.shape[-1], -1, 1), x.shape[::-1]]))


def pad(net):
    x = any_tensor(net)
    return net.pad(x, [pick(net, [(0, 0), sizes(net, 2, 3, 0)]) for _ in x.shape])


def mean(net):
    x = any_tensor(net)
    rank = len(x.shape)
    axes = pick(net, [sizes(net, pick(net, [1, 2]), rank - 1, -rank), range(max(rank - 1, 1))])
    return net.mean(x, list(axes), keep_dims=pick(net, [True, False]))


def softmax(net):
    return net.softmax(any_tensor(net), beta=pick(net, [1.0, 1.0, 0.3, 4.0]))


def convert(net):
    x = any_tensor(net)
    dtype = pick(net, ["int8", "uint8", "float32"] if net.quantized else ["int8", "uint8"])
    return net.op(
        "DEQUANTIZE" if dtype == "float32" else "QUANTIZE", [x], net.result(x.shape, dtype)
    )


def strided_slice(net):
    x = any_tensor(net)
    begin = [int(net.rng.integers(-size, size)) for size in x.shape]
    end = [int(net.rng.integers(-size - 2, size + 2)) for size in x.shape]
    shrink = pick(net, [0, 0, 1])
    strides = [1 if shrink and axis == 0 else pick(net, [1, 1, 2, -1]) for axis in range(len(end))]
    masks = {"beginMask": int(net.rng.integers(16)), "endMask": int(net.rng.integers(16))}
    inputs = [x, *(net.constant(values, "int32") for values in (begin, end, strides))]
    return net.op(
        "STRIDED_SLICE", inputs, net.like(x), "StridedSliceOptions", shrinkAxisMask=shrink, **masks
    )


def pack(net):
    x = any_tensor(net)
    other = net.input(x.shape, x.dtype, x.scale, x.zero_point)
    axis = int(net.rng.integers(-len(x.shape) - 1, len(x.shape) + 1))
    return net.op("PACK", [x, other], net.like(x), "PackOptions", valuesCount=2, axis=axis)


CASES = {
    "conv": conv,
    "grouped_conv": grouped_conv,
    "padded_conv": padded_conv,
    "depthwise": depthwise,
    "max_pool": pool("MAX_POOL_2D"),
    "average_pool": pool("AVERAGE_POOL_2D"),
    "fully_connected": fully_connected,
    "add": arithmetic("ADD"),
    "sub": arithmetic("SUB"),
    "mul": arithmetic("MUL"),
    "concat": concat,
    "reshape": reshape,
    "pad": pad,
    "mean": mean,
    "softmax": softmax,
    "convert": convert,
    "strided_slice": strided_slice,
    "pack": pack,
}


def random_graph(net, layers=9):
    """Branches, shared tensors and data movement: where fusion and memory reuse can go wrong."""
    tensors = [net.data(pick(net, [1, 2]), *sizes(net, 2, 14, 3), pick(net, CHANNELS[:11]))]

    def alike(x, axes):
        return pick(net, [t for t in tensors if all(t.shape[a] == x.shape[a] for a in axes)])

    def same_window():
        return window(net) | {"padding": SAME, "strides": pick(net, [(1, 1), (1, 1), (2, 2)])}

    def join(x):
        axis = pick(net, [0, 1, 2, 3, 3, 3])
        other = alike(x, {0, 1, 2, 3} - {axis})
        return net.concat([x, other if other is x else net.requantize(other, like=x)], axis)

    def combine(x):
        other = pick(net, [alike(x, range(4)), alike(x, range(4)), net.fixed(x.shape[3])])
        return net.arithmetic(
            pick(net, ["ADD", "SUB", "MUL"]), *pick(net, [(x, other), (other, x)]), activation(net)
        )

    def viewed(builtin, x, shape, *steering, options=None, **fields):
        operands = [x, *(net.constant(values, "int32") for values in steering)]
        return net.op(builtin, operands, net.like(x, shape), options, **fields)

    def transposed(x):
        order = pick(net, [(0, 2, 1, 3), (0, 3, 2, 1), (0, 1, 3, 2)])
        return viewed("TRANSPOSE", x, [x.shape[axis] for axis in order], order)

    def sliced(x):
        strides = [1, *(pick(net, [1, 1, 2, -1]) for _ in range(3))]
        begin = [int(net.rng.integers(size)) * pick(net, [0, 1]) for size in x.shape]
        shape = np.empty(x.shape)[tuple(map(slice, begin, [None] * 4, strides))].shape
        options = {"options": "StridedSliceOptions", "endMask": 15}
        return viewed("STRIDED_SLICE", x, shape, begin, [0] * 4, strides, **options)

    def stacked(x):
        axis, (n, h, w, c) = pick(net, [1, 3, 4]), x.shape
        parts = [x, net.requantize(net.arithmetic("ADD", x, x), like=x)]
        both = net.like(x, (*x.shape[:axis], 2, *x.shape[axis:]))
        net.op("PACK", parts, both, "PackOptions", valuesCount=2, axis=axis)
        halves = [net.like(x, (n, h, w, c)) for _ in parts]
        net.op("UNPACK", [both], halves, "UnpackOptions", num=2, axis=axis)
        return net.arithmetic("SUB", *halves)

    def enlarged(x):
        (n, h, w, c), stride = x.shape, 1 + (max(x.shape[1:3]) < 12)
        shape = (n, h * stride, w * stride, c)
        if pick(net, [True, False]):
            return viewed("RESIZE_BILINEAR", x, shape, shape[1:3], options="ResizeBilinearOptions")
        weights, bias = net.parameters(x, (c, *sizes(net, 2, 4, 2), c), 0)
        inputs, strides = (
            [net.constant(shape, "int32"), weights, x, bias],
            {"strideH": stride, "strideW": stride},
        )
        return net.op(
            "TRANSPOSE_CONV", inputs, net.result(shape), "TransposeConvOptions", **strides
        )

    layer_kinds = [
        transposed,
        sliced,
        stacked,
        enlarged,
        lambda x: net.op(pick(net, ["RELU", "HARD_SWISH"]), [x], net.result(x.shape)),
        lambda x: net.conv(x, pick(net, [x.shape[3], *CHANNELS[:11]]), **same_window()),
        lambda x: net.conv(x, x.shape[3], (1, 1)),
        lambda x: net.conv(x, x.shape[3], (1, 1), strides=sizes(net, 2, 3)),
        lambda x: net.conv(x, pick(net, [x.shape[3], 32]), (3, 3)),
        lambda x: net.depthwise(x, pick(net, [1, 1, 2]), **same_window()),
        lambda x: net.pool(
            pick(net, ["MAX_POOL_2D", "AVERAGE_POOL_2D"]),
            x,
            **same_window() | {"dilations": (1, 1)},
        ),
        lambda x: net.dense(x, pick(net, CHANNELS[:11]), keep_dims=True),
        lambda x: net.pad(
            x, [(0, 0), sizes(net, 2, 2, 0), sizes(net, 2, 2, 0), (0, pick(net, [0, 0, 3]))]
        ),
        lambda x: net.reshape(x, (x.shape[0], x.shape[2], x.shape[1], x.shape[3])),
        lambda x: net.arithmetic("MUL", x, net.mean(x, [1, 2], keep_dims=True)),
        net.softmax,
        join,
        join,
        combine,
        combine,
    ]
    for _ in range(layers):
        tensors.append(
            pick(net, layer_kinds)(pick(net, [tensors[-1], tensors[-1], pick(net, tensors)]))
        )
    read = {index for operator in net.graph.operators for index in operator.inputs}
    return [t for t in tensors[1:] if t.index not in read or net.rng.random() < 0.1]
