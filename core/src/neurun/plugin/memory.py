"""Packs blocks into one arena, so that blocks which are never live together share memory."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from neurun.ir import Array, Shape

ALIGNMENT = 64  # a cache line, and the widest vector

Key = TypeVar("Key", bound=Hashable)


class Lifetime(NamedTuple):
    """A block of `nbytes` that is in use from step `first` through step `last`."""

    nbytes: int
    first: int
    last: int


@dataclass(frozen=True)
class MemoryPlan(Generic[Key]):
    offsets: Mapping[Key, int]
    nbytes: int


def plan_memory(lifetimes: Mapping[Key, Lifetime]) -> MemoryPlan[Key]:
    """Places the largest block first, each in the lowest gap that is free for its whole life."""
    keys = sorted(lifetimes, key=lambda key: -lifetimes[key].nbytes)
    sizes, firsts, lasts = np.array([lifetimes[key] for key in keys], np.int64).reshape(-1, 3).T
    sizes = -(-sizes // ALIGNMENT) * ALIGNMENT
    offsets = np.zeros_like(sizes)
    for i, size in enumerate(sizes.tolist()):
        rivals = np.flatnonzero((firsts[:i] <= lasts[i]) & (lasts[:i] >= firsts[i]))
        offset = 0
        for start, taken in sorted(
            zip(offsets[rivals].tolist(), sizes[rivals].tolist(), strict=True)
        ):
            if offset + size <= start:
                break
            offset = max(offset, start + taken)
        offsets[i] = offset
    total = int((offsets + sizes).max(initial=0))
    return MemoryPlan(dict(zip(keys, offsets.tolist(), strict=True)), total)


def aligned_empty(shape: Shape, dtype: DTypeLike = np.uint8) -> Array:
    """`np.empty`, starting on a cache line."""
    nbytes = int(np.prod(shape, dtype=object)) * np.dtype(dtype).itemsize
    memory = np.empty(nbytes + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + nbytes].view(dtype).reshape(shape)
