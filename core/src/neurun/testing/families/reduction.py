"""Ops that combine the values along axes or under windows."""

import numpy as np

from neurun.ir import Operand, ops
from neurun.testing.draw import Draw
from neurun.testing.families import windows
from neurun.testing.families.indexing import combining
from neurun.testing.families.registry import draws
from neurun.testing.values import Values, among, between, dtype_of, exactly, halves, is_float


@draws(ops.MaxPool2D, ops.AvgPool2D, ops.L2Pool2D, weight=1.5)
def pool(d: Draw) -> Operand:
    kernel, window = windows.kernel(d), windows.window(d, dilated=False)
    x = d.data(windows.image(d, window, kernel, d.channels()))
    return d.apply(x, kernel=kernel, window=window, activation=d.activation())


def _fixed_coding(d: Draw, steps: int, above_lowest: int) -> Operand:
    """What the format prescribes for the output of a normalisation."""
    if d.type not in ("qint8", "quint8"):
        return d.coded(d.type, 2**-15)
    return d.coded(d.type, 1 / steps, np.iinfo(dtype_of(d.type)).min + above_lowest)


@draws(ops.Softmax)
def softmax(d: Draw) -> Operand:
    beta = d.pick(1.0, 1.0, 0.25, 4.0)
    return d.apply(d.data(d.shape(1)), like=_fixed_coding(d, 256, 0), beta=beta)


@draws(ops.LogSoftmax)
def log_softmax(d: Draw) -> Operand:
    return d.apply(d.data(d.shape(1)), like=_fixed_coding(d, 16, 255))


@draws(ops.L2Normalization)
def l2_normalization(d: Draw) -> Operand:
    return d.apply(d.data(d.shape(1)), like=_fixed_coding(d, 128, 128))


@draws(ops.LocalResponseNormalization)
def local_response(d: Draw) -> Operand:
    x, bias, alpha = d.data(d.shape(4, 4)), d.real(0.5, 2), d.real(0.01, 1)
    return d.apply(x, radius=d.integer(0, 5), bias=bias, alpha=alpha, beta=d.pick(0.5, 0.75, 1.0))


def _terms(like: Operand, reducer: ops.Reducer) -> Values | None:
    """Values of which many make a result that is neither trivial nor out of range."""
    if like.dtype == bool and reducer is not ops.Reducer.ADD:
        usual = reducer in (ops.Reducer.ALL, ops.Reducer.MINIMUM, ops.Reducer.MUL)
        return among(*[usual] * 7, not usual)
    if reducer is not ops.Reducer.MUL or like.dtype.kind == "O":
        return None
    if like.is_quantized:
        one = like.quantization.zero_point + round(1 / like.quantization.scale)
        return between(one - 2, one + 2)
    return among(-1, 0.875, 1, 1.125) if is_float(like.dtype) else among(1, 1, 1, 3)


@draws(ops.Mean, ops.Sum, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin, weight=1.5)
@draws(ops.ReduceAll, ops.ReduceAny, types=["bool"])
def reduce(d: Draw) -> Operand:
    like = d.like()
    x = d.data(d.shape(), like, _terms(like, d.op.reducer))
    rank = len(x.shape)
    usual = [[-1], d.integers(2, -rank, rank - 1), range(rank), range(1, rank - 1)] if rank else []
    axes = d.setting(d.pick(d.subset(range(rank)), *usual))
    if d.op in (ops.Mean, ops.Sum, ops.ReduceProd):
        like = d.pick(like, d.like(reach=16 if d.op is ops.Sum else 3))
    return d.apply(x, axes, like=like, keep_dims=d.flag())


@draws(ops.CumSum)
def cumulative_sum(d: Draw) -> Operand:
    x = d.data(d.shape(1))
    return d.apply(x, d.setting(d.axis(len(x.shape))), exclusive=d.flag(), reverse=d.flag())


def _ranked(d: Draw) -> Operand:
    """With ties or without, and never with empty rows."""
    like, shape = d.like(), d.shape(1)
    return d.data(shape if shape[-1] else (*shape, 3), like, d.pick(None, halves(like)))


@draws(ops.ArgMax, ops.ArgMin)
def arg_extreme(d: Draw) -> Operand:
    x = _ranked(d)
    axis = d.axis(len(x.shape)) if x.info.size else -1
    return d.apply(x, d.setting(axis), like=d.index_type())


@draws(ops.TopKV2)
def top_k(d: Draw) -> tuple[Operand, ...]:
    x = _ranked(d)
    return d.apply_many(x, d.setting(d.integer(1, x.shape[-1])), like=[x, d.index_type()])


@draws(ops.UnsortedSegmentSum, ops.UnsortedSegmentProd)
@draws(ops.UnsortedSegmentMax, ops.UnsortedSegmentMin)
def unsorted_segments(d: Draw) -> Operand:
    like, count = d.like(), d.size()
    x = d.data(d.shape(1), like, _terms(like, d.op.reducer))
    ids = d.indices(x.shape[: d.pick(1, 1, 2)], between(-1, count - 1))
    return d.apply(x, ids, d.setting(count))


@draws(ops.SegmentSum)
def segment_sum(d: Draw) -> Operand:
    x = d.data(d.shape(1))
    return d.apply(x, d.indices(x.shape[:1], exactly(sorted(d.integers(x.shape[0], 0, 4)))))


_BODIES = {
    ops.Reducer.ADD: ops.StablehloAdd(),
    ops.Reducer.MUL: ops.StablehloMultiply(),
    ops.Reducer.MINIMUM: ops.StablehloMinimum(),
    ops.Reducer.MAXIMUM: ops.StablehloMaximum(),
}


@draws(ops.ReduceWindow, ops.StablehloReduceWindow)
def reduce_window(d: Draw) -> Operand:
    like, reducer = d.like(), d.pick(*_BODIES)
    x = d.data(d.shape(1, 4), like, _terms(like, reducer))
    start, rank = d.either()((), like, _terms(like, reducer)), len(x.shape)
    sizes = tuple(d.integer(1, min(max(size, 1), 3)) for size in x.shape)
    strides = d.integers(rank, 1, 2)
    dilations = tuple(d.integer(1, 1 + (size > 4)) for size in x.shape)
    if d.op is ops.ReduceWindow:
        settings = (d.setting(values, "int64") for values in (sizes, strides, dilations))
        return d.apply(x, start, *settings, reduce_function=reducer)
    return d.apply(
        x,
        start,
        body=combining(_BODIES[reducer], like),
        window_dimensions=sizes,
        window_strides=strides,
        window_dilations=dilations,
        base_dilations=d.pick((), d.integers(rank, 1, 2)),
        padding=d.pick((), d.integers(2 * rank, 0, 1)),
    )
