"""Random cases of each op that moves values, against LiteRT and in every declared type."""

import math

import ml_dtypes  # noqa: F401  (gives NumPy the name bfloat16)
import numpy as np
import pytest

import neurun
from neurun.frontend import read_source
from neurun.ir import ops
from neurun_cpu.reference.registry import IMPLEMENTATIONS
from support.network import Network, random_array
from support.oracle import assert_close, assert_like_litert, litert
from support.seeds import seeds

CODES = 100


class Draw(Network):
    """One op's model. The seed alone decides its structure, and which code each element has.

    A palette turns codes into values of the type, and code 0 into its zero.
    """

    def __init__(self, type_name="float32", seed=0, runtime=False):
        plain = type_name.removeprefix("q")
        super().__init__(object if plain == "string" else plain, seed)
        self.runtime, self.values = runtime, []
        self.scaling = {}
        if plain != type_name:
            self.scaling = {"scale": 0.5, "zero_point": 7 * (self.dtype.itemsize == 1)}
        drawn = "uint32" if plain == "uint64" else self.dtype
        self.palette = random_array(np.random.default_rng(seed), (CODES,), drawn).astype(self.dtype)
        self.palette[0] = b"" if plain == "string" else self.scaling.get("zero_point", 0)

    def integer(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def pick(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def shape(self, low=1, high=5):
        return [self.integer(1, 4) for _ in range(self.integer(low, high))]

    def axis(self, rank):
        return self.integer(-rank, rank - 1)

    def fed(self, array, **options):
        self.values.append(array)
        return self.input(array.shape, array.dtype, **options)

    def moved(self, shape):
        codes = self.rng.integers(1, CODES, math.prod(shape))
        return self.fed(self.palette[codes].reshape(shape), **self.scaling)

    def steering(self, values, *dtypes):
        """Axes, sizes or indices: a constant, or an input."""
        array = np.array(values, self.pick("int32", *dtypes))
        return self.fed(array) if self.runtime else self.constant(array)

    def add(self, builtin, inputs, options=None, count=1, rank=0, **fields):
        """The file records no true shape for the outputs."""
        outputs = [self.tensor([1] * rank, self.dtype, **self.scaling) for _ in range(count)]
        return self.finish(*self.op(builtin, inputs, outputs, options, **fields))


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


def types_of(op):
    return sorted(IMPLEMENTATIONS[op])


def run(model, *inputs):
    return neurun.load(model, backends="reference").run(*inputs)


def check_like_litert(case, seed):
    """Every other seed gives the op its axes, sizes and indices only at run time."""
    d = Draw("float32", seed, runtime=seed % 2)
    model = case(d)
    try:
        assert_like_litert(model, d.values)
    except ValueError as error:  # LiteRT's Python API cannot return an empty dynamic tensor
        if "Invalid tensor size" not in str(error):
            raise
        constant = Draw("float32", seed)
        assert_close(run(model, *d.values), litert(case(constant), *constant.values))


def check_every_type(case, op, seed):
    """LiteRT moves the codes, as it lacks many types; each type's values must follow them."""
    codes = Draw("float32", seed)
    codes.palette = np.arange(CODES, dtype="float32")
    moved = [x.astype(int) for x in litert(case(codes), *codes.values)]
    assert types_of(op)
    for name in types_of(op):
        d = Draw(name, seed)
        for ours, theirs in zip(run(case(d), *d.values), moved, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, d.dtype)
            assert ours.ravel().tolist() == d.palette[theirs.ravel()].tolist()


@pytest.mark.parametrize("seed", seeds(10))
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


@pytest.mark.parametrize("case", [case for case, op in CASES.items() if issubclass(op, ops.View)])
def test_an_offset_and_strides_describe_a_view(case):
    for seed in seeds(4):
        d = Draw("float32", seed)
        model = case(d)
        node = read_source(model).parse().main.nodes[0].with_derived_shapes()
        (data,), expected = d.values, litert(model, *d.values)
        for view, output in zip(node.op.views(node, data), expected, strict=True):
            assert not view.size or np.shares_memory(view, data)
            assert view.ravel().tolist() == output.ravel().tolist()
