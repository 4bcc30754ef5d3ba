"""A region's machine code, tables and constants. It holds no address, so it can be stored."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurun.ir import Array
from neurun.plugin import ByteCache, Lifetime, Region, aligned_empty, plan_memory
from neurun_cpu.codegen.jit import module_text, object_code
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.steps import Jump, Step, kernels_of
from neurun_cpu.kernels.view import CACHE_LINE, Buffer
from neurun_cpu.native import records
from neurun_cpu.native.arrays import READ_FLAGS, WRITE_FLAGS
from neurun_cpu.native.records import Base, Command

# Handing work to a thread costs about a microsecond between cores that share no cache, and
# waking it costs a system call.
_CYCLES_PER_SHARE = 6_000
_CYCLES_TO_WAKE_WORKERS = 40_000
_CYCLES_PER_COMMAND = 30
_SLICE_BYTES, _MOST_SLICES = 128 * 1024, 256
_SMALL_BYTES = 2048  # constants up to this size are copied into one block


@dataclass(frozen=True)
class Listing:
    code: bytes
    names: list[str]  # of its functions
    arguments: Array  # rows of a base and an offset
    commands: Array  # with positions in `names` and `arguments` in place of addresses
    steps: Array  # with positions in `commands`
    borders: Sequence[tuple[int, str, tuple[int, ...]]]  # flags, type and shape
    constants: list[Array]
    complaints: list[str]
    arena_bytes: int
    is_brief: bool


def assemble(
    region: Region, steps: Sequence[Step], target: Target, threads: int, cache: ByteCache
) -> Listing:
    kernels = [kernel for step in steps for kernel in kernels_of(step)]
    borders = [(READ_FLAGS, x.dtype.char, x.shape) for x in region.inputs]
    borders += [(WRITE_FLAGS, x.dtype.char, x.shape) for x in region.outputs]
    memory = _Memory(steps, len(borders), threads)
    functions, numbers = _distinct(kernels)
    arguments: list[tuple[int, int]] = []
    commands = []
    for kernel, number in zip(kernels, numbers, strict=True):
        commands.append((number, kernel.units, len(arguments)))
        arguments += [memory.place(*argument) for argument in kernel.arguments]

    has_jumps = any(isinstance(step, Jump) for step in steps)
    is_brief = not has_jumps and _cycles(kernels) < _CYCLES_TO_WAKE_WORKERS
    rows, first = [], 0
    for position, step in enumerate(steps):
        own, jump = kernels_of(step), (0, 0, 0)
        if isinstance(step, Jump):
            jump = step.to - position - 1, *memory.place(step.unless.buffer, step.unless.offset)
        shares = 1 if is_brief else min(threads, _useful_threads(own))
        rows.append(
            (
                first,
                len(own),
                shares,
                _slices(own, shares),
                *jump,
                _cycles(own) + _CYCLES_PER_COMMAND,
            )
        )
        first += len(own)
    return Listing(
        _compiled(module_text(functions), target, cache),
        list(functions),
        np.array(arguments, np.int64),
        np.array(commands, np.int64).reshape(-1, len(Command)),
        np.array(rows, np.int64).reshape(-1, len(records.Step)),
        borders,
        memory.constants(),
        [buffer.complaint or "" for buffer in memory.complaints],
        memory.arena.nbytes,
        is_brief,
    )


def _compiled(text: str, target: Target, cache: ByteCache) -> bytes:
    key = f"{target.features} {hashlib.sha256(text.encode()).hexdigest()}"
    if (code := cache.get(key)) is None:
        cache.put(key, code := object_code(text, target.features))
    return code


def _distinct(kernels: Sequence[Kernel]) -> tuple[dict[str, Kernel], list[int]]:
    """Kernels with the same code are compiled once. Gives those by name, and each one's number."""
    by_code: dict[str, int] = {}
    numbers = [by_code.setdefault(kernel.definition("_"), len(by_code)) for kernel in kernels]
    return {f"kernel{n}": kernel for n, kernel in zip(numbers, kernels, strict=True)}, numbers


def _cycles(kernels: Sequence[Kernel]) -> int:
    return int(sum(kernel.cycles + _CYCLES_PER_COMMAND for kernel in kernels))


def _useful_threads(kernels: Sequence[Kernel]) -> int:
    units = max((kernel.units for kernel in kernels), default=1)
    return max(1, min(_cycles(kernels) // _CYCLES_PER_SHARE, units))


def _slices(kernels: Sequence[Kernel], shares: int) -> int:
    buffers = {x for kernel in kernels for x, _ in kernel.arguments if x.constant is None}
    wanted = sum(buffer.nbytes for buffer in buffers) // (_SLICE_BYTES * shares)
    return max(1, min(wanted, _MOST_SLICES)) if len(kernels) > 1 else 1


class _Memory:
    """Gives each buffer a base and an offset."""

    def __init__(self, steps: Sequence[Step], border_count: int, threads: int) -> None:
        self.arena = plan_memory(_lifetimes(steps, threads))
        self.complaints: dict[Buffer, int] = {}
        self._first_constant = Base.FIRST_BORDER + border_count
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


def _lifetimes(steps: Sequence[Step], threads: int) -> dict[Buffer, Lifetime]:
    spans: dict[Buffer, list[int]] = {}
    for time, step in enumerate(steps):
        buffers = [buffer for kernel in kernels_of(step) for buffer, _ in kernel.arguments]
        if isinstance(step, Jump):
            buffers = [step.unless.buffer]
            if step.to <= time:  # what was made before a loop must last through all of it
                buffers += [x for x, (first, last) in spans.items() if first < step.to <= last]
        for buffer in buffers:
            if buffer.in_arena:
                spans.setdefault(buffer, [time, time])[1] = time
    return {x: Lifetime(x.nbytes * (threads if x.private else 1), *s) for x, s in spans.items()}
