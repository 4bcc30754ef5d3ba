"""Random cases of each op that is a strided copy, against LiteRT and in every type."""

import numpy as np
import pytest

from neurun.frontend import read_source
from neurun.ir import ops
from support.movement import Draw, check_every_type, check_like_litert
from support.oracle import litert
from support.seeds import seeds


def reshape(d):
    shape = d.shape(0, 6)
    new = d.pick([-1], [*shape[::-1], 1], [1, -1, *shape[:2]])
    return d.add("RESHAPE", [d.moved(shape), d.steering(new)])


def squeeze(d):
    shape = [d.pick(1, size) for size in d.shape(0, 6)]
    axes = [a - d.pick(0, len(shape)) for a, size in enumerate(shape) if size == 1 and d.pick(0, 1)]
    return d.add("SQUEEZE", [d.moved(shape)], "SqueezeOptions", squeezeDims=axes or None)


def expand_dims(d):
    shape = d.shape(0)
    axis = d.axis(len(shape) + 1)
    return d.add("EXPAND_DIMS", [d.moved(shape), d.steering(d.pick(axis, [axis]), "int64")])


def transpose(d):
    shape = d.shape(1, 6)
    axes = [axis - d.pick(0, 0, len(shape)) for axis in d.rng.permutation(len(shape))]
    return d.add("TRANSPOSE", [d.moved(shape), d.steering(axes)])


def reverse(d):
    shape = d.shape()
    first = d.integer(0, len(shape) - 1)  # LiteRT takes only neighbouring axes
    axes = d.rng.permutation(range(first, d.integer(first + 1, len(shape))))
    return d.add("REVERSE_V2", [d.moved(shape), d.steering(axes - d.pick(0, len(shape)))])


def broadcast_to(d):
    shape = d.shape(1, 6)
    source = [d.pick(1, size) for size in shape[d.integer(0, len(shape)) :]]
    return d.add("BROADCAST_TO", [d.moved(source), d.steering(shape, "int64")])


def fill(d):
    return d.add("FILL", [d.steering(d.shape(), "int64"), d.moved([])])


def tile(d):
    shape = d.shape()
    return d.add("TILE", [d.moved(shape), d.steering([d.integer(1, 3) for _ in shape], "int64")])


def slice_(d):
    shape, dtype = d.shape(), d.pick("int32", "int64")
    begin = [d.integer(0, size - 1) for size in shape]
    sizes = [d.pick(-1, *range(1, n - b + 1)) for n, b in zip(shape, begin, strict=True)]
    steering = [d.fed(x) if d.runtime else d.constant(x) for x in np.array([begin, sizes], dtype)]
    return d.add("SLICE", [d.moved(shape), *steering])


def strided_slice(d):
    shape = d.shape(1, 4)
    kinds = [d.pick("slice", "slice", "slice", "shrinkAxis") for _ in shape]
    entries = list(zip(kinds, shape, strict=True))
    first = d.integer(0, len(shape) - 1)
    last = d.integer(first + 1, len(shape))  # LiteRT misreads an ellipsis that stands for no axis
    entries = d.pick(
        entries, entries[: first or 1], [*entries[:first], ("ellipsis", 1), *entries[last:]]
    )
    if d.pick(0, 0, 1):
        entries.insert(d.integer(0, len(entries)), ("newAxis", 1))
    rows, masks = [], dict.fromkeys(["begin", "end", "shrinkAxis", "ellipsis", "newAxis"], 0)
    for i, (kind, size) in enumerate(entries):
        if kind == "slice":
            stride = d.pick(1, 1, 2, 3, -1, -2)
            ends = sorted(d.integer(-1, size + 1) for _ in "be")[:: np.sign(stride)]
            rows.append([*(end - d.pick(0, 0, size) for end in ends), stride])
            masks["begin"] |= d.pick(0, 1) << i
            masks["end"] |= d.pick(0, 1) << i
        else:
            rows.append([d.axis(size), d.axis(size), 1])
            masks[kind] |= 1 << i
    inputs = [d.moved(shape), *map(d.steering, np.transpose(rows))]
    fields = {f"{name}Mask": mask for name, mask in masks.items()}
    return d.add("STRIDED_SLICE", inputs, "StridedSliceOptions", **fields)


def strided_slice_by_length(d):
    shape = d.shape()
    begin = [d.integer(0, size - 1) for size in shape]
    lengths = [d.integer(1, size - start) for size, start in zip(shape, begin, strict=True)]
    begin = [start - d.pick(0, size) for size, start in zip(shape, begin, strict=True)]
    steps = [d.constant(x, "int32") for x in (lengths, [d.pick(1, 2) for _ in shape])]
    inputs = [d.moved(shape), d.steering(begin), *steps]
    return d.add("STRIDED_SLICE", inputs, "StridedSliceOptions", offset=True)


def split(d):
    shape, count = d.shape(), d.integer(1, 3)
    axis = d.axis(len(shape))
    shape[axis] *= count
    inputs = [d.steering(axis), d.moved(shape)]
    return d.add("SPLIT", inputs, "SplitOptions", count, numSplits=count)


def split_v(d):
    shape, sizes = d.shape(), d.shape(1, 4)
    axis = d.axis(len(shape))
    shape[axis] = sum(sizes)
    if d.pick(0, 1):
        sizes[d.axis(len(sizes))] = -1
    inputs = [d.moved(shape), d.steering(sizes, "int64"), d.steering(axis)]
    return d.add("SPLIT_V", inputs, "SplitVOptions", len(sizes), numSplits=len(sizes))


def unpack(d):
    shape = d.shape()
    axis = d.axis(len(shape))
    count = shape[axis]
    return d.add("UNPACK", [d.moved(shape)], "UnpackOptions", count, num=count, axis=axis)


def depth_to_space(d):
    side = d.integer(1, 3)
    image = d.moved(np.multiply(d.shape(4, 4), [1, 1, 1, side * side]))
    return d.add("DEPTH_TO_SPACE", [image], "DepthToSpaceOptions", blockSize=side)


def space_to_depth(d):
    side = d.integer(1, 3)
    image = d.moved(np.multiply(d.shape(4, 4), [1, side, side, 1]))
    return d.add("SPACE_TO_DEPTH", [image], "SpaceToDepthOptions", blockSize=side)


CASES = {
    reshape: ops.Reshape,
    squeeze: ops.Squeeze,
    expand_dims: ops.ExpandDims,
    transpose: ops.Transpose,
    reverse: ops.ReverseV2,
    broadcast_to: ops.BroadcastTo,
    fill: ops.Fill,
    tile: ops.Tile,
    slice_: ops.Slice,
    strided_slice: ops.StridedSlice,
    strided_slice_by_length: ops.StridedSlice,
    split: ops.Split,
    split_v: ops.SplitV,
    unpack: ops.Unpack,
    depth_to_space: ops.DepthToSpace,
    space_to_depth: ops.SpaceToDepth,
}


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.parametrize("case", CASES)
def test_like_litert(case, seed):
    check_like_litert(case, seed)


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize(("case", "op"), CASES.items())
def test_every_type(case, op, seed):
    check_every_type(case, op, seed)


@pytest.mark.parametrize("case", CASES)
def test_an_offset_and_strides_describe_a_view(case):
    for seed in seeds(4):
        d = Draw("float32", seed)
        model = case(d)
        node = read_source(model).parse().main.nodes[0].with_derived_shapes()
        (data,), expected = d.values, litert(model, *d.values)
        for view, output in zip(node.op.views(node, data), expected, strict=True):
            assert not view.size or np.shares_memory(view, data)
            assert view.ravel().tolist() == output.ravel().tolist()
