"""Dynamic range: float data is quantised afresh at each run, to be multiplied by integer weights.

The float32 operations are LiteRT's, in its order, as one ulp can move a value to the next step.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neurun.ir import Array, round_half_away
from neurun_cpu.reference.products import product


class QuantizedRows(NamedTuple):
    """real = steps * scales. A row that is not finite has a scale that is not either."""

    steps: Array  # [..., depth]: integers less the row's zero point, held as float32
    scales: Array  # [..., 1], float32


def quantize_rows(values: Array, asymmetric: bool = False) -> QuantizedRows:
    """Each row, along the last axis, gets the 8-bit quantisation that spans it."""
    low, high = (f(values, axis=-1, keepdims=True, initial=0) for f in (np.min, np.max))
    steps, scales = (_asymmetric if asymmetric else _symmetric)(values, low, high)
    return QuantizedRows(steps.astype(np.float32), scales)


def _symmetric(values: Array, low: Array, high: Array) -> tuple[Array, Array]:
    reach = np.maximum(-low, high)
    reach[reach == 0] = 127
    return round_half_away(values * (127 / reach)).clip(-127, 127), reach / 127


def _asymmetric(values: Array, low: Array, high: Array) -> tuple[Array, Array]:
    exact = np.where(low == high, 1, (high - low).astype(np.float64) / 255)
    below, above = -low / exact, high / exact
    zero = round_half_away(np.where(128 + below < 127 + above, below - 128, 127 - above))
    scales = exact.astype(np.float32)
    return round_half_away(values * (1 / scales)).clip(-128 - zero, 127 - zero), scales


def signed(weights: Array) -> Array:
    """Old files label their dynamic-range weights uint8, though the bytes are int8."""
    return weights.view(np.int8) if weights.dtype == np.uint8 else weights


def hybrid_matmul(rows: QuantizedRows, weights: Array, weight_scales: ArrayLike) -> Array:
    """[..., m, depth] by [..., units, depth] gives float32 [..., m, units].

    The weights have one scale, or one for each unit, and no zero point.
    """
    sums = product(rows.steps, signed(weights)).astype(np.float32)
    return np.asarray(sums * (rows.scales * np.asarray(weight_scales, np.float32)))
