"""Random cases for the ops with weights, in any combination of types."""

from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support import cases
from support.builder import ACTIVATIONS, SAME, VALID
from support.cases import pick, sizes
from support.network import swept
from support.weights import bias_for, weights


class Types(NamedTuple):
    data: str
    weights: str
    bias: str = "float32"
    output: str = ""  # if it is not the data's

    def __str__(self):
        return "-".join(filter(None, self))


FLOAT = Types("float32", "float32")
HYBRID, HYBRID_4, HYBRID_OLD = (Types("float32", kind) for kind in ("int8", "int4", "uint8"))
INT8, UINT8 = Types("int8", "int8", "int32"), Types("uint8", "uint8", "int32")
INT8_4 = Types("int8", "int4", "int32")
INT16, INT16_32 = Types("int16", "int8", "int64"), Types("int16", "int8", "int32")
INT16_4 = Types("int16", "int4", "int64")


def flip(net):
    return pick(net, [False, True])


def parameters(net, types, x, shape, axis, per_channel=None):
    """Weights, which are sometimes an input, and a bias."""
    if per_channel is None:
        per_channel = types.weights != "uint8" and flip(net)
    zero_point = int(net.rng.integers(100, 156)) if types.data == "uint8" else 0
    is_short = np.prod(shape) < 100 * shape[axis]  # fed floats are not scaled down
    fed = types in (FLOAT, INT8, UINT8, INT16) and is_short and net.rng.random() < 0.3
    w = weights(net, shape, axis, types.weights, per_channel, zero_point, fed)
    return w, bias_for(net, x, w, shape[axis], types.bias)


def bias_type(net, types):
    stated = types.data == "int16" and flip(net)
    return {"quantizedBiasType": getattr(schema.TensorType, types.bias.upper())} if stated else {}


def conv(net, types):
    window, groups = cases.window(net), pick(net, [1, 1, 2])
    depth, units = pick(net, [1, 3, 8, 40]), groups * pick(net, [2, 5, 16])
    if types.data == "float32" and types != FLOAT:
        window["dilations"] = 1, 1  # LiteRT's dynamic-range kernel with one scale ignores them
        groups = 1 if types == HYBRID_OLD else groups
    per_channel = True if groups > 1 and types != UINT8 else None
    x, shape = cases.image(net, window, groups * depth), (units, *window["kernel"], depth)
    inputs = [
        x,
        *parameters(net, types, x, shape, 0, per_channel),
    ]
    return net._windowed(
        "CONV_2D", "Conv2DOptions", inputs, units, **window, **bias_type(net, types)
    )


def depthwise(net, types):
    window, multiplier = cases.window(net), pick(net, [1, 1, 3])
    x = cases.image(net, window, pick(net, [2, 3, 17]))
    shape = (1, *window["kernel"], x.shape[3] * multiplier)
    inputs = [x, *parameters(net, types, x, shape, 3, per_channel=types == HYBRID or None)]
    window["depthMultiplier"] = multiplier
    return net._windowed("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", inputs, shape[3], **window)


def sliding(net, sides, dilated):
    """A kernel, its options, the sizes that it slides over, and the sizes that it gives."""
    kernel, strides = sizes(net, len(sides), 4), sizes(net, len(sides), 3)
    dilations = sizes(net, len(sides), 2 if dilated else 1)
    padding, activation = pick(net, [SAME, VALID]), ACTIVATIONS[cases.activation(net)]
    spans = np.multiply(np.subtract(kernel, 1), dilations) * (padding == VALID)
    large = (spans + sizes(net, len(sides), 8)).tolist()
    small = [swept(*axis, padding) for axis in zip(large, kernel, strides, dilations, strict=True)]
    options = {"padding": padding, "fusedActivationFunction": activation}
    for side, stride, dilation in zip(sides, strides, dilations, strict=True):
        options |= {f"stride{side}": stride} | (
            {f"dilation{side}Factor": dilation} if dilated else {}
        )
    return kernel, options, large, small


