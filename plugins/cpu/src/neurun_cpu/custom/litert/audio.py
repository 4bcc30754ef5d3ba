"""The two steps of TensorFlow's speech front end."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import numpy as np

from neurun import InputError, ModelError
from neurun.ir import Array, Operand, Shape
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import CustomOp, require_shape
from neurun_cpu.custom.options import Natural, Positive, Within


@dataclass(frozen=True)
class AudioSpectrogram(CustomOp):
    """[samples, channels] to [channels, frames, frequencies], through a periodic Hann window."""

    signatures = ("float32 -> float32",)

    window_size: Annotated[int, Within(2)]
    stride: Positive
    magnitude_squared: bool = False

    @property
    def fft_length(self) -> int:
        return 1 << (self.window_size - 1).bit_length()

    def output_shapes(self, audio: Operand) -> list[Shape]:
        samples, channels = require_shape(audio, None, None)
        frames = max((samples - self.window_size) // self.stride + 1, 0)
        return [(channels, frames, self.fft_length // 2 + 1)]

    def compute(self, node: CustomNode, audio: Array) -> Array:
        if len(audio) < self.window_size:
            return np.empty((audio.shape[1], 0, self.fft_length // 2 + 1))
        frames = np.lib.stride_tricks.sliding_window_view(audio.T, self.window_size, axis=1)
        window = np.hanning(self.window_size + 1)[:-1]
        magnitudes = np.abs(np.fft.rfft(frames[:, :: self.stride] * window, self.fft_length))
        return magnitudes**2 if self.magnitude_squared else magnitudes


@dataclass(frozen=True)
class Mfcc(CustomOp):
    """Mel-frequency cepstral coefficients of a squared spectrogram."""

    signatures = ("float32 int32 -> float32",)

    lower_frequency_limit: Natural  # LiteRT drops the fractions of these two
    upper_frequency_limit: Positive
    filterbank_channel_count: Positive
    dct_coefficient_count: Positive

    def __post_init__(self) -> None:
        if self.upper_frequency_limit <= self.lower_frequency_limit:
            raise ModelError("upper_frequency_limit must be above lower_frequency_limit")
        if self.dct_coefficient_count > self.filterbank_channel_count:
            raise ModelError("dct_coefficient_count must not exceed filterbank_channel_count")

    def output_shapes(self, spectrogram: Operand, sample_rate: Operand) -> list[Shape]:
        channels, frames, bins = require_shape(spectrogram, None, None, None)
        if bins < 2:
            raise ModelError(f"tensor {spectrogram} must have at least 2 frequencies")
        if sample_rate.info.size != 1:
            raise ModelError(f"tensor {sample_rate} must hold one sample rate")
        return [(channels, frames, self.dct_coefficient_count)]

    def compute(self, node: CustomNode, spectrogram: Array, sample_rate: Array) -> Array:
        bands = _mel_bands(self, spectrogram.shape[2], sample_rate.item())
        energies = np.sqrt(spectrogram, dtype=np.float64) @ bands
        count = self.filterbank_channel_count
        angles = np.outer(np.arange(count) + 0.5, np.arange(self.dct_coefficient_count))
        cosines = np.sqrt(2 / count) * np.cos(angles * np.pi / count)
        return np.asarray(np.log(np.maximum(energies, 1e-12)) @ cosines)


@lru_cache(maxsize=8)
def _mel_bands(op: Mfcc, bins: int, sample_rate: int) -> Array:
    """Overlapping triangles, as the weight of each frequency in each band."""
    low, high = op.lower_frequency_limit, op.upper_frequency_limit
    step = 0.5 * sample_rate / (bins - 1)
    if sample_rate <= 0 or int(high / step) >= bins:
        raise InputError(f"a sample rate of {sample_rate} is too low for bands up to {high} Hz")
    used = np.arange(int(1.5 + low / step), int(high / step) + 1)
    count = op.filterbank_channel_count
    place = (_mel(used * step) - _mel(low)) / (_mel(high) - _mel(low)) * (count + 1)
    bands = np.zeros((bins, count))
    bands[used] = np.maximum(1 - np.abs(place[:, None] - np.arange(1, count + 1)), 0)
    return bands


def _mel(hertz: Array | float) -> Array:
    return np.asarray(1127 * np.log1p(hertz / 700))
