"""Fourier transforms."""

import numpy as np

from neurun.ir import Array, NodeOf, ops
from neurun_cpu.reference.registry import FLOAT32, implements


@implements(ops.Rfft2D, types=FLOAT32)
def rfft_2d(node: NodeOf[ops.Rfft2D], signal: Array, lengths: Array) -> Array:
    if signal.size == 0:
        return np.zeros(node.output.shape, np.complex64)
    spectrum = np.fft.rfft2(signal.astype(np.float64), lengths.ravel().tolist(), (-2, -1))
    return spectrum.astype(np.complex64)
