"""Ops with weights, and conversions between real and quantised values."""

import math
from typing import Any

import numpy as np

from neurun.ir import Blocks, Operand, Padding, Quantization, Shape, Sweep, ops
from neurun.testing.draw import Draw, Options, Theme
from neurun.testing.families import windows
from neurun.testing.families.registry import draws
from neurun.testing.values import FLOATS, QUANTIZED, TYPES, between, normal

LAYER_TYPES = (*FLOATS, "hybrid", *QUANTIZED)


def _per_channel(d: Draw, like: Operand, count: int, axis: int) -> Operand:
    scale, zero_point = like.quantization.scale, like.quantization.zero_point
    scales = tuple(d.real(scale / 2, scale * 1.5) for _ in range(count))
    return d.graph.tensor((), like.dtype, Quantization(scales, (zero_point,) * count, axis))


def _weights(d: Draw, shape: Shape, axis: int, chance: float = 0.1) -> Operand:
    """They keep the sums about as large as the data. `axis` has the output's channels."""
    spread = max(math.prod(shape) / max(shape[axis], 1), 1) ** -0.5
    make = d.either(chance)
    if not (d.quantized or d.hybrid):
        type = "float16" if d.theme is Theme.MIXED else d.type
        return make(shape, d.like(type), normal(spread))
    if d.type == "quint8":
        return make(shape, d.like(reach=2 * spread))
    like = d.like("qint8", 2 * spread, centred=True)
    if d.flag(0.6) and shape[axis]:
        like = _per_channel(d, like, shape[axis], axis)
    return make(shape, like, between(-127, 127))


def _bias(d: Draw, x: Operand, weights: Operand, units: int) -> Operand | None:
    if d.flag(0.2):
        return None
    if not d.quantized:
        return d.either(0.1)([units], values=normal())
    scales = tuple(x.quantization.scale * scale for scale in weights.quantization.scales)
    dtype = np.int32 if x.dtype.itemsize == 1 else np.int64
    like = d.graph.tensor((), dtype, Quantization(scales, (0,) * len(scales)))
    return d.either(0.1)([units], like, normal(1 / scales[0]))


def _layer(
    d: Draw, data: Shape, kernel: Shape, axis: int, output: Shape = (), **options: Any
) -> Operand:
    """With `output`, it is a transposed convolution."""
    x, weights = d.data(data), _weights(d, kernel, axis)
    inputs = [d.setting(output), weights, x] if output else [x, weights]
    bias = _bias(d, x, weights, kernel[axis])
    return d.apply(*inputs, bias, like=d.like(reach=6), activation=d.activation(), **options)


@draws(ops.Conv2D, types=LAYER_TYPES, weight=3)
def conv(d: Draw) -> Operand:
    kernel, window, groups = windows.kernel(d), windows.padded_window(d), d.pick(1, 1, 1, 1, 2, 3)
    depth, units = d.channels(), groups * d.pick(d.size(20), d.channels())
    image = windows.image(d, window, kernel, groups * depth)
    return _layer(d, image, (units, *kernel, depth), 0, window=window)


@draws(ops.DepthwiseConv2D, types=LAYER_TYPES, weight=2)
def depthwise(d: Draw) -> Operand:
    kernel, window, depth = windows.kernel(d), windows.padded_window(d), d.channels()
    weights = (1, *kernel, depth * d.pick(1, 1, 2, 3))
    return _layer(d, windows.image(d, window, kernel, depth), weights, 3, window=window)


@draws(ops.TransposeConv, types=LAYER_TYPES, weight=2)
def transpose_conv(d: Draw) -> Operand:
    kernel, window, depth = windows.kernel(d), windows.window(d, dilated=False), d.channels()
    output = windows.image(d, window, kernel, d.size(17))
    image = (output[0], *(sweep.output for sweep in window.sweeps(output, kernel)), depth)
    return _layer(d, image, (output[3], *kernel, depth), 0, output, window=window)


@draws(ops.Conv3D, ops.Conv3DTranspose, types=FLOATS)
def conv_3d(d: Draw) -> Operand:
    window, kernel = windows.window(d), windows.pair(d, 3)
    frames, stride, dilation = d.integers(3, 1, 2)
    batch, *image, units = windows.image(d, window, kernel, d.size(9))
    large, depth = (batch, d.size(3) + (frames - 1) * dilation, *image, units), d.size(9)
    options: Options = {"window": window, "stride_d": stride, "dilation_d_factor": dilation}
    if d.op is ops.Conv3D:
        return _layer(d, large, (frames, *kernel, units, depth), 4, **options)
    assert isinstance(window.padding, Padding)
    sweeps = Sweep.along("depth", large[1], frames, stride, dilation, window.padding)
    sizes = [sweep.output for sweep in (sweeps, *window.sweeps(large[1:], kernel))]
    return _layer(d, (batch, *sizes, depth), (frames, *kernel, units, depth), 3, large, **options)


