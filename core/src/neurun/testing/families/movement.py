"""Ops that reshape, cut, join, repeat and pad."""

import math

from neurun.ir import Activation, Operand, ops
from neurun.testing.draw import Draw, Options, Theme
from neurun.testing.families.registry import draws
from neurun.testing.values import FLOATS, QUANTIZED


@draws(ops.Identity, types=QUANTIZED)  # no other is left for a backend to run
def identity(d: Draw) -> Operand:
    return d.apply(d.data(d.shape()), like=d.like())


@draws(ops.Reshape)
def reshape(d: Draw) -> Operand:
    x = d.data(d.shape())
    sizes = d.shuffled(x.shape)
    shape = d.pick(sizes, [*sizes, 1], [-1], [-1, *sizes[1:]] if x.info.size else sizes)
    return d.apply(x, new_shape=tuple(shape)) if d.flag(0.2) else d.apply(x, d.setting(shape))


@draws(ops.Squeeze)
def squeeze(d: Draw) -> Operand:
    shape = d.shuffled([*d.shape(most=4), 1, 1])
    ones = [axis - d.pick(0, len(shape)) for axis, size in enumerate(shape) if size == 1]
    return d.apply(d.data(shape), squeeze_dims=tuple(d.subset(ones)))


@draws(ops.ExpandDims)
def expand_dims(d: Draw) -> Operand:
    x = d.data(d.shape(most=5))
    return d.apply(x, d.setting(d.axis(len(x.shape) + 1)))


@draws(ops.Transpose)
def transpose(d: Draw) -> Operand:
    x = d.data(d.shape(2 if d.theme is Theme.PLAIN else 0))
    axes = d.shuffled(range(len(x.shape)))
    return d.apply(x, d.setting(axes[::-1] if axes == sorted(axes) else axes))


@draws(ops.ReverseV2)
def reverse(d: Draw) -> Operand:
    x = d.data(d.shape(1))
    rank = len(x.shape)
    return d.apply(x, d.setting(d.subset(range(rank)) or [d.axis(rank)]))


@draws(ops.BroadcastTo)
def broadcast_to(d: Draw) -> Operand:
    shape = d.shape()
    return d.apply(d.data(d.thinned(shape)), d.setting(shape))


@draws(ops.Fill)
def fill(d: Draw) -> Operand:
    return d.apply(d.setting(d.shape()), d.data(()))


@draws(ops.Tile)
def tile(d: Draw) -> Operand:
    x = d.data(d.shape(most=5))
    return d.apply(x, d.setting([d.pick(1, 1, 2, 3) for _ in x.shape]))


