"""Ops that work element by element."""

import numpy as np
from numpy.typing import ArrayLike

from neurun.ir import Activation, Operand, Shape, ops
from neurun.testing.draw import Draw, Theme
from neurun.testing.families.registry import draws
from neurun.testing.values import (
    FLOATS,
    Values,
    among,
    between,
    dtype_of,
    halves,
    is_float,
    uniform,
)


@draws(ops.Abs, ops.Neg, ops.Square, ops.Sin, ops.Cos, ops.Exp, ops.Elu, ops.HardSwish)
@draws(ops.Relu, ops.Relu6, ops.ReluN1To1, ops.Relu0To1)
def unary(d: Draw, **options: object) -> Operand:
    x = d.data(d.shape(), d.like(reach=7))
    return d.apply(x, like=d.pick(x, d.like(reach=7)), **options)


@draws(ops.LeakyRelu)
def leaky_relu(d: Draw) -> Operand:
    return unary(d, alpha=d.pick(0.125, d.real(0, 1), d.real(-1, 2)))


@draws(ops.Gelu)
def gelu(d: Draw) -> Operand:
    return unary(d, approximate=d.flag())


@draws(ops.Floor, ops.Ceil, ops.Round, ops.Sign)
@draws(ops.LogicalNot, types=["bool"])
def steps(d: Draw) -> Operand:
    like = d.like()
    return d.apply(d.data(d.shape(), like, d.pick(None, halves(like))))


@draws(ops.Logistic, ops.Tanh)
def sigmoid(d: Draw) -> Operand:
    """A quantised output has the coding that the format fixes."""
    like = d.coded(d.type, 2**-15)
    if d.type in ("qint8", "quint8"):
        lowest = np.iinfo(like.dtype).min
        coding = (2**-8, lowest) if d.op is ops.Logistic else (2**-7, lowest + 128)
        like = d.coded(d.type, *coding)
    return d.apply(d.data(d.shape(), d.like(reach=7)), like=like)


@draws(ops.Sqrt, ops.Rsqrt, ops.Log)
def of_positives(d: Draw) -> Operand:
    like = d.like()
    values = uniform(0.01, 9)
    if d.quantized:
        values = between(like.quantization.zero_point + 1, min(np.iinfo(like.dtype).max, 2**15))
    elif d.theme is Theme.NOT_FINITE:
        values = among(-1, 0, 0.25, 2, 7)
    return d.apply(d.data(d.shape(), like, values), like=d.like())


@draws(ops.FakeQuant, types=FLOATS)
def fake_quant(d: Draw) -> Operand:
    bits, narrow, step = d.pick(8, 8, d.integer(2, 10)), d.flag(), d.pick(2**-3, 2**-5)
    levels = 2**bits - 1 - narrow
    below = d.integer(0, levels)

    def near_levels(rng: np.random.Generator, shape: Shape) -> ArrayLike:
        return (rng.integers(-levels, levels + 2, shape) + rng.uniform(-0.4, 0.4, shape)) * step

    limits = {"min": -below * step, "max": (levels - below) * step}
    x = d.data(d.shape(), values=near_levels)
    return d.apply(x, num_bits=bits, narrow_range=narrow, **limits)


def _pair(
    d: Draw,
    likes: tuple[Operand, Operand] | None = None,
    values: tuple[Values | None, Values | None] = (None, None),
) -> list[Operand]:
    """Two operands that broadcast. Either may be a constant, or they may be one and the same."""
    shape, likes = d.shape(), likes or (d.like(), d.like())
    shapes = d.shuffled([d.pick(shape, shape, d.thinned(shape)), d.thinned(shape)])
    if d.theme in (Theme.PLAIN, Theme.EMPTY):
        shapes[0] = shape
    if d.theme is Theme.MIXED and values[0] is values[1] and d.flag():
        return [d.data(shape, likes[0], values[0])] * 2
    makers = d.shuffled([d.data, d.either()])
    return [makers[i](shapes[i], likes[i], values[i]) for i in range(2)]


@draws(ops.Add, ops.Sub, ops.Mul, weight=2)
def arithmetic(d: Draw) -> Operand:
    activation = Activation.NONE if d.type.startswith("complex") else d.activation()
    return d.apply(*_pair(d), like=d.like(reach=8), activation=activation)


@draws(ops.SquaredDifference, ops.Prelu, ops.Atan2)
def rescaling(d: Draw) -> Operand:
    return d.apply(*_pair(d), like=d.like(reach=16))


