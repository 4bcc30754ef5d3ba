"""Inputs for a user who gives none."""

from collections.abc import Sequence

import numpy as np

from neurun import OperandInfo
from neurun.ir import STRING, Array

_WORDS = np.array(b"the quick brown fox jumps over a lazy dog".split(), object)


def made_up_inputs(infos: Sequence[OperandInfo], seed: int = 0) -> list[Array]:
    """Plausible values in the recorded shapes, the same for the same seed."""
    random = np.random.default_rng(seed)
    return [np.asarray(_values(info, random), info.dtype).reshape(info.shape) for info in infos]


def _values(info: OperandInfo, random: np.random.Generator) -> Array:
    dtype, size = info.dtype, info.size
    if dtype == STRING:
        return _WORDS[random.integers(len(_WORDS), size=size)]
    if dtype.kind in "iu" and (dtype.itemsize == 1 or (info.quantization and dtype.itemsize == 2)):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)
    if dtype.kind in "iub":  # usually indices, masks or counts: 0 and 1 suit nearly any table
        return random.integers(2, size=size)
    reals = random.random(size, np.float32)  # not negative, in case of a root or a logarithm
    return reals + 1j * random.random(size, np.float32) if dtype.kind == "c" else reals
