"""The ops that join and pad."""

import math

import numpy as np
import pytest

from neurun.ir import ops
from support.movement import Draw, check_every_type, check_like_litert
from support.oracle import assert_like_litert
from support.seeds import seeds


def blocks(d):
    """The shapes of an image and of its batched form, and the operands between them."""
    block = d.shape(1, 2)
    (batch, channels), sides = d.shape(2, 2), [d.integer(1, 4) for _ in block]
    spare = [size * side - 1 for size, side in zip(sides, block, strict=True)]
    amounts = [[d.integer(0, n // 2), d.integer(0, n - n // 2)] for n in spare]
    image = [batch, *(np.multiply(sides, block) - np.sum(amounts, 1)), channels]
    batched = [batch * math.prod(block), *sides, channels]
    return image, batched, block, amounts


def space_to_batch(d):
    image, _, *steering = blocks(d)
    return d.add("SPACE_TO_BATCH_ND", [d.moved(image), *map(d.steering, steering)])


def batch_to_space(d):
    _, batched, *steering = blocks(d)
    return d.add("BATCH_TO_SPACE_ND", [d.moved(batched), *map(d.steering, steering)])


def concat(d):
    shape, parts = d.shape(1, 6), []
    axis = d.axis(len(shape))
    for size in d.shape(1, 4):
        shape[axis] = size
        parts.append(d.moved(shape))
    return d.add("CONCATENATION", parts, "ConcatenationOptions", axis=axis)


def pack(d):
    shape, count = d.shape(0), d.integer(1, 3)
    parts = [d.moved(shape) for _ in range(count)]
    return d.add("PACK", parts, "PackOptions", valuesCount=count, axis=d.axis(len(shape) + 1))


def padded(d):
    shape = d.shape()
    amounts = [[d.pick(0, 0, 1, 3), d.pick(0, 0, 1, 2)] for _ in shape]
    return [d.moved(shape), d.steering(amounts, "int64")]


def pad(d):
    return d.add("PAD", padded(d))


def pad_v2(d):
    return d.add("PADV2", [*padded(d), d.moved(d.pick([], [1])) if d.pick(0, 1, 1, 1) else None])


def mirror_pad(d):
    shape, mode = d.shape(), d.pick(0, 1)
    amounts = [[d.integer(0, size - 1 + mode) for _ in "ba"] for size in shape]
    inputs = [d.moved(shape), d.steering(amounts, "int64")]
    return d.add("MIRROR_PAD", inputs, "MirrorPadOptions", mode=mode)


def dilate(d):
    shape = d.shape(1, 4)
    inputs = [d.moved(shape), d.steering([d.integer(1, 3) for _ in shape]), d.moved([])]
    return d.add("DILATE", inputs, "DilateOptions")


def stablehlo_pad(d):
    shape = d.shape(1, 4)
    gaps = [d.pick(0, 0, 1, 2) for _ in shape]
    spare = [(size - 1) * (gap + 1) // 2 for size, gap in zip(shape, gaps, strict=True)]
    low, high = ([d.integer(-n, 2) for n in spare] for _ in "lh")
    fields = {"edgePaddingLow": low, "edgePaddingHigh": high, "interiorPadding": gaps}
    return d.add("STABLEHLO_PAD", [d.moved(shape), d.moved([])], "StablehloPadOptions", **fields)


def zeros_like(d):
    return d.add("ZEROS_LIKE", [d.moved(d.shape(0))])


CASES = {
    space_to_batch: ops.SpaceToBatchND,
    batch_to_space: ops.BatchToSpaceND,
    concat: ops.Concat,
    pack: ops.Pack,
    pad: ops.Pad,
    pad_v2: ops.PadV2,
    mirror_pad: ops.MirrorPad,
    dilate: ops.Dilate,
    stablehlo_pad: ops.StablehloPad,
    zeros_like: ops.ZerosLike,
}


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.parametrize("case", CASES)
def test_like_litert(case, seed):
    check_like_litert(case, seed)


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize(("case", "op"), CASES.items())
def test_every_type(case, op, seed):
    check_every_type(case, op, seed)


@pytest.mark.parametrize("name", ["qint8", "quint8", "qint16"])
@pytest.mark.parametrize("case", [pad, pad_v2, space_to_batch])
def test_quantized_padding_is_like_litert(case, name):
    for seed in seeds(2):
        d = Draw(name, seed)
        assert_like_litert(case(d), d.values)
