"""Ops that read, write or find values at places that a tensor lists."""

import math

import numpy as np
from numpy.typing import ArrayLike

from neurun.ir import Graph, GraphBuilder, Op, Operand, Shape, ops
from neurun.testing.draw import Draw, Theme
from neurun.testing.families.registry import draws
from neurun.testing.values import Values, between, exactly, halves, points


def _table(d: Draw, least: int = 1) -> Shape:
    """A shape that has something to index: it is the indices that may be empty."""
    return tuple(size or 2 for size in d.shape(least, 5))


def _batch(d: Draw) -> Shape:
    return (0,) if d.theme is Theme.EMPTY else tuple(d.size(4) for _ in range(d.pick(0, 1, 1, 2)))


@draws(ops.Gather, weight=1.5)
def gather(d: Draw) -> Operand:
    shape = _table(d)
    axis = d.axis(len(shape))
    shared = d.pick(0, d.integer(0, axis % len(shape)))
    indices = d.input((*shape[:shared], *_batch(d)), d.index_type(), between(0, shape[axis] - 1))
    return d.apply(d.either()(shape), indices, axis=axis, batch_dims=shared)


@draws(ops.GatherNd)
def gather_nd(d: Draw) -> Operand:
    x = d.data(_table(d))
    depth = d.integer(1, len(x.shape))
    return d.apply(x, d.indices((*_batch(d), depth), points(x.shape[:depth])))


@draws(ops.ScatterNd)
def scatter_nd(d: Draw) -> Operand:
    shape, batch = _table(d), _batch(d)
    depth = d.integer(1, len(shape))
    places = d.indices((*batch, depth), points(shape[:depth]))
    return d.apply(places, d.data((*batch, *shape[depth:])), d.setting(shape))


@draws(ops.SparseToDense)
def sparse_to_dense(d: Draw) -> Operand:
    shape = _table(d)
    size = math.prod(shape)
    count = min(d.batch() * 2, size)

    def distinct(rng: np.random.Generator, _: Shape) -> ArrayLike:
        return np.stack(np.unravel_index(np.sort(rng.permutation(size)[:count]), shape), -1)

    values = d.data(d.pick((count,), (count,), ()))
    places = d.indices((count, len(shape)), distinct)
    return d.apply(places, d.setting(shape), values, d.either()((), values))


@draws(ops.DynamicUpdateSlice)
def update_slice(d: Draw) -> Operand:
    x = d.data(d.shape(1))
    update = d.data([d.integer(min(size, 1), size) for size in x.shape], x)
    return d.apply(x, update, d.indices([len(x.shape)], between(-1, 4)))


@draws(ops.OneHot)
def one_hot(d: Draw) -> Operand:
    depth, like = d.channels(), d.like()
    indices = d.input(_batch(d), d.index_type(), between(-1, depth))
    on, off = d.either()((), like), d.either()((), like)
    return d.apply(indices, d.setting(depth), on, off, axis=d.axis(len(indices.shape) + 1))


@draws(ops.ReverseSequence)
def reverse_sequence(d: Draw) -> Operand:
    x = d.data(d.shape(2))
    batch, time = d.shuffled(range(len(x.shape)))[:2]
    lengths = d.indices([x.shape[batch]], between(0, x.shape[time]))
    return d.apply(x, lengths, batch_dim=batch, seq_dim=time)


@draws(ops.MatrixDiag)
def matrix_diag(d: Draw) -> Operand:
    return d.apply(d.data((*_batch(d), d.size(17))))


@draws(ops.MatrixSetDiag)
def matrix_set_diag(d: Draw) -> Operand:
    x = d.data(d.shape(2))
    return d.apply(x, d.data((*x.shape[:-2], min(x.shape[-2:])), x))


@draws(ops.Where)
def where(d: Draw) -> Operand:
    like = d.coded(d.type)
    return d.apply(d.data(d.shape(), like, halves(like)), like=d.coded("int64"))


