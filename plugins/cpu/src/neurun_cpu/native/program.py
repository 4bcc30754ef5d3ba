"""A region's machine code, commands and memory plan, which all its callers share."""

from collections.abc import Callable, Sequence

import numpy as np

from neurun import InputError
from neurun.ir import Operand
from neurun.plugin import Lifetime, Region, aligned_empty, plan_memory
from neurun_cpu.codegen.jit import MachineCode
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.view import Buffer
from neurun_cpu.native.entry import READ_FLAGS, VIEW_BYTES, WRITE_FLAGS, entry_point
from neurun_cpu.native.records import Base, Tables

# Handing work to a thread costs about a microsecond between cores that share no cache, and
# waking it costs a system call.
_CYCLES_PER_SHARE = 6_000
_CYCLES_TO_WAKE_WORKERS = 40_000


class Program:
    def __init__(
        self, region: Region, steps: Sequence[Sequence[Kernel]], target: Target, threads: int
    ) -> None:
        self._tables = tables = Tables()
        self._arena = plan_memory(_lifetimes(steps))
        kernels = [kernel for step in steps for kernel in step]
        self._complaints = [x for kernel in kernels for x, _ in kernel.arguments if x.complaint]
        names = _shared_names(kernels)
        self._code = MachineCode({name: kernel for kernel, name in names.items()}, target.features)

        def command(kernel: Kernel) -> tuple[int, ...]:
            arguments = tables.add(self._argument(*place) for place in kernel.arguments)
            return self._code.addresses[names[kernel]], kernel.units, arguments

        if sum(kernel.cycles for kernel in kernels) < _CYCLES_TO_WAKE_WORKERS:
            threads = 1
        shares = [min(threads, _useful_threads(step)) for step in steps]
        records = [
            (tables.add(map(command, step)), len(step), n)
            for step, n in zip(steps, shares, strict=True)
        ]
        borders = [self._border(x, READ_FLAGS) for x in region.inputs]
        borders += [self._border(x, WRITE_FLAGS) for x in region.outputs]
        self._border_count = len(borders)
        self._shared_fields = [
            tables.add(borders),
            len(borders),
            tables.add(records),
            len(records),
            max(shares),
        ]

    def new_caller(self) -> tuple[Callable[..., bool], Callable[[], Exception]]:
        """An entry point with an arena of its own, and the reason for its last refusal."""
        tables, words = Tables(), np.zeros(len(self._complaints), np.int64)
        arena = tables.keep(aligned_empty((self._arena.nbytes,)))
        bases = tables.add([0, arena, tables.keep(words), *[0] * self._border_count])
        views = tables.keep(np.empty(self._border_count * VIEW_BYTES, np.uint8))
        frame = tables.add([*self._shared_fields, bases, views, len(words)])

        def reason() -> Exception:
            if words.any():
                return InputError(self._complaints[int(words.argmax())].complaint)
            return ValueError("a tensor's buffer does not match its operand")

        return entry_point(frame, owner=(self, tables)), reason

    def _argument(self, buffer: Buffer, offset: int) -> tuple[int, int]:
        if buffer.constant is not None:
            return Base.ABSOLUTE, self._tables.keep(buffer.constant) + offset
        if buffer.border is not None:
            return Base.FIRST_BORDER + buffer.border, offset
        if buffer.complaint:
            return Base.COMPLAINTS, self._complaints.index(buffer) * buffer.nbytes
        return Base.ARENA, self._arena.offsets[buffer] + offset

    def _border(self, operand: Operand, flags: int) -> tuple[int, ...]:
        return flags, ord(operand.dtype.char), len(operand.shape), self._tables.add(operand.shape)


def _shared_names(kernels: Sequence[Kernel]) -> dict[Kernel, str]:
    """Kernels with the same code get the same name, and are compiled once."""
    by_code: dict[str, str] = {}
    return {k: by_code.setdefault(k.definition("_"), f"kernel{i}") for i, k in enumerate(kernels)}


def _lifetimes(steps: Sequence[Sequence[Kernel]]) -> dict[Buffer, Lifetime]:
    lifetimes: dict[Buffer, Lifetime] = {}
    for time, step in enumerate(steps):
        for buffer in (buffer for kernel in step for buffer, _ in kernel.arguments):
            if buffer.in_arena:
                first = lifetimes[buffer].first if buffer in lifetimes else time
                lifetimes[buffer] = Lifetime(buffer.nbytes, first, time)
    return lifetimes


def _useful_threads(step: Sequence[Kernel]) -> int:
    worth = int(sum(kernel.cycles for kernel in step) // _CYCLES_PER_SHARE)
    return max(1, min(worth, max(kernel.units for kernel in step)))
