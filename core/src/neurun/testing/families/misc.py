"""Ops on images, signals and text, and ops that make values from a few numbers."""

import numpy as np
from numpy.typing import ArrayLike

from neurun.ir import STRING, Operand, Shape, ops
from neurun.testing.draw import Draw, Options
from neurun.testing.families.registry import draws
from neurun.testing.values import FLOATS, INTEGERS, between, exactly, uniform

_INDEX_TYPES = ("int32", "int64")


@draws(ops.ResizeBilinear, ops.ResizeNearestNeighbor)
def resize(d: Draw) -> Operand:
    x = d.data((d.batch(), d.size(6), d.size(6), d.channels()))
    sizes = d.pick([2 * size for size in x.shape[1:3]], d.integers(2, 1, 11))
    options: Options = d.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    return d.apply(x, d.setting(sizes), **options)


@draws(ops.Rfft2D, types=FLOATS)
def rfft(d: Draw) -> Operand:
    x = d.input((*d.integers(d.integer(0, 1), 1, 3), d.batch(), d.size(9), d.size(17)))
    lengths = d.setting([2**bits for bits in d.integers(2, 0, 4)])
    return d.apply(x, lengths, like=d.coded("complex64"))


@draws(ops.NonMaxSuppressionV4, ops.NonMaxSuppressionV5, types=FLOATS)
def suppression(d: Draw) -> tuple[Operand, ...]:
    count, int32, is_soft = d.batch() * d.size(8), d.coded("int32"), d.op is ops.NonMaxSuppressionV5
    boxes, scores = (d.input(shape, values=uniform(0, 1)) for shape in ([count, 4], [count]))
    numbers = [d.real(0.1, 0.6), d.real(0, 0.4), *[d.pick(0, 0.5)] * is_soft]
    settings = d.setting(d.size(12)), *(d.setting(number, d.type) for number in numbers)
    return d.apply_many(boxes, scores, *settings, like=[int32, *[scores] * is_soft, int32])


@draws(ops.LshProjection)
def lsh_projection(d: Draw) -> Operand:
    x, float32 = d.input((d.size(), d.size())), d.coded("float32")
    seeds = d.constant((d.size(), d.size(8)), float32)
    weights = d.either()(x.shape[:1], float32) if d.flag() else None
    return d.apply(seeds, x, weights, like=d.coded("int32"), type=d.pick(*ops.Projection))


@draws(ops.SkipGram, types=["string"], weight=0.5)
def skip_gram(d: Draw) -> Operand:
    def sentence(rng: np.random.Generator, shape: Shape) -> ArrayLike:
        words = rng.choice([b"the", b"quick", b"fox", b"a", b""], rng.integers(8))
        return np.full(shape, b" ".join(words), STRING)

    options: Options = {"ngram_size": d.size(3), "max_skip_size": d.integer(0, 2)}
    return d.apply(d.input([1], values=sentence), include_all_ngrams=d.flag(), **options)


@draws(ops.Range, types=(*FLOATS, *INTEGERS[:4]))
def range_(d: Draw) -> Operand:
    unit = 0.25 if d.type in FLOATS else 1
    start, step = d.integer(-9, 9) * unit, d.pick(1, 2, 3, -1, -2) * unit
    numbers = start + step * d.batch() * d.size(9), step
    return d.apply(d.input((), values=exactly(start)), *(d.setting(x, d.type) for x in numbers))


@draws(ops.BroadcastArgs, types=_INDEX_TYPES, weight=0.5)
def broadcast_args(d: Draw) -> Operand:
    shape = d.shape()
    shapes = d.thinned(shape), d.thinned(shape)
    return d.apply(*(d.input([len(sizes)], values=exactly(sizes)) for sizes in shapes))


def _seeds(d: Draw) -> dict[str, int]:
    """Never two zeros, which ask for entropy."""
    return {"seed": d.integer(1, 2**31 - 1), "seed2": d.integer(0, 2**31 - 1)}


@draws(ops.RandomUniform, ops.RandomStandardNormal, types=_INDEX_TYPES)
def random_fill(d: Draw) -> Operand:
    return d.apply(d.setting(d.shape(), d.type), like=d.coded("float32"), **_seeds(d))


@draws(ops.Multinomial, types=FLOATS)
def multinomial(d: Draw) -> Operand:
    logits = d.input((d.batch(), d.size(9)))
    return d.apply(logits, d.setting(d.size(9)), like=d.index_type(), **_seeds(d))


@draws(ops.StablehloRngBitGenerator, types=["uint64"])
def random_bits(d: Draw) -> tuple[Operand, ...]:
    algorithm = d.pick(*ops.RngAlgorithm)
    size = 2 if algorithm is ops.RngAlgorithm.THREEFRY else d.pick(2, 3)
    state = d.input([size], values=between(0, 2**63 - 1))
    bits = d.graph.tensor(d.shape(), d.pick("int32", "uint32", "int64", "uint64"))
    return d.apply_many(state, like=[state, bits], algorithm=algorithm)


@draws(ops.HashtableImport, ops.HashtableFind, types=["string", "int64"], weight=0.5)
@draws(ops.HashtableSize, types=["string"], weight=0.25)
def hashtable(d: Draw) -> tuple[Operand, ...]:
    graph, int64 = d.graph, d.coded("int64")
    table = graph.apply(ops.Hashtable("case"), like=d.coded("int32"))
    keys = d.input([d.size(6)], values=between(0, 9) if d.type == "int64" else None)
    values = d.input(keys.shape, int64 if d.type == "string" else d.coded("string"))
    graph.apply_many(ops.HashtableImport(), table, keys, values, like=[])
    if d.op is ops.HashtableSize:
        return (d.apply(table, like=int64),)
    wanted = d.input(d.shape(most=3), values=between(0, 9) if d.type == "int64" else None)
    return (graph.apply(ops.HashtableFind(), table, wanted, d.constant([1], values), like=values),)
