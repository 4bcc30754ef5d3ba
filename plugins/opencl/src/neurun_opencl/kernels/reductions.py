"""Kernels in which a team goes through many values for each result or row."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add, mul
from typing import NamedTuple

from neurun.ir import Op, ops
from neurun_opencl.codegen.grid import Team, each_team, vector_start
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.tuning import Tuning, ceil_div
from neurun_opencl.codegen.value import PRIMITIVES, Value, as_value
from neurun_opencl.codegen.view import Flat, Place, View
from neurun_opencl.kernels.epilogue import Epilogue


class Fold(NamedTuple):
    initial: float
    combine: Callable[[Value, Value], Value]


SUM, PRODUCT = Fold(0, add), Fold(1, mul)
MAXIMUM, MINIMUM = Fold(-math.inf, PRIMITIVES.maximum), Fold(math.inf, PRIMITIVES.minimum)


class Row:
    """The last `axes` axes of a view, for one job of a team. Whole vectors cover them exactly."""

    def __init__(self, team: Team, view: View, axes: int = 1) -> None:
        self.team, self.view, self._axes = team, view, axes
        self.width = Row.width_for(team.k.tuning, view)

    @staticmethod
    def width_for(tuning: Tuning, view: View) -> int:
        return math.gcd(view.shape[-1], tuning.lanes)

    @staticmethod
    def each(k: Kernel, view: View, axes: int = 1) -> Iterator["Row"]:
        steps = math.prod(view.shape[-axes:]) // Row.width_for(k.tuning, view)
        for team in each_team(k, math.prod(view.shape[:-axes]), steps):
            yield Row(team, view, axes)

    def __iter__(self) -> Iterator[tuple[Place, Value]]:
        """This member's share of the places, and the numbers there."""
        k, shape, vectors = self.team.k, self.view.shape, self.view.shape[-1] // self.width
        outer = Flat(self.team.job, len(shape) - self._axes)
        for step in self.team.share(math.prod(shape[-self._axes :]) // self.width):
            column = (step % vectors if self._axes > 1 else step) * self.width
            place: Place = [outer, Flat(step // vectors, self._axes - 1), column]
            yield place, k.let(k.load(self.view, place, self.width))

    def folded(self, fold: Fold, term: Callable[[Value], Value] = lambda x: x) -> Value:
        """One scalar, which every member gets."""
        k = self.team.k
        total = k.let(Value.of(fold.initial, "float", self.width))
        for _, value in self:
            k.assign(total, fold.combine(total, k.let(term(value))))
        lanes = map(total.lane, range(self.width))
        return self.team.combined(
            k.let(reduce(lambda a, b: k.let(fold.combine(a, b)), lanes)), fold.combine
        )


def reduction(
    tuning: Tuning, source: View, axes: Sequence[int], fold: Fold, factor: float, epilogue: Epilogue
) -> Kernel:
    """The epilogue's views have only the other axes. `factor` turns a total into a real number."""
    k, last = Kernel(tuning), len(source.shape) - 1
    kept = [axis for axis in range(last + 1) if axis not in axes]
    if last in axes:
        for row in Row.each(k, source.transposed([*kept, *axes]), len(axes)):
            total = row.folded(fold)
            for _ in row.team.leader():
                epilogue.finish(k, [Flat(row.team.job, len(kept))], total * factor)
        return k
    *rows, length = epilogue.destination.shape
    width, steps = tuning.width_for(length), math.prod(source.shape[axis] for axis in axes)
    source, vectors = source.transposed([*kept[:-1], *axes, last]), ceil_div(length, width)
    for team in each_team(k, math.prod(rows) * vectors, steps, side_by_side=True):
        outer = Flat(k.let(team.job // vectors), len(rows))
        column = k.let(vector_start(team.job % vectors, length, width))
        total = k.let(Value.of(fold.initial, "float", width))
        for step in team.share(steps):
            value = k.let(k.load(source, [outer, Flat(step, len(axes)), column], width))
            k.assign(total, fold.combine(total, value))
        total = team.combined(total, fold.combine)
        for _ in team.leader():
            epilogue.finish(k, [outer, column], total * factor)
    return k


def normalization(tuning: Tuning, op: Op, source: View, epilogue: Epilogue) -> Kernel:
    k, scale = Kernel(tuning), source.coding.scale if source.coding else 1.0
    for row in Row.each(k, source):
        normalized = (
            _l2(k, row, scale)
            if isinstance(op, ops.L2Normalization)
            else _softmax(k, op, row, scale)
        )
        for place, value in row:
            epilogue.finish(k, place, normalized(value))
    return k


def _l2(k: Kernel, row: Row, scale: float) -> Callable[[Value], Value]:
    norm = k.let(row.folded(SUM, lambda x: x * x).call("sqrt"))
    divisor = k.let(PRIMITIVES.maximum(norm, 1e-6 / scale))
    return lambda x: x / divisor


def _softmax(k: Kernel, op: Op, row: Row, scale: float) -> Callable[[Value], Value]:
    rate, peak = scale * getattr(op, "beta", 1), row.folded(MAXIMUM)
    total = row.folded(SUM, lambda x: ((x - peak) * rate).call("exp"))
    if isinstance(op, ops.LogSoftmax):
        logarithm = k.let(total.call("log"))
        return lambda x: (x - peak) * rate - logarithm
    share = k.let(1 / total)
    return lambda x: ((x - peak) * rate).call("exp") * share


def arg_extreme(tuning: Tuning, source: View, lowest: bool, destination: View) -> Kernel:
    """Along the last axis. NaN is the extreme, and of equal values the first wins."""
    k, (*rows, length) = Kernel(tuning), source.shape

    def better(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
        (x, i), (y, j) = a, b
        x_nan, y_nan = x.differs(x), y.differs(y)
        ties = (x.equals(y) | (x_nan & y_nan)) & (j < i)
        wins = k.let((y < x if lowest else y > x) | (y_nan & ~x_nan) | ties)
        return [y.where(wins, x), j.where(wins, i)]

    for team in each_team(k, math.prod(rows), length):
        outer = Flat(team.job, len(rows))
        best = [k.let(k.load(source, [outer, 0])), k.let(0)]
        for step in team.share(length):
            rival = [k.let(k.load(source, [outer, step])), as_value(step)]
            for variable, value in zip(best, better(best, rival), strict=True):
                k.assign(variable, value)
        _, index = team.combined_all(best, better)
        for _ in team.leader():
            k.store(destination, [outer], index)
    return k


def dynamic_range(
    tuning: Tuning, source: View, axes: int, asymmetric: bool, steps: View, scales: View
) -> Kernel:
    """Quantises each row of the last `axes` axes to 8 bits, by LiteRT's own operations."""
    k = Kernel(tuning)
    for row in Row.each(k, source, axes):
        low, high = row.folded(MINIMUM._replace(initial=0)), row.folded(MAXIMUM._replace(initial=0))
        if asymmetric:
            scale = k.let(((high - low) / 255).where(low.differs(high), 1))
            below, above, factor = k.let(-low / scale), k.let(high / scale), k.let(1 / scale)
            zero = k.let((below - 128).where(below + 128 < above + 127, 127 - above).call("round"))
            least, most = k.let(-128 - zero), k.let(127 - zero)
        else:
            reach = k.let(PRIMITIVES.maximum(-low, high))
            reach = k.let(reach.where(reach.differs(0), 127))
            scale, factor, least, most = (
                reach / 127,
                k.let(127 / reach),
                Value.of(-127),
                Value.of(127),
            )
        for place, value in row:
            nearest = k.let((value * factor).call("round"))
            nearest = k.let(PRIMITIVES.maximum(nearest, least.spread(row.width)))
            k.store(steps, place, PRIMITIVES.minimum(nearest, most.spread(row.width)))
        for _ in row.team.leader():
            k.store(scales, [Flat(row.team.job, len(scales.shape))], scale)
    return k
