"""Packs blocks into one arena, so that blocks which are never live together share memory."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from neurun.ir import Array, Shape
from neurun.limits import check_memory

ALIGNMENT = 64  # a cache line, and the widest vector
_MOST_FITTED = 8192  # blocks, over all tries; fitting takes time in their square
_MOST_TRIES = 64
_WASTE_ALLOWED = 1.06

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
    """Comes close to the most that is ever live, in time that grows in step with the blocks."""
    keys = sorted(lifetimes, key=lambda key: -lifetimes[key].nbytes)
    blocks = np.array([lifetimes[key] for key in keys], np.int64).reshape(-1, 3)
    blocks[:, 0] = -(-blocks[:, 0] // ALIGNMENT) * ALIGNMENT
    large, small = np.split(blocks, [_MOST_FITTED])
    offsets = _best_fit(large)
    offsets = np.append(offsets, _recycled(small) + _top(large, offsets))
    check_memory(total := _top(blocks, offsets))
    return MemoryPlan(dict(zip(keys, offsets.tolist(), strict=True)), total)


def _top(blocks: Array, offsets: Array) -> int:
    return int((offsets + blocks[:, 0]).max(initial=0))


def _best_fit(blocks: Array) -> Array:
    """Places the largest first. While that wastes room, what sticks out goes earlier."""
    sizes, firsts, lasts = blocks.T
    changes = np.append(-sizes, sizes)[np.argsort(np.append(lasts + 1, firsts), kind="stable")]
    good_enough = changes.cumsum().max(initial=0) * _WASTE_ALLOWED
    urgency, plans = sizes.astype(float), []
    for _ in range(max(min(_MOST_FITTED // max(len(blocks), 1), _MOST_TRIES), 1)):
        order = np.argsort(-urgency, kind="stable")
        plans.append(_first_fit(blocks[order])[np.argsort(order)])
        if not (sticks_out := plans[-1] + sizes > good_enough).any():
            break
        urgency[sticks_out] *= 1.5
    return min(plans, key=partial(_top, blocks))


def _first_fit(blocks: Array) -> Array:
    """Each in turn goes into the lowest gap that is free for its whole life."""
    sizes, firsts, lasts = blocks.T.copy()
    offsets = np.zeros(len(blocks), np.int64)
    for i in range(1, len(blocks)):
        rivals = np.flatnonzero((firsts[:i] <= lasts[i]) & (lasts[:i] >= firsts[i]))
        if rivals.size:
            rivals = rivals[offsets[rivals].argsort()]
            starts = offsets[rivals]
            ends = np.maximum.accumulate(starts + sizes[rivals])
            if starts[0] < sizes[i]:
                gaps = ends[:-1][starts[1:] - ends[:-1] >= sizes[i]]
                offsets[i] = gaps[0] if gaps.size else ends[-1]
    return offsets


def _recycled(blocks: Array) -> Array:
    """In order of time, each takes the place of a dead block of its size, or else a new one."""
    offsets, top = np.zeros(len(blocks), np.int64), 0
    taken = defaultdict[int, list[tuple[int, int]]](list)  # by size, heaps of (last, offset)
    for i in np.argsort(blocks[:, 1], kind="stable"):
        size, first, last = blocks[i].tolist()
        if taken[size] and taken[size][0][0] < first:
            offsets[i] = heappop(taken[size])[1]
        else:
            offsets[i], top = top, top + size
        heappush(taken[size], (last, int(offsets[i])))
    return offsets


def aligned_empty(shape: Shape, dtype: DTypeLike = np.uint8) -> Array:
    """`np.empty`, starting on a cache line."""
    nbytes = int(np.prod(shape, dtype=object)) * np.dtype(dtype).itemsize
    memory = np.empty(nbytes + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + nbytes].view(dtype).reshape(shape)