@draws(ops.Unique)
def unique(d: Draw) -> tuple[Operand, ...]:
    like = d.like()
    return d.apply_many(d.data(d.shape(1, 1), like, halves(like)), like=[like, d.index_type()])


def combining(op: Op | None, like: Operand) -> Graph:
    """The body of a StableHLO op: `op` on two scalars, or else the second of them."""
    graph = GraphBuilder()
    old, new = (graph.input((), like.dtype, like.info.quantization) for _ in range(2))
    return graph.finish(graph.apply(op, old, new) if op else new)


def _windows(d: Draw, shape: Shape) -> tuple[Operand, Shape, Shape, dict[int, int]]:
    """Starts (some out of range), their axes, the axes without a window, and the others' sizes."""
    axes = range(len(shape))
    indexed = tuple(d.shuffled(axes)[: d.integer(1, len(shape))])
    collapsed = tuple(sorted(d.subset(indexed)))
    starts = d.indices((d.batch(), len(indexed)), between(-1, 3))
    sizes = {axis: d.integer(1, shape[axis]) for axis in axes if axis not in collapsed}
    return starts, indexed, collapsed, sizes


@draws(ops.StablehloGather)
def stablehlo_gather(d: Draw) -> Operand:
    x = d.data(_table(d))
    starts, indexed, collapsed, sizes = _windows(d, x.shape)
    return d.apply(
        x,
        starts,
        offset_dims=tuple(sorted(d.shuffled(range(len(sizes) + 1))[1:])),
        collapsed_slice_dims=collapsed,
        start_index_map=indexed,
        index_vector_dim=1,
        slice_sizes=tuple(sizes.get(axis, 1) for axis in range(len(x.shape))),
    )


@draws(ops.StablehloScatter)
def stablehlo_scatter(d: Draw) -> Operand:
    x = d.data(_table(d))
    starts, indexed, collapsed, sizes = _windows(d, x.shape)
    reducers = [ops.StablehloAdd(), ops.StablehloMultiply(), ops.StablehloMaximum()]
    # Of two updates that replace one element, either may win.
    op = d.pick(*reducers, ops.StablehloMinimum(), *[None, None] * (starts.shape[0] < 2))
    return d.apply(
        x,
        starts,
        d.data((starts.shape[0], *sizes.values()), x),
        update_computation=combining(op, x),
        update_window_dims=tuple(range(1, len(sizes) + 1)),
        inserted_window_dims=collapsed,
        scatter_dims_to_operand_dims=indexed,
        index_vector_dim=1,
    )


@draws(ops.EmbeddingLookup)
def embedding_lookup(d: Draw) -> Operand:
    table = d.either(0.2)(_table(d, 2))
    ids = d.input([d.batch() * 2], d.coded("int32"), between(0, table.shape[0] - 1))
    return d.apply(ids, table, like=d.coded("float32") if d.quantized and d.flag() else table)


@draws(ops.EmbeddingLookupSparse, types=["float32"])
def embedding_lookup_sparse(d: Draw) -> Operand:
    table, count, bags, int32 = d.either()(_table(d, 2)), d.batch() * 3, d.size(), d.coded("int32")
    ids = d.input([count], int32, between(0, table.shape[0] - 1))
    places = np.array([sorted(d.integers(count, 0, bags - 1)), range(count)]).T
    weights = d.input([count], values=between(1, 4))
    inputs = ids, d.input(places.shape, int32, exactly(places)), d.setting([bags, count]), weights
    return d.apply(*inputs, table, combiner=d.pick(*ops.Combiner))


@draws(ops.HashtableLookup)
def hashtable_lookup(d: Draw) -> tuple[Operand, ...]:
    values, int32 = d.either()(_table(d)), d.coded("int32")
    count = values.shape[0]
    keys: Values = exactly(np.arange(count) * 2 - 3)
    wanted = d.input([d.batch() * 3], int32, between(-4, 2 * count))
    inputs = wanted, d.either()([count], int32, keys), values
    return d.apply_many(*inputs, like=[values, d.coded("uint8")])
