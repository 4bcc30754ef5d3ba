"""Gives each buffer of a region a base and an offset."""

from collections.abc import Iterable, Sequence

import numpy as np

from neurun.ir import Array
from neurun.plugin import Lifetime, aligned_empty, plan_memory
from neurun_cpu.kernels.kernel import ceil_div
from neurun_cpu.kernels.steps import Jump, Step, kernels_of
from neurun_cpu.kernels.view import CACHE_LINE, Buffer
from neurun_cpu.native.records import Base

_SMALL_BYTES = 2048  # constants up to this size are copied into one block


class Memory:
    def __init__(self, steps: Sequence[Step], border_count: int, threads: int) -> None:
        self.arena = plan_memory(_lifetimes(steps))
        self.private = plan_memory(_private_lifetimes(steps))
        self.complaints: dict[Buffer, int] = {}
        self._first_private = Base.FIRST_BORDER + border_count
        self._first_constant = self._first_private + threads
        self._small = bytearray()
        self._large: list[Array] = []
        self._places: dict[bytes | tuple[int, int], tuple[int, int]] = {}

    def place(self, buffer: Buffer, offset: int) -> tuple[int, int]:
        if buffer.constant is not None:
            base, start = self._constant_place(buffer.constant)
            return base, start + offset
        if buffer.border is not None:
            return Base.FIRST_BORDER + buffer.border, offset
        if buffer.complaint:
            number = self.complaints.setdefault(buffer, len(self.complaints))
            return Base.COMPLAINTS, number * buffer.nbytes
        if buffer.private:
            return self._first_private, self.private.offsets[buffer] + offset
        return Base.ARENA, self.arena.offsets[buffer] + offset

    def constants(self) -> list[Array]:
        small = aligned_empty((len(self._small),))
        small[...] = np.frombuffer(self._small, np.uint8)
        return [small, *self._large]

    def _constant_place(self, array: Array) -> tuple[int, int]:
        key = array.tobytes() if array.nbytes <= _SMALL_BYTES else (array.ctypes.data, array.nbytes)
        if key not in self._places and isinstance(key, bytes):
            self._places[key] = self._first_constant, len(self._small)
            self._small += key.ljust(ceil_div(len(key), CACHE_LINE) * CACHE_LINE, b"\0")
        elif key not in self._places:
            self._large.append(array)
            self._places[key] = self._first_constant + len(self._large), 0
        return self._places[key]


def _lifetimes(steps: Sequence[Step]) -> dict[Buffer, Lifetime]:
    lifetimes: dict[Buffer, Lifetime] = {}
    for time, step in enumerate(steps):
        buffers = _blocks(step)
        if isinstance(step, Jump):  # what was made before a loop must last through all of it
            within = (x for inner in steps[step.to : time] for x in _blocks(inner))
            buffers += [x for x in within if lifetimes[x].first < step.to]
        _extend(lifetimes, buffers, time)
    return lifetimes


def _blocks(step: Step) -> list[Buffer]:
    buffers = [buffer for kernel in kernels_of(step) for buffer, _ in kernel.arguments]
    buffers += [step.unless.buffer] if isinstance(step, Jump) else []
    return [x for x in buffers if x.in_arena and not x.private]


def _private_lifetimes(steps: Sequence[Step]) -> dict[Buffer, Lifetime]:
    lifetimes: dict[Buffer, Lifetime] = {}
    for time, kernel in enumerate(kernel for step in steps for kernel in kernels_of(step)):
        _extend(lifetimes, (buffer for buffer, _ in kernel.arguments if buffer.private), time)
    return lifetimes


def _extend(lifetimes: dict[Buffer, Lifetime], buffers: Iterable[Buffer], time: int) -> None:
    for buffer in buffers:
        first = lifetimes[buffer].first if buffer in lifetimes else time
        lifetimes[buffer] = Lifetime(buffer.nbytes, first, time)
