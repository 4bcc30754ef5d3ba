"""How the cases of data movement are drawn and checked."""

import math

import ml_dtypes  # noqa: F401  (gives NumPy the name bfloat16)
import numpy as np

import neurun
from neurun_cpu.reference.registry import IMPLEMENTATIONS
from support.network import Network, random_array
from support.oracle import assert_close, assert_like_litert, litert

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


DATA, VALUE = "data", "value"


def model_of(d, shape, builtin, operands, options=None, **fields):
    """Operands are DATA, a scalar VALUE, or integers."""
    data = d.moved(shape)
    inputs = [data if x is DATA else d.moved([]) if x is VALUE else d.steering(x) for x in operands]
    return d.add(builtin, inputs, options, **fields)
