"""Random graphs that mix types, ranks, loops and branches. `moves.py` has the ops they draw."""

import math

import numpy as np

from support.cases import CHANNELS, pick, sizes
from support.flow import FlowNetwork
from support.moves import MOVES, conformed
from support.network import random_array
from support.recurrent import RecurrentNetwork

FLAVOURS = ["float32", "int8", "hybrid", "uint8", "float32", "int16", "int32"]
_MOST_ELEMENTS = 12_000  # in a tensor that is read again
_DEEPEST = 2  # loops and branches within each other


class Tangle(RecurrentNetwork, FlowNetwork):
    """A `flat` one computes the same with its loops unrolled and its branches chosen."""

    def __init__(self, seed, flat=False, has_flow=True):
        flavour = FLAVOURS[seed % len(FLAVOURS)]
        super().__init__(flavour.replace("hybrid", "float32"), seed=[seed, 8])
        self.flat, self.hybrid, self.depth = flat, flavour == "hybrid", 0 if has_flow else _DEEPEST
        self.clock, self.time = self.input((), "int32"), 1  # for indices that only a run knows
        self.flow = pick(self, [0, 0.1, 0.3])  # the chance of a loop or branch
        self.favourites = [
            pick(self, MOVES) for _ in range(pick(self, [3, 6, 12]))
        ]  # to meet often
        shape = (pick(self, [1, 1, 2, 3, 4]), *sizes(self, 2, 13), pick(self, CHANNELS[:11]))
        self.tensors = [self.data(*shape) for _ in range(pick(self, [1, 2]))]
        self.grow(pick(self, [4, 8, 12]))
        self.outputs = self._outputs()

    def feed(self, odd=False):
        """With `odd`, a few floats are NaN or infinite."""
        arrays = super().feed()[1:]
        for array in (x for x in arrays if odd and x.dtype.kind == "f"):
            array.flat[self.rng.integers(array.size, size=3)] = np.nan, np.inf, -np.inf
        return [np.array(1, np.int32), *arrays]

    def grow(self, count):
        self.read = set()
        while count:
            x = pick(self, [self.tensors[-1], self.tensors[-1], pick(self, self.tensors)])
            if math.prod(x.shape) > _MOST_ELEMENTS:
                x = self.tensors[0]
            move, applies = pick(self, self.favourites if self.rng.random() < 0.75 else MOVES)
            if not applies(x):
                continue
            if (
                self.depth < _DEEPEST
                and self.rng.random() < self.flow / (1 + self.depth)
                and all(x.shape)
            ):
                move = pick(self, [Tangle._looped, Tangle._looped, Tangle._branched])
            made = move(self.typed(x), x)
            self.read.add(x)
            self.tensors += made if isinstance(made, list) else [made]
            count -= 1

    def typed(self, x):
        """Makes the next layers and constants of the type of `x`."""
        self.dtype = self.weight_type = x.dtype
        self.quantized = x.scale is not None
        return self

    def another(self, x, suits):
        """An earlier tensor of the type of `x`, which may be `x` itself."""
        others = [y for y in self.tensors if y.dtype == x.dtype and len(y.shape) == len(x.shape)]
        return pick(self, [y for y in others if suits(y)] or [x])

    def fixed(self, *shape):
        if self.dtype == np.int32:
            return self.constant(self.rng.integers(-99, 99, shape), "int32")
        return super().fixed(*shape)

    def parameters(self, x, shape, axis, per_channel=True, bias=True):
        is_hybrid = self.hybrid and x.dtype == np.float32 and self.rng.random() < 0.7
        if not is_hybrid and x.dtype != np.int16:
            return super().parameters(x, shape, axis, per_channel, bias)
        units, values = shape[axis], np.maximum(random_array(self.rng, shape, "int8"), -127)
        scale = self.rng.uniform(0.7, 1.3, units) / 100 / math.sqrt(math.prod(shape) / units)
        weights = self.constant(values, scale=scale, axis=axis)
        if is_hybrid:
            return [weights, self.fixed(units)]
        offsets = self.rng.normal(0, 0.5, units) / (scale * x.scale)
        return [weights, self.constant(offsets, "int64", scale=scale * x.scale)]

    def _outputs(self):
        made = self.tensors[len(self.inputs) - 1 :]
        outputs = [x for x in made if x not in self.read or self.rng.random() < 0.1]
        extras = [pick(self, outputs), self.inputs[-1], self.typed(self.inputs[-1]).fixed(2, 3)]
        return outputs + [x for x in extras if self.rng.random() < 0.15]

    def _routine(self, likes):
        """A function of a graph, its clock and its values, which draws the same ops each time."""
        seed, depth = self.rng.integers(2**32), self.depth + 1

        def routine(graph, time, clock, *values):
            names = "rng", "tensors", "read", "clock", "time", "depth"
            outer = {name: getattr(graph, name) for name in names}
            graph.rng, graph.tensors = np.random.default_rng(seed), list(values)
            graph.clock, graph.time, graph.depth = clock, time, depth
            graph.grow(pick(graph, [0, 1, 2, 3]))
            results = [graph._next(x, like) for x, like in zip(values, likes, strict=True)]
            vars(graph).update(outer)
            return results

        return routine

    def _next(self, x, like):
        """What takes the place of `x`: itself, another value, an update, or something new."""
        others = [y for y in self.tensors if all(y.shape) and y.dtype == x.dtype]
        y = pick(self, [x, others[-1], others[-1], pick(self, others), None, None])
        if y is None and x.shape:
            box = conformed(self, others[-1], x, (1, *x.shape[1:]))
            corner = self.op("MUL", [self.clock, self.integer([1] * len(x.shape))], self._ints(x))
            y = self.op("DYNAMIC_UPDATE_SLICE", [x, box, corner], self.like(x))
            self.tensors.append(y)
        return conformed(self, y or x, like, like.shape)

    def _ints(self, x):
        return self.tensor([len(x.shape)], "int32")

    def _values(self, x):
        others = [y for y in self.tensors if all(y.shape) and math.prod(y.shape) <= _MOST_ELEMENTS]
        return [x, *(pick(self, [x, *others]) for _ in range(pick(self, [0, 1, 2, 3])))]

    def _looped(self, x):
        values, turns = self._values(x), pick(self, [0, 1, 2, 2, 2, 3])
        routine, clock = self._routine(values), self.plus(self.clock, 0)

        def body(graph, clock, *values, time=0):
            return [graph.plus(clock, 1), *routine(graph, time, clock, *values)]

        if self.flat:
            for turn in range(turns):
                clock, *values = body(self, clock, *values, time=self.time + turn)
            return [self._renamed(x) for x in values]
        end = self.plus(clock, turns)
        return self.loop(
            lambda graph, end, clock, *_: graph.less(clock, end),
            lambda graph, end, *values: [end, *body(graph, *values)],
            [end, clock, *values],
        )[2:]

    def _branched(self, x):
        values, bar = self._values(x), pick(self, [1, 2, 3])
        routines = [self._routine(values) for _ in range(2)]
        if self.flat:
            results = routines[self.time >= bar](self, self.time, self.clock, *values)
            return [self._renamed(x) for x in results]
        then, otherwise = (lambda graph, *xs, f=f: f(graph, 0, *xs) for f in routines)
        return self.branch(self.less(self.clock, bar), then, otherwise, [self.clock, *values])

    def _renamed(self, x):
        """A tensor of its own, as the result of a loop or branch is."""
        return self.reshape(x, x.shape)
