"""From the energies of frequencies to the loudness of bands."""

from dataclasses import dataclass

import numpy as np

from neurun import InputError, ModelError
from neurun.ir import Array, Operand, Shape
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import CustomOp, require_shape
from neurun_cpu.custom.options import Natural, Positive, Shift
from neurun_cpu.custom.signal.bits import UINT32_MAX, bit_length, leading_fraction

# Logarithms have 16 fractional bits. This is how far log2(1 + x) lies above x, in 128 segments.
_KNOTS = np.arange(129) / 128
_LOG2_BULGE = np.round((np.log2(1 + _KNOTS) - _KNOTS) * 2**16).astype(np.int64)
_LN_2 = round(np.log(2) * 2**16)


@dataclass(frozen=True)
class FilterBank(CustomOp):
    """Triangular bands. Each span of frequencies is one band's fall and the next one's rise."""

    signatures = ("uint32 int16 int16 int16 int16 int16 -> uint64",)

    num_channels: Positive

    def output_shapes(
        self, energies: Operand, weights: Operand, unweights: Operand, *spans: Operand
    ) -> list[Shape]:
        require_shape(energies, None)
        require_shape(unweights, *require_shape(weights, None))
        for operand in spans:
            require_shape(operand, self.num_channels + 1)
        return [(self.num_channels,)]

    def compute(
        self, node: CustomNode, energies: Array, weights: Array, unweights: Array, *spans: Array
    ) -> Array:
        frequency_starts, weight_starts, widths = spans
        span, step = np.nonzero(np.arange(widths.max()) < widths[:, None])
        places = weight_starts[span] + step
        values = _taken(energies, frequency_starts[span] + step, "frequency").astype(np.int64)
        sums = np.zeros(self.num_channels + 2, np.int64)
        np.add.at(sums, span, values * _taken(weights, places, "weight"))
        np.add.at(sums, span + 1, values * unweights[places])
        return sums[1:-1]


def _taken(values: Array, indices: Array, what: str) -> Array:
    if (outside := indices[(indices < 0) | (indices >= len(values))]).size:
        raise InputError(f"a band reads {what} {outside[0]}, and there are {len(values)}")
    return np.asarray(values[indices])


class SquareRoot(CustomOp):
    """The nearest integer root, shifted right to undo SignalFftAutoScale."""

    signatures = ("uint64 int32 -> uint32",)

    def output_shapes(self, energies: Operand, bits: Operand) -> list[Shape]:
        if bits.info.size != 1:
            raise ModelError(f"tensor {bits} must hold one number of bits")
        return [energies.shape]

    def compute(self, node: CustomNode, energies: Array, bits: Array) -> Array:
        if not 0 <= bits.item() < 32:
            raise InputError(f"a shift must be from 0 to 31 bits, not {bits.item()}")
        # A root stays within half the bits of its square, be those 32 or 64.
        highest = np.where(energies > UINT32_MAX, UINT32_MAX, 2**16 - 1).astype(np.uint64)
        roots = np.minimum(np.sqrt(energies).astype(np.uint64), highest)
        roots = roots + (energies > roots * (roots + 1))
        return np.asarray(np.minimum(roots, highest) >> bits.item())


@dataclass(frozen=True)
class Log(CustomOp):
    """output_scale * ln(x * 2**input_correction_bits), and 0 for 0."""

    signatures = ("uint32 -> int16",)

    input_correction_bits: Shift
    output_scale: Natural

    def output_shapes(self, x: Operand) -> list[Shape]:
        return [x.shape]

    def compute(self, node: CustomNode, x: Array) -> Array:
        x = np.maximum(x << self.input_correction_bits, 1, dtype=np.int64)
        fraction = leading_fraction(x, 16)
        segment, within = np.divmod(fraction, 2**9)
        start, end = _LOG2_BULGE[segment], _LOG2_BULGE[segment + 1]
        # The library divides the slope by 2**16, although a segment is 2**9 long.
        log2 = (bit_length(x) - 1 << 16) + fraction + start + ((end - start) * within >> 16)
        log = (log2 * _LN_2 + 2**15) >> 16
        return np.asarray(np.minimum(((log * self.output_scale + 2**15) & UINT32_MAX) >> 16, 32767))