def transpose_conv(net, types):
    kernel, options, large, small = sliding(net, "HW", dilated=False)
    batch, depth, units = sizes(net, 3, 5)
    x, shape = net.data(batch, *small, pick(net, [depth, 300])), (batch, *large, units)
    w, bias = parameters(net, types, x, (units, *kernel, x.shape[3]), 0)
    inputs = [net.constant(shape, "int32"), w, x, *pick(net, [[bias], [bias], []])]
    options |= bias_type(net, types)
    return net.op("TRANSPOSE_CONV", inputs, net.result(shape), "TransposeConvOptions", **options)


def conv_3d(net, types):
    kernel, options, large, small = sliding(net, "DHW", dilated=True)
    batch, depth, units = sizes(net, 3, 4)
    x = net.data(batch, *large, depth)
    inputs = [x, *parameters(net, types, x, (*kernel, depth, units), 4)[: pick(net, [1, 2])]]
    output = net.result((batch, *small, units))
    return net.op("CONV_3D", inputs, output, "Conv3DOptions", **options)


def conv_3d_transpose(net, types):
    kernel, options, large, small = sliding(net, "DHW", dilated=True)
    batch, depth, units = sizes(net, 3, 4)
    x, shape = net.data(batch, *small, depth), (batch, *large, units)
    w, bias = parameters(net, types, x, (*kernel, units, depth), 3)
    inputs = [net.constant(shape, "int32"), w, x, *pick(net, [[bias], []])]
    return net.op("CONV_3D_TRANSPOSE", inputs, net.result(shape), "Conv3DOptions", **options)


def fully_connected(net, types):
    rows, units, keep = sizes(net, pick(net, [1, 2, 3]), 5), pick(net, [2, 7, 600]), flip(net)
    x = net.data(*rows, pick(net, [1, 4, 33] if types.weights == "int16" else [4, 33, 700]))
    w, bias = parameters(net, types, x, (units, x.shape[-1]), 0)
    output = net.result((*(rows if keep else [np.prod(rows)]), units), types.output)
    return net.op(
        "FULLY_CONNECTED",
        [x, w, bias if types.data == "uint8" else pick(net, [bias, bias, None])],
        output,
        "FullyConnectedOptions",
        keepNumDims=keep,
        asymmetricQuantizeInputs=flip(net),
        fusedActivationFunction=ACTIVATIONS[cases.activation(net)],
        **bias_type(net, types),
    )


def batch_matmul(net, types):
    batch, (rows, units), depth = sizes(net, 3, 3), sizes(net, 2, 9, 2), pick(net, [1, 7, 300])
    adj_x, adj_y, is_hybrid = flip(net), flip(net), types == HYBRID

    def broadcasting():
        return [pick(net, [size, size, 1]) for size in batch][net.rng.integers(4) :]

    x_batch, y_batch = broadcasting(), broadcasting()
    if is_hybrid:  # with more batch axes, LiteRT scales rows by the factors of other rows
        x_batch, y_batch = x_batch[-1:], y_batch[-1:]
    x = net.data(*x_batch, *((depth, rows) if adj_x else (rows, depth)))
    shape = (*y_batch, *((units, depth) if adj_y else (depth, units)))
    zero_point = int(net.rng.integers(-9, 9)) if types.data == "int8" else 0
    axis, fed = len(shape) - 1 - adj_y, not is_hybrid and flip(net)
    y = weights(net, shape, axis, types.weights, is_hybrid and flip(net), zero_point, fed)
    output = net.result((*np.broadcast_shapes(x_batch, y_batch), rows, units), types.output)
    options = {"adjX": adj_x, "adjY": adj_y, "asymmetricQuantizeInputs": flip(net)}
    return net.op("BATCH_MATMUL", [x, y], output, "BatchMatMulOptions", **options)
