"""Filters a few neighbouring outputs at once with fewer products, by polynomial interpolation.

outputs = A (G taps * B inputs), where `*` is element by element. This is Winograd's minimal
filtering, along one axis.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from neurun.ir import Array, Sweep
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.kernel import ceil_div

# Each is used with its negative. These fractions balance the transforms, which keeps errors small.
_WHOLE = Fraction(1), Fraction(2)
_BALANCED = {
    2: (Fraction(5, 8), Fraction(3, 2)),
    3: (Fraction(1), Fraction(1, 2), Fraction(2)),
}


def most_points(is_integer: bool) -> int:
    return 2 + 2 * (len(_WHOLE) if is_integer else max(_BALANCED))


@dataclass(frozen=True)
class Filtering:
    """The kernel goes in chunks of `taps`, whose sums are added as if they were more channels."""

    sweep: Sweep
    outputs: int  # in a tile
    taps: int
    is_integer: bool

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1

    @property
    def tiles(self) -> int:
        return ceil_div(self.sweep.output, self.outputs)

    @property
    def chunks(self) -> list[int]:
        """Each one's first tap. Its others follow at the sweep's stride."""
        stride, kernel = self.sweep.stride, self.sweep.kernel
        return [tap for tap in range(kernel) if tap // stride % self.taps == 0]

    @property
    def gain(self) -> int:
        """What integer outputs come multiplied by."""
        return _matrices(self.outputs, self.taps, self.is_integer)[3]

    @property
    def weight_matrix(self) -> Array:
        """[point, chunk, tap of the whole kernel]"""
        g, stride = _matrices(self.outputs, self.taps, self.is_integer)[1], self.sweep.stride
        matrix = np.zeros((self.points, len(self.chunks), self.sweep.kernel))
        for chunk, first in enumerate(self.chunks):
            taps = range(first, self.sweep.kernel, stride)[: self.taps]
            matrix[:, chunk, taps] = g[:, : len(taps)]
        return matrix

    def spread(self, inputs: Sequence[Value]) -> list[Value]:
        """The rows for a point and its negative share their even and their odd part."""
        results = []
        for row in _matrices(self.outputs, self.taps, self.is_integer)[2]:
            halves = [(row[i::2], inputs[i::2]) for i in (0, 1) if any(row[i::2])]
            leads = [next(filter(None, factors[::-1])) for factors, _ in halves]
            if not inputs[0].is_float:
                leads = [Fraction(1 if lead > 0 else -1) for lead in leads]
            parts = [_combination(f / lead, x) for (f, x), lead in zip(halves, leads, strict=True)]
            results.append(_combination(leads, parts))
        return results

    def collect(self, products: Sequence[Value]) -> list[Value]:
        a, values = _matrices(self.outputs, self.taps, self.is_integer)[0].copy(), list(products)
        for i in range(1, self.points - 2, 2):  # a point and its negative
            values[i : i + 2] = values[i] + values[i + 1], values[i] - values[i + 1]
            a[:, i], a[:, i + 1] = (a[:, i] + a[:, i + 1]) / 2, (a[:, i] - a[:, i + 1]) / 2
        return [_combination(row, values) for row in a]


def _combination(factors: Sequence[Fraction], values: Sequence[Value]) -> Value:
    """The sum of the products. It starts from a term that needs no multiplication, if it can."""
    terms = [(factor, value) for factor, value in zip(factors, values, strict=True) if factor]
    (first, total), *others = sorted(terms, key=lambda term: term[0] != 1)
    total = total if first == 1 else total * float(first)
    for factor, value in others:
        if abs(factor) == 1:
            total = total + value if factor > 0 else total - value
        else:
            total = value.multiply_add(float(factor), total)
    return total


@cache
def _matrices(outputs: int, taps: int, is_integer: bool) -> tuple[Array, Array, Array, int]:
    """A, G and B, of fractions, and the gain. The last point is at infinity."""
    count = outputs + taps - 1
    sizes = _WHOLE if is_integer or count <= 4 else _BALANCED[(count - 1) // 2]
    points = [Fraction(0), *(size * sign for size in sizes for sign in (1, -1))][: count - 1]

    def powers(number: int) -> Array:
        at_infinity = [Fraction(power == number - 1) for power in range(number)]
        return np.array([*([x**power for power in range(number)] for x in points), at_infinity])

    def vanishing_at(roots: Sequence[Fraction]) -> list[Fraction]:
        polynomial = np.array([Fraction(1), *[Fraction(0)] * (count - 1)])
        for root in roots:
            polynomial = np.roll(polynomial, 1) - polynomial * root
        return list(polynomial)

    others = [[y for y in points if y != x] for x in points]
    b = np.array([*map(vanishing_at, others), vanishing_at(points)])
    divisors = [math.prod(x - y for y in rest) for x, rest in zip(points, others, strict=True)]
    a, scales, gain = powers(outputs).T, 1 / np.array([*map(Fraction, divisors), Fraction(1)]), 1
    if is_integer:  # powers of two go to the outputs, so that the weights fit 16 bits
        gain = math.lcm(*(scale.denominator for scale in scales))
        twos = np.array([int(scale * gain) & -int(scale * gain) for scale in scales])
        a, scales = a * twos, scales * gain / twos
    return a, powers(taps) * scales[:, None], b, gain
