"""Layers with seeded random weights, scaled so that quantised results neither vanish nor clip."""

import math

import numpy as np

from support.builder import ACTIVATIONS, SAME, ModelBuilder

DTYPES = ["float32", "int8", "uint8"]
QUANTIZABLE = ("int8", "uint8", "int16")


def random_array(rng, shape, dtype):
    kind = np.dtype(dtype).kind
    if kind in "fV":  # bfloat16 is of kind V
        return np.asarray(rng.normal(size=shape), dtype)
    if kind == "c":
        return np.asarray(rng.normal(size=shape) + 1j * rng.normal(size=shape), dtype)
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind == "O":
        words = [b"word" * rng.integers(3) + b"%d" % rng.integers(9) for _ in np.ndindex(*shape)]
        return np.array(words, object).reshape(shape)
    limits, wide = np.iinfo(dtype), np.uint64 if dtype == np.uint64 else np.int64
    return np.asarray(rng.integers(limits.min, limits.max, shape, wide, endpoint=True), dtype)


def swept(size, kernel, stride, dilation, padding):
    return math.ceil((size if padding == SAME else size - (kernel - 1) * dilation) / stride)


class Network(ModelBuilder):
    def __init__(self, dtype="float32", seed=0, quantized=None):
        """Integers of 8 and 16 bits are quantised, unless `quantized` is False."""
        super().__init__()
        self.dtype = np.dtype(dtype)
        self.quantized = self.dtype.name in QUANTIZABLE if quantized is None else quantized
        self._plain = quantized is False
        self.rng = np.random.default_rng(seed)

    def coding(self, dtype=None):
        """A scale and zero point for values of about -4 to 4."""
        dtype = np.dtype(dtype or self.dtype)
        if self._plain or dtype.name not in QUANTIZABLE:
            return {}
        if dtype == np.int16:  # the format gives these no zero point
            return {"scale": float(np.float32(self.rng.uniform(0.02, 0.04) / 256))}
        zero_point = int(np.iinfo(dtype).min + self.rng.integers(64, 192))
        return {"scale": float(np.float32(self.rng.uniform(0.02, 0.04))), "zero_point": zero_point}

    def data(self, *shape, **options):
        return self.input(shape, self.dtype, **self.coding(), **options)

    def result(self, shape, dtype=None):
        return self.tensor(shape, dtype or self.dtype, **self.coding(dtype))

    def fixed(self, *shape):
        return self.constant(random_array(self.rng, shape, self.dtype), **self.coding())

    def feed(self):
        return [random_array(self.rng, x.shape, x.dtype) for x in self.inputs]

    def parameters(self, x, shape, axis, per_channel=True, bias=True):
        units = shape[axis]
        gain = 0.7 / math.sqrt(math.prod(shape) / units)
        values = random_array(self.rng, shape, self.dtype)
        if not self.quantized:
            return [self.constant(values * gain, "float32"), self.fixed(units) if bias else None]
        if self.dtype == np.int8:
            values, zero_point = np.maximum(values, -127), 0
        else:
            per_channel, zero_point = False, int(self.rng.integers(100, 156))
        scale = self.rng.uniform(0.7, 1.3, units if per_channel else 1) * gain / 74
        weights = self.constant(values, scale=scale, zero_point=zero_point, axis=axis * per_channel)
        offsets = self.rng.normal(0, 0.5, units) / (scale * x.scale)
        return [weights, self.constant(offsets, "int32", scale=scale * x.scale) if bias else None]

    def conv(self, x, units, kernel=(3, 3), groups=1, per_channel=True, **window):
        parameters = self.parameters(x, (units, *kernel, x.shape[3] // groups), 0, per_channel)
        return self._windowed("CONV_2D", "Conv2DOptions", [x, *parameters], units, kernel, **window)

    def depthwise(self, x, multiplier=1, kernel=(3, 3), per_channel=True, **window):
        units = x.shape[3] * multiplier
        inputs = [x, *self.parameters(x, (1, *kernel, units), 3, per_channel)]
        window["depthMultiplier"] = multiplier
        return self._windowed(
            "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", inputs, units, kernel, **window
        )

    def pool(self, builtin, x, kernel=(2, 2), **window):
        window |= {"filterHeight": kernel[0], "filterWidth": kernel[1]}
        return self._windowed(builtin, "Pool2DOptions", [x], x.shape[3], kernel, **window)

    def _windowed(
        self,
        builtin,
        options,
        inputs,
        units,
        kernel,
        strides=(1, 1),
        dilations=(1, 1),
        padding=SAME,
        activation="NONE",
        **fields,
    ):
        x = inputs[0]
        sizes = [
            swept(*axis, padding)
            for axis in zip(x.shape[1:3], kernel, strides, dilations, strict=True)
        ]
        shape = (x.shape[0], *sizes, units)
        if options == "Pool2DOptions":
            output = self.like(x, shape)
        else:
            output = self.result(shape)
            fields |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
        fields |= {"strideH": strides[0], "strideW": strides[1], "padding": padding}
        return self.op(
            builtin,
            inputs,
            output,
            options,
            fusedActivationFunction=ACTIVATIONS[activation],
            **fields,
        )

    def dense(self, x, units, depth=None, keep_dims=False, activation="NONE", **weights):
        depth = depth or x.shape[-1]
        rows = x.shape[:-1] if keep_dims else (math.prod(x.shape) // depth,)
        inputs = [x, *self.parameters(x, (units, depth), 0, **weights)]
        fields = {"keepNumDims": keep_dims, "fusedActivationFunction": ACTIVATIONS[activation]}
        return self.op(
            "FULLY_CONNECTED",
            inputs,
            self.result((*rows, units)),
            "FullyConnectedOptions",
            **fields,
        )

    def arithmetic(self, builtin, a, b, activation="NONE"):
        output = self.result(np.broadcast_shapes(a.shape, b.shape))
        options = f"{builtin.title()}Options"
        return self.op(
            builtin, [a, b], output, options, fusedActivationFunction=ACTIVATIONS[activation]
        )

    def concat(self, parts, axis):
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.op(
            "CONCATENATION", parts, self.like(parts[0], shape), "ConcatenationOptions", axis=axis
        )

    def requantize(self, x, like):
        if not self.quantized:
            return x
        return self.op("QUANTIZE", [x], self.like(like, x.shape))

    def reshape(self, x, shape):
        output = self.like(x, np.empty(x.shape).reshape(shape).shape)
        return self.op("RESHAPE", [x, self.constant(shape, "int32")], output)

    def pad(self, x, amounts):
        output = self.like(x, np.add(x.shape, np.sum(amounts, 1)).tolist())
        return self.op("PAD", [x, self.constant(amounts, "int32")], output)

    def mean(self, x, axes, keep_dims=False):
        shape = (
            np.zeros(x.shape).sum(tuple({a % len(x.shape) for a in axes}), keepdims=keep_dims).shape
        )
        inputs = [x, self.constant(axes, "int32")]
        return self.op("MEAN", inputs, self.result(shape), "ReducerOptions", keepDims=keep_dims)

    def softmax(self, x, beta=1.0):
        coding = (
            {"scale": 1 / 256, "zero_point": int(np.iinfo(self.dtype).min)}
            if self.quantized
            else {}
        )
        return self.op(
            "SOFTMAX", [x], self.tensor(x.shape, self.dtype, **coding), "SoftmaxOptions", beta=beta
        )


def classifier(dtype="float32", size=12, channels=8):
    """A little MobileNet that takes any batch and image size: the network, and its file."""
    net = Network(dtype)
    x = net.conv(net.data(1, size, size, 3, name="image"), channels, activation="RELU6")
    y = net.conv(net.depthwise(x, activation="RELU6"), channels, (1, 1))
    features = net.mean(net.arithmetic("ADD", x, y), [1, 2])
    scores = net.softmax(net.dense(features, 5))
    net.graph.tensors[scores.index].name = "scores"
    return net, net.finish(scores)