@draws(ops.Slice)
def slice_(d: Draw) -> Operand:
    x = d.data(d.shape(1))
    begins = [d.integer(0, size // 2) for size in x.shape]
    left = [size - begin for size, begin in zip(x.shape, begins, strict=True)]
    sizes = [d.pick(-1, most, d.integer(min(most, 1), most)) for most in left]
    return d.apply(x, d.setting(begins), d.setting(sizes))


@draws(ops.StridedSlice, weight=1.5)
def strided_slice(d: Draw) -> Operand:
    x = d.data(d.shape(1))
    masks = dict.fromkeys(["begin", "end", "shrink_axis", "new_axis", "ellipsis"], 0)
    entries: list[tuple[int, ...]] = []

    def add(entry: tuple[int, ...], *marks: str) -> None:
        for mark in marks:
            masks[mark] |= 1 << len(entries)
        entries.append(entry)

    skipped = d.integer(0, len(x.shape) - 1) if d.flag(0.25) else 0
    if skipped:
        add((0, 0, 1), "ellipsis")
    for size in x.shape[skipped:]:
        if d.flag(0.1):
            add((0, 0, 1), "new_axis")
        low, high = d.integer(0, size // 3), size - d.integer(-2, size // 3)
        if size and d.flag(0.15):
            add((low, low + 1, 1), "shrink_axis")
        else:
            forwards = (low - d.pick(0, size), high, d.pick(1, 1, 2, 3))
            backwards = (high - 1, low - size - 1, d.pick(-1, -2))
            add(d.pick(forwards, forwards, backwards), *d.subset(d.subset(["begin", "end"])))
    settings = map(d.setting, zip(*entries, strict=True))
    options: Options = {f"{name}_mask": bits for name, bits in masks.items()}
    return d.apply(x, *settings, **options)


def _resized(shape: tuple[int, ...], axis: int, size: int) -> list[int]:
    sizes = list(shape)
    sizes[axis] = size
    return sizes


@draws(ops.Split, ops.SplitV, ops.Unpack)
def split(d: Draw) -> tuple[Operand, ...]:
    shape, count = d.shape(1), d.size(4)
    axis = d.axis(len(shape))
    if d.op is ops.Unpack:
        x = d.data(_resized(shape, axis, count))
        return d.apply_many(x, like=[x] * count, axis=axis)
    if d.op is ops.Split:
        x = d.data(_resized(shape, axis, count * shape[axis]))
        return d.apply_many(d.setting(axis), x, like=[x] * count)
    sizes = d.shuffled([shape[axis], *d.integers(count - 1, 0, 9)])
    x = d.data(_resized(shape, axis, sum(sizes)))
    given = d.setting(d.pick(sizes, [-1, *sizes[1:]]))
    return d.apply_many(x, given, d.setting(axis), like=[x] * count)


@draws(ops.Concat, ops.Pack, weight=1.5)
def join(d: Draw) -> Operand:
    first = d.data(d.shape(1) if d.op is ops.Concat else d.shape(most=5))
    axis, parts, options = d.axis(len(first.shape) + (d.op is ops.Pack)), [first], {}
    for _ in range(d.size(4) - (d.theme is not Theme.PLAIN)):
        shape, like = list(first.shape), first
        if d.op is ops.Concat:
            shape[axis], like = d.pick(0, 1, 2, 3, 8, 17), d.pick(first, first, d.like())
        parts.append(first if d.flag(0.2) else d.either(0.7)(shape, like))
    if d.op is ops.Concat and d.type in FLOATS:
        options["activation"] = d.pick(Activation.NONE, d.activation())
    return d.apply(*d.shuffled(parts), like=first, axis=axis, **options)


@draws(ops.Pad, ops.PadV2)
def pad(d: Draw) -> Operand:
    x = d.data(d.shape(1, 5))
    amounts = d.setting([d.pick((0, 0), d.integers(2, 0, 2), (1, 2)) for _ in x.shape])
    return d.apply(x, amounts, *[d.either()((), x)] if d.op is ops.PadV2 else [])


@draws(ops.MirrorPad)
def mirror_pad(d: Draw) -> Operand:
    x, mode = d.data(d.shape(1, 5)), d.pick(*ops.MirrorMode)
    limits = [min(max(size - (mode is ops.MirrorMode.REFLECT), 0), 2) for size in x.shape]
    return d.apply(x, d.setting([d.integers(2, 0, most) for most in limits]), mode=mode)


@draws(ops.Dilate)
def dilate(d: Draw) -> Operand:
    x = d.data(d.shape(1, 4))
    return d.apply(x, d.setting(d.integers(len(x.shape), 1, 3)), d.either()((), x))


@draws(ops.StablehloPad)
def stablehlo_pad(d: Draw) -> Operand:
    x = d.data(d.shape(1, 4))
    low, high = (tuple(d.integer(-(size // 3), 2) for size in x.shape) for _ in range(2))
    amounts: Options = {"edge_padding_low": low, "edge_padding_high": high}
    gaps = d.integers(len(x.shape), 0, 1)
    return d.apply(x, d.either()((), x), interior_padding=gaps, **amounts)


@draws(ops.DepthToSpace, ops.SpaceToDepth)
def depth_blocks(d: Draw) -> Operand:
    side = d.pick(2, 2, 3, d.size(4))
    factors = (1, 1, side * side) if d.op is ops.DepthToSpace else (side, side, 1)
    sizes = zip((d.size(3), d.size(3), d.channels()), factors, strict=True)
    return d.apply(d.data((d.batch(), *map(math.prod, sizes))), block_size=side)


@draws(ops.SpaceToBatchND, ops.BatchToSpaceND)
def batch_blocks(d: Draw) -> Operand:
    block = d.integers(d.pick(1, 2, 2), 1, 3)
    counts = [d.size(3) + 1 for _ in block]
    amounts = [(d.integer(0, side), d.integer(0, side - 1)) for side in block]
    shape = [d.batch() * math.prod(block), *counts]
    if d.op is ops.SpaceToBatchND:
        axes = zip(counts, block, amounts, strict=True)
        shape = [d.batch(), *(count * side - sum(pair) for count, side, pair in axes)]
    return d.apply(d.data([*shape, d.channels()]), d.setting(block), d.setting(amounts))
