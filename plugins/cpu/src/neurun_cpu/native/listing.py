"""A region's machine code, tables and constants. It holds no address, so it can be stored."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurun.ir import Array
from neurun.plugin import ByteCache, Region, Work
from neurun_cpu.codegen.jit import module_text, object_code
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.steps import Bands, Jump, Step, kernels_of
from neurun_cpu.native import records
from neurun_cpu.native.arrays import READ_FLAGS, WRITE_FLAGS
from neurun_cpu.native.memory import Memory
from neurun_cpu.native.records import Command

# Handing work to a thread costs about a microsecond between cores that share no cache, and
# waking it costs a system call.
_CYCLES_PER_SHARE = 6_000
_CYCLES_TO_WAKE_WORKERS = 40_000
_CYCLES_TO_TRUST_THREADS = 1_500_000
_CYCLES_PER_COMMAND = 30
_SLICE_BYTES, _MOST_SLICES = 128 * 1024, 256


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
    private_bytes: int  # for each thread
    threads: int
    is_brief: bool
    may_prefer_one_thread: bool
    works: bytes  # what each step is for, pickled, so that only a traced run pays to read it


def assemble(
    region: Region,
    steps: Sequence[Step],
    works: Sequence[Work],
    target: Target,
    threads: int,
    cache: ByteCache,
) -> Listing:
    kernels = [kernel for step in steps for kernel in kernels_of(step)]
    borders = [(READ_FLAGS, x.dtype.char, x.shape) for x in region.inputs]
    borders += [(WRITE_FLAGS, x.dtype.char, x.shape) for x in region.outputs]
    memory = Memory(steps, len(borders), threads)
    functions, numbers = _distinct(kernels)
    arguments: list[tuple[int, int]] = []
    commands = []
    for kernel, number in zip(kernels, numbers, strict=True):
        commands.append((number, kernel.units, len(arguments)))
        arguments += [memory.place(*argument) for argument in kernel.arguments]

    has_jumps = any(isinstance(step, Jump) for step in steps)
    cycles = sum(map(_cycles, steps))
    is_brief = not has_jumps and cycles < _CYCLES_TO_WAKE_WORKERS
    rows, first = [], 0
    for position, step in enumerate(steps):
        count, jump = len(kernels_of(step)), (0, 0, 0)
        if isinstance(step, Jump):
            jump = step.to - position - 1, *memory.place(step.unless.buffer, step.unless.offset)
        shares = 1 if is_brief else min(threads, _useful_threads(step))
        bands = step.count if isinstance(step, Bands) else 0
        rows.append((first, count, shares, _slices(step, shares), bands, *jump, _cycles(step)))
        first += count
    return Listing(
        object_code(module_text(functions), target.features, cache),
        list(functions),
        np.array(arguments, np.int64),
        np.array(commands, np.int64).reshape(-1, len(Command)),
        np.array(rows, np.int64).reshape(-1, len(records.Step)),
        borders,
        memory.constants(),
        [buffer.complaint or "" for buffer in memory.complaints],
        memory.arena.nbytes,
        memory.private.nbytes,
        threads,
        is_brief,
        threads > 1 and not is_brief and cycles < _CYCLES_TO_TRUST_THREADS,
        pickle.dumps(works),
    )


def _distinct(kernels: Sequence[Kernel]) -> tuple[dict[str, Kernel], list[int]]:
    """Kernels with the same code are compiled once. Gives those by name, and each one's number."""
    by_code: dict[str, int] = {}
    numbers = [by_code.setdefault(kernel.definition("_"), len(by_code)) for kernel in kernels]
    return {f"kernel{n}": kernel for n, kernel in zip(numbers, kernels, strict=True)}, numbers


def _cycles(step: Step) -> int:
    cycles = sum(kernel.cycles + _CYCLES_PER_COMMAND for kernel in kernels_of(step))
    return int(cycles * (step.count if isinstance(step, Bands) else 1)) or _CYCLES_PER_COMMAND


def _useful_threads(step: Step) -> int:
    units = [step.count] if isinstance(step, Bands) else [x.units for x in kernels_of(step)]
    return max(1, min(_cycles(step) // _CYCLES_PER_SHARE, max(units, default=1)))


def _slices(step: Step, shares: int) -> int:
    kernels = kernels_of(step)
    buffers = {x for kernel in kernels for x, _ in kernel.arguments if x.constant is None}
    wanted = sum(buffer.nbytes for buffer in buffers) // (_SLICE_BYTES * shares)
    return max(1, min(wanted, _MOST_SLICES)) if len(kernels) > 1 else 1