def _in_blocks(d: Draw) -> Operand:
    """Weights of 4 bits, with a scale for each 32."""
    units, count = d.size(9), d.size(3)
    scales = np.array([[d.real(0.01, 0.03) for _ in range(count)] for _ in range(units)], "float32")
    blocks = Blocks((1, 32), scales, np.zeros((1, 1), np.float32))
    like = d.graph.tensor((), np.int8, Quantization((), (), bits=4, blocks=blocks))
    return d.apply(
        d.data((d.size(), 32 * count)), d.constant((units, 32 * count), like, between(-8, 7))
    )


def _shuffled(d: Draw) -> Operand:
    x, units = d.data((d.pick(1, 4), 16 * d.size(3))), 4 * d.size(3)
    weights = d.constant((units, x.shape[1]), d.coded(d.type, 2**-8, 128))
    like = [d.coded("qint16", 2**-11), x]  # the second is a workspace, which holds no result
    return d.apply_many(x, weights, _bias(d, x, weights, units), like=like, weights_format=1)[0]


@draws(ops.FullyConnected, types=LAYER_TYPES, weight=2)
def fully_connected(d: Draw) -> Operand:
    if d.theme is Theme.LONG and d.hybrid:
        return _in_blocks(d)
    if d.theme is Theme.MIXED and d.type == "quint8":
        return _shuffled(d)
    shape, units = d.shape(1), d.channels()
    shape = shape if shape[-1] else (0, d.channels())
    flattens = d.flag(0.2) and 0 not in shape
    depth = math.prod(shape[-2:]) if flattens else shape[-1]
    options: Options = {"flattens": flattens, "keep_dims": not flattens and d.flag()}
    options["asymmetric_quantize_inputs"] = d.hybrid and d.flag()
    return _layer(d, shape, (units, depth), 0, **options)


@draws(ops.BatchMatMul, types=(*LAYER_TYPES, "int8"), weight=2)
def batch_matmul(d: Draw) -> Operand:
    batch = d.integers(3 if d.theme is Theme.HIGH_RANK else d.integer(0, 2), 1, 3)
    rows, depth, columns = d.batch() * d.size(), d.channels(), d.pick(d.size(), d.channels())
    adj_x, adj_y = d.flag(), d.flag()
    x = d.data((*d.thinned(batch), *((depth, rows) if adj_x else (rows, depth))))
    shape = (*d.thinned(batch), *((columns, depth) if adj_y else (depth, columns)))
    if d.hybrid:
        y = _weights(d, shape, len(shape) - 1 - adj_y)
    else:
        y = d.either(0.7)(shape, d.like(reach=2 / math.sqrt(depth)))
    like = d.coded("int32") if d.type == "int8" else d.like(reach=6)
    asymmetric = d.hybrid and d.flag()
    return d.apply(x, y, like=like, adj_x=adj_x, adj_y=adj_y, asymmetric_quantize_inputs=asymmetric)


def _coding(d: Draw, type: str, shape: Shape) -> Operand:
    like = d.like(type)
    if like.is_quantized and shape and all(shape) and d.flag(0.25):
        axis = d.integer(0, len(shape) - 1)
        return _per_channel(d, like, shape[axis], axis)
    return like


@draws(ops.Quantize, weight=1.5)
def quantize(d: Draw) -> Operand:
    x = d.data(d.shape())
    if d.quantized:
        return d.apply(x, like=d.like(d.pick("qint8", "quint8", "qint8", "quint8", "qint16")))
    like = _coding(d, d.pick("qint8", "quint8"), x.shape)
    if d.flag(0.2):  # 16-bit results must be exact, which a power of two makes possible
        like = d.coded("qint16", 2**-12)
    return d.apply(x, like=like)


@draws(ops.Dequantize, types=(*TYPES, "float8_e4m3fn", "float8_e5m2"))
def dequantize(d: Draw) -> Operand:
    shape = d.shape()
    return d.apply(d.data(shape, _coding(d, d.type, shape)), like=d.coded("float32"))


@draws(ops.Densify, weight=0.25)
def densify(d: Draw) -> Operand:
    return d.apply(d.data(d.shape()))
