"""The tables by which quantised functions are defined. Qm means m integer bits in an int32."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from neurun.ir.fixed_functions import exp_of_negative, fixed, saturated
from neurun.ir.fixed_point import INT32_MAX, Multiplier
from neurun.ir.operand import Array
from neurun.ir.quantization import round_half_away

DIFFERENCE_BITS, SUM_BITS = 5, 12  # the integer bits in a softmax of 8-bit values
_SEGMENT_BITS = 7
_REACH = 10  # in 16 bits, the exponential of anything lower is less than two steps


def knots(function: Callable[[Array], Array], low: Any, high: Any, gain: Any) -> Array:
    """gain * function(x) in 16 bits, at 513 places from `low` to `high`, in their precision.

    Each is moved by half the error that a straight line would have in the middle of its segment.
    """
    count = 65536 >> _SEGMENT_BITS
    step = (high - low) / count
    places = low + np.arange(count + 1, dtype=step.dtype) * step
    ends, middles = function(places) * gain, function(places[:-1] + step / 2) * gain
    starts = round_half_away(ends[:-1])
    errors = round_half_away((ends[1:] + starts.astype(step.dtype)) / 2) - round_half_away(middles)
    moved = starts - round_half_away(np.where(np.isfinite(errors), errors, 0) / 2)
    last = round_half_away(function(np.array([high])) * gain)
    return np.clip(np.append(moved, last), -32768, 32767).astype(np.int64)


def interpolated(knots: Array, x: Array) -> Array:
    """Follows the lines between `knots`, for values of 16 bits."""
    segment, offset = np.divmod(x + 32768, 1 << _SEGMENT_BITS)
    rise = (knots[segment + 1] - knots[segment]) * offset
    return np.asarray(knots[segment] + ((rise + (1 << _SEGMENT_BITS - 1)) >> _SEGMENT_BITS))


class SoftmaxTables(NamedTuple):
    """For 8 bits, by the gap below the peak. A gap too wide for Q5 counts as infinite."""

    differences: Array  # Q5
    powers: Array  # Q0


def softmax_tables(rate: float) -> SoftmaxTables:
    """`rate` is beta times the scale of the data."""
    one = fixed(1, DIFFERENCE_BITS)
    to_q5 = Multiplier.nearest(min(rate * one, INT32_MAX))
    gaps = np.arange(256)
    fits = gaps <= (2**DIFFERENCE_BITS - 1) * one / 2.0**to_q5.exponent
    differences = np.where(fits, to_q5.times(-gaps), -INT32_MAX)
    return SoftmaxTables(differences, exp_of_negative(differences, DIFFERENCE_BITS) * fits)


_EXP = knots(np.exp, np.float64(-_REACH), 0.0, gain=2**15)
_RECIPROCAL = knots(np.reciprocal, np.float64(1), 2.0, gain=2**15)


def wide_powers(rate: float, gaps: Array) -> Array:
    """The exponentials in a softmax of 16-bit values, in steps of 2**-15."""
    differences = Multiplier.nearest(float(np.float32(rate)) / (_REACH / 65535)).times(-gaps)
    return interpolated(_EXP, saturated(differences + 32767, 16))


def wide_reciprocals(words: Array) -> Array:
    """In steps of 2**-15, for words of 16 bits that stand for 1 to 2."""
    return interpolated(_RECIPROCAL, words)
