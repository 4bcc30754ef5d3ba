"""How all data movement is drawn and checked, and the cases of the ops that join and pad."""

import math

import ml_dtypes  # noqa: F401  (gives NumPy the name bfloat16)
import numpy as np
import pytest

import neurun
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
        self.palette = random_array(np.random.default_rng(seed), (CODES,), self.dtype)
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