@draws(ops.Maximum, ops.Minimum, ops.StablehloMaximum, ops.StablehloMinimum)
@draws(ops.StablehloAdd, ops.StablehloMultiply, ops.StablehloAnd, ops.BitwiseXor)
@draws(ops.LogicalAnd, ops.LogicalOr, types=["bool"])
def as_stored(d: Draw) -> Operand:
    like = d.like()
    return d.apply(*_pair(d, (like, like)))


def _divisors(like: Operand) -> Values:
    sizes = np.array([0.5, 1.5, 2, 3] if is_float(like.dtype) else [1, 2, 3, 7, 30])
    zero = like.quantization.zero_point if like.is_quantized and like.dtype.itemsize == 1 else 0
    signed = [*sizes, *-sizes] if zero or like.dtype.kind != "u" else sizes
    return among(*(zero + size for size in signed))


@draws(ops.Div)
def div(d: Draw) -> Operand:
    likes = d.like(), d.like(reach=16)
    inputs = _pair(d, likes, (None, _divisors(likes[1])))
    return d.apply(*inputs, like=d.like(reach=8), activation=d.activation())


@draws(ops.FloorDiv, ops.FloorMod)
def floor_division(d: Draw) -> Operand:
    """Float quotients stay clear of whole numbers, which a rounding could tip either way."""
    like = d.coded(d.type)
    eighths = among(*np.arange(-63, 64, 2) / 8) if is_float(like.dtype) else None
    return d.apply(*_pair(d, (like, like), (eighths, _divisors(like))))


@draws(ops.Pow)
def power(d: Draw) -> Operand:
    like = d.like()
    whole = halves(like), between(0, 3)
    real = uniform(0.1, 3), uniform(-2, 2)
    return d.apply(*_pair(d, (like, like), d.pick(whole, real) if d.type in FLOATS else whole))


@draws(ops.RightShift, ops.StablehloShiftLeft)
def shift(d: Draw) -> Operand:
    like = d.like()
    counts = between(0, 8 * like.dtype.itemsize + 1) if like.dtype.kind in "iu" else None
    return d.apply(*_pair(d, (like, like), (None, counts)))


@draws(ops.Equal, ops.NotEqual, ops.Less, ops.LessEqual, ops.Greater, ops.GreaterEqual)
def comparison(d: Draw) -> Operand:
    """Scales are powers of two, so that a tie is one in any arithmetic."""
    a, b = (d.coded(d.type, d.pick(2**-4, 2**-5), d.integer(4, 60)) for _ in range(2))
    return d.apply(*_pair(d, (a, b), (halves(a), halves(b))), like=d.coded("bool"))


@draws(ops.AddN)
def add_n(d: Draw) -> Operand:
    first = d.data(d.shape())
    return d.apply(first, *(d.either()(first.shape, first) for _ in range(d.integer(1, 4))))


@draws(ops.Select, ops.SelectV2)
def select(d: Draw) -> Operand:
    shape, like = d.shape(), d.like()
    shapes = [d.pick(shape, shape, shape[:1], ()), shape, shape]
    if d.op is ops.SelectV2:
        shapes = d.shuffled([shape, d.thinned(shape), d.thinned(shape)])
    condition = d.input(shapes[0], d.coded("bool"))
    return d.apply(condition, d.data(shapes[1], like), d.either()(shapes[2], like))


@draws(ops.Cast, weight=2)
def cast(d: Draw) -> Operand:
    target = d.pick("float32", "int32", "int64", "int8", "uint8", "int16", "bool", "float16")
    return d.apply(d.data(d.shape()), like=d.coded(target))


@draws(ops.Bitcast)
def bitcast(d: Draw) -> Operand:
    like = d.coded(d.pick("uint8", "int16", "int32", "uint64"))
    parts = like.dtype.itemsize // dtype_of(d.type).itemsize
    return d.apply(d.data((*d.shape(most=5), *[parts] * (parts > 1))), like=like)


@draws(ops.Real, ops.Imag, ops.ComplexAbs, types=["complex64", "complex128"], weight=0.5)
def complex_part(d: Draw) -> Operand:
    return d.apply(d.data(d.shape()), like=d.coded(np.finfo(d.type).dtype.name))


@draws(ops.Bucketize)
def bucketize(d: Draw) -> Operand:
    like, boundaries = d.like(), sorted(x / 2 for x in d.integers(d.integer(0, 6), -7, 7))
    x = d.data(d.shape(), like, halves(like))
    return d.apply(x, like=d.coded("int32"), boundaries=tuple(boundaries))
