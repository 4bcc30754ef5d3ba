"""Between frames of samples and their spectra. Complex values alternate real and imaginary."""

from dataclasses import dataclass

import numpy as np

from neurun import ModelError
from neurun.ir import Array, Operand, Shape
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import CustomOp, last_size, padded, require_shape
from neurun_cpu.custom.options import Natural, Positive, Shift
from neurun_cpu.custom.signal.fixed_fft import FixedFft


@dataclass(frozen=True)
class Window(CustomOp):
    signatures = ("int16 int16 -> int16",)

    shift: Shift

    def output_shapes(self, frames: Operand, weights: Operand) -> list[Shape]:
        require_shape(weights, last_size(frames))
        return [frames.shape]

    def compute(self, node: CustomNode, frames: Array, weights: Array) -> Array:
        return np.asarray(np.clip(frames.astype(np.int32) * weights >> self.shift, -32768, 32767))


class FftAutoScale(CustomOp):
    """Shifts a frame left as far as it fits, and gives the number of bits too."""

    signatures = ("int16 -> int16 int32",)

    def output_shapes(self, frame: Operand) -> list[Shape]:
        return [require_shape(frame, None), ()]

    def compute(self, node: CustomNode, frame: Array) -> tuple[Array, Array]:
        peak = int(np.abs(frame, dtype=np.int32).max(initial=0))
        bits = max(15 - peak.bit_length(), 0) if peak else 0
        return frame << bits, np.array(bits)


@dataclass(frozen=True)
class _Fft(CustomOp):
    """Integer transforms divide by the length in both directions, and float ones only inversely."""

    signatures = ("float32 -> float32", "int16 -> int16", "int32 -> int32")

    fft_length: Positive

    def __post_init__(self) -> None:
        if self.fft_length < 2 or self.fft_length.bit_count() != 1:
            raise ModelError(f"fft_length must be a power of 2 above 1, not {self.fft_length}")


class Rfft(_Fft):
    def output_shapes(self, frames: Operand) -> list[Shape]:
        if not 0 < last_size(frames) <= self.fft_length:
            raise ModelError(f"tensor {frames} must have from 1 to {self.fft_length} samples")
        return [(*frames.shape[:-1], self.fft_length + 2)]

    def compute(self, node: CustomNode, frames: Array) -> Array:
        if frames.dtype.kind == "f":
            return np.fft.rfft(frames, self.fft_length).view(np.float32)
        rows = frames.reshape(-1, frames.shape[-1])
        spectra = FixedFft(frames.dtype, inverse=False).of_real(
            padded(rows, len(rows), self.fft_length)
        )
        return spectra.reshape(node.output.shape)


class Irfft(_Fft):
    def output_shapes(self, spectra: Operand) -> list[Shape]:
        require_shape(spectra, *spectra.shape[:-1], self.fft_length + 2)
        return [(*spectra.shape[:-1], self.fft_length)]

    def compute(self, node: CustomNode, spectra: Array) -> Array:
        if spectra.dtype.kind == "f":
            return np.fft.irfft(spectra.view(np.complex64))
        rows = spectra.reshape(-1, self.fft_length // 2 + 1, 2)
        return FixedFft(spectra.dtype, inverse=True).to_real(rows).reshape(node.output.shape)


@dataclass(frozen=True)
class Energy(CustomOp):
    """Squared magnitudes of a range of frequencies, and 0 outside it."""

    signatures = ("int16 -> uint32",)

    start_index: Natural
    end_index: Natural

    def output_shapes(self, spectrum: Operand) -> list[Shape]:
        (size,) = require_shape(spectrum, None)
        if size % 2 or self.end_index > size // 2:
            raise ModelError(f"tensor {spectrum} must hold {self.end_index} or more complex values")
        return [(size // 2,)]

    def compute(self, node: CustomNode, spectrum: Array) -> Array:
        energies = np.square(spectrum.reshape(-1, 2), dtype=np.int64).sum(1)
        energies[: self.start_index] = energies[self.end_index :] = 0
        return np.asarray(energies)
