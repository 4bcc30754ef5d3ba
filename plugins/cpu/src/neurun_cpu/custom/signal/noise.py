"""Ops that track the steady noise in each band, and take it out."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from neurun import ModelError
from neurun.ir import Array, Operand, Shape
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import CustomOp, require_shape
from neurun_cpu.custom.options import Natural, Shift, Within
from neurun_cpu.custom.signal.bits import UINT32_MAX, bit_length, leading_fraction, scaled

_GAIN_TABLE_SIZE = 125
_SNR_BITS, _OUTPUT_BITS = 12, 6  # fractional


@dataclass(frozen=True)
class SpectralSubtraction(CustomOp):
    """Gives the signal less a running mean of it, and that mean with `smoothing_bits` more bits."""

    signatures = ("uint32 -> uint32 uint32",)

    num_channels: Annotated[int, Within(1, 2**15)]
    smoothing: Natural
    one_minus_smoothing: Natural
    alternate_smoothing: Natural  # these two are for the odd channels
    alternate_one_minus_smoothing: Natural
    min_signal_remaining: Natural
    spectral_subtraction_bits: Shift  # fractional, in the five above
    smoothing_bits: Shift
    clamping: bool = False

    def initial_state(self) -> tuple[Array, ...]:
        return (np.zeros(self.num_channels, np.uint32),)

    def output_shapes(self, signal: Operand, noise: Operand) -> list[Shape]:
        return [require_shape(signal, self.num_channels)] * 3

    def compute(self, node: CustomNode, signal: Array, noise: Array) -> tuple[Array, ...]:
        odd, bits = np.arange(self.num_channels) % 2, self.spectral_subtraction_bits
        new = np.where(odd, self.alternate_smoothing, self.smoothing)
        old = np.where(odd, self.alternate_one_minus_smoothing, self.one_minus_smoothing)
        fine = signal << self.smoothing_bits
        noise = ((fine * new + noise * old) >> bits) & UINT32_MAX
        removed = np.minimum(noise, fine)
        noise = removed if self.clamping else noise
        floor = scaled(signal, self.min_signal_remaining, bits)
        return np.maximum((fine - removed) >> self.smoothing_bits, floor), noise, noise


@dataclass(frozen=True)
class Pcan(CustomOp):
    """Per-channel amplitude normalisation: a gain that falls as the noise rises, then a shrink."""

    signatures = ("uint32 uint32 int16 -> uint32",)

    snr_shift: Shift

    def output_shapes(self, signal: Operand, noise: Operand, table: Operand) -> list[Shape]:
        if require_shape(table, None)[0] < _GAIN_TABLE_SIZE:
            raise ModelError(f"tensor {table} must hold a table of {_GAIN_TABLE_SIZE} gains")
        return [require_shape(noise, *signal.shape)]

    def compute(self, node: CustomNode, signal: Array, noise: Array, table: Array) -> Array:
        gain = _gain(noise.astype(np.int64), table.astype(np.int64))
        snr = scaled(signal, gain & UINT32_MAX, self.snr_shift)
        quarter_square = snr * snr >> 2 + 2 * _SNR_BITS - _OUTPUT_BITS
        less_one = (snr >> _SNR_BITS - _OUTPUT_BITS) - (1 << _OUTPUT_BITS)
        return np.where(snr < 2 << _SNR_BITS, quarter_square, less_one)


def _gain(noise: Array, table: Array) -> Array:
    """The table has the gains for 0, 1 and 2, and then a parabola for each octave."""
    octave, fraction = 4 * bit_length(noise) - 6, leading_fraction(noise, 10)
    constant, linear, square = (table[octave + i] for i in range(3))
    rise = (((square * fraction >> 5) + (linear << 5)) * fraction + 2**14) >> 15
    return np.where(noise <= 2, table[np.minimum(noise, 2)], (constant + rise).astype(np.int16))
