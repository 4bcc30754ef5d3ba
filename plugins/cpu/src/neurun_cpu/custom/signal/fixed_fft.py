"""Real Fourier transforms in the fixed-point arithmetic of KISS FFT, for powers of 2.

Complex numbers are int64 arrays with a last axis of (real, imaginary). Each stage divides by its
radix so that nothing overflows, which divides a whole transform by its length.
"""

from functools import cache
from typing import Any

import numpy as np

from neurun.ir import Array

_CONJUGATE = np.array([1, -1])
_SUM_AND_DIFFERENCE = np.array([[1, 1], [1, -1]])


class FixedFft:
    def __init__(self, dtype: np.dtype[Any], inverse: bool) -> None:
        self._dtype = dtype
        self._bits = 8 * dtype.itemsize - 1
        self._sign = 1 if inverse else -1

    def of_real(self, samples: Array) -> Array:
        """[rows, n] to [rows, n / 2 + 1, 2], by a complex transform of half the length."""
        half = samples.shape[1] // 2
        packed = self._transform(samples.reshape(len(samples), half, 2))
        low, high = _mirrored(half)
        sums, turned = self._untangled(packed[:, low], packed[:, high], half)
        spectrum = np.zeros((len(samples), half + 1, 2), np.int64)
        spectrum[:, [0, half], 0] = self._divided(packed[:, 0], 2) @ _SUM_AND_DIFFERENCE
        spectrum[:, low] = (sums + turned) >> 1
        spectrum[:, high] = (sums - turned) * _CONJUGATE >> 1
        return spectrum

    def to_real(self, spectrum: Array) -> Array:
        """[rows, n / 2 + 1, 2] to [rows, n]."""
        half = spectrum.shape[1] - 1
        low, high = _mirrored(half)
        sums, turned = self._untangled(spectrum[:, low], spectrum[:, high], half)
        packed = np.empty((len(spectrum), half, 2), np.int64)
        packed[:, 0] = self._divided(spectrum[:, [0, half], 0] @ _SUM_AND_DIFFERENCE, 2)
        packed[:, low] = sums + turned
        packed[:, high] = (sums - turned) * _CONJUGATE
        return self._transform(packed).reshape(len(spectrum), 2 * half)

    def _untangled(self, low: Array, high: Array, half: int) -> tuple[Array, Array]:
        """The parts of mirrored frequencies that belong to the even and to the odd samples."""
        low, high = self._divided(low, 2), self._divided(high * _CONJUGATE, 2)
        phases = self._sign * np.pi * (np.arange(1, half // 2 + 1) / half + 0.5)
        return self._stored(low + high), self._product(low - high, _phasors(phases, self._bits))

    def _transform(self, x: Array) -> Array:
        """Decimation in time, by 4 for as long as possible."""
        rows, size, _ = x.shape
        if size == 1:
            return x
        radix = min(size, 4)
        strands = x.reshape(rows, size // radix, radix, 2).swapaxes(1, 2)
        parts = self._transform(strands.reshape(rows * radix, size // radix, 2))
        parts = self._divided(parts, radix).reshape(strands.shape)
        parts[:, 1:] = self._product(parts[:, 1:], _twiddles(size, radix, self._sign, self._bits))
        if radix == 2:
            a, b = parts.swapaxes(0, 1)
            return np.concatenate([a + b, a - b], axis=1)
        a, b, c, d = parts.swapaxes(0, 1)
        even, odd, turned = a + c, b + d, _times_i(b - d) * self._sign
        return np.concatenate([even + odd, a - c + turned, even - odd, a - c - turned], axis=1)

    def _stored(self, values: Array) -> Array:
        return values.astype(self._dtype).astype(np.int64)

    def _rounded(self, products: Array) -> Array:
        return self._stored((products + (1 << self._bits - 1)) >> self._bits)

    def _divided(self, values: Array, divisor: int) -> Array:
        return self._rounded(self._stored(values) * ((2**self._bits - 1) // divisor))

    def _product(self, values: Array, phasors: Array) -> Array:
        values = self._stored(values)
        return self._rounded(values * phasors[..., :1] + _times_i(values) * phasors[..., 1:])


def _mirrored(half: int) -> tuple[slice, slice]:
    """Frequencies k and half - k. Both reach the middle one, and the second decides it."""
    return slice(1, half // 2 + 1), slice(half - 1, (half - 1) // 2, -1)


def _times_i(values: Array) -> Array:
    return np.asarray(values[..., ::-1] * -_CONJUGATE)


def _phasors(phases: Array, bits: int) -> Array:
    exact = np.stack([np.cos(phases), np.sin(phases)], -1)
    return np.asarray(np.floor(0.5 + (2**bits - 1) * exact), np.int64)


@cache
def _twiddles(size: int, radix: int, sign: int, bits: int) -> Array:
    steps = np.outer(np.arange(1, radix), np.arange(size // radix))
    return _phasors(sign * 2 * np.pi * steps / size, bits)
