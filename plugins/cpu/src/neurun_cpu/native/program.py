"""A listing, loaded into this process. All its callers share it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neurun.ir import Array
from neurun.plugin import aligned_empty
from neurun_cpu.native.arrays import READ_FLAGS
from neurun_cpu.native.entry import entry_points
from neurun_cpu.native.listing import Listing
from neurun_cpu.native.loaded import loaded
from neurun_cpu.native.records import Command, Step, Tables, Trial
from neurun_cpu.native.step_log import StepLog


class Program:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._code = loaded(listing.code, listing.names)
        self._tables = tables = Tables()
        self._constants = [array.ctypes.data for array in listing.constants]

        def link(table: Array, field: int, rows: Array) -> None:
            table[:, field] = tables.keep(rows) + table[:, field] * rows.strides[0]

        commands, steps = listing.commands.copy(), listing.steps.copy()
        addresses = np.array(self._code.addresses, np.int64)
        commands[:, Command.FUNCTION] = addresses[commands[:, Command.FUNCTION]]
        link(commands, Command.ARGUMENTS, listing.arguments)
        link(steps, Step.COMMANDS, commands)
        borders = [
            (flags, ord(letter), len(shape), tables.add(shape), id(np.dtype(letter)))
            for flags, letter, shape in listing.borders
        ]
        inputs = sum(flags == READ_FLAGS for flags, _, _ in listing.borders)
        self._shared_fields = [
            *(tables.add(borders), len(borders), inputs, tables.keep(steps), len(steps)),
            *(int(steps[:, Step.THREADS].max(initial=1)), listing.is_brief),
        ]

    def __reduce__(self) -> tuple[object, ...]:
        return Program, (self._listing,)

    def new_log(self) -> StepLog:
        return StepLog(self._listing)

    def new_caller(
        self, log: StepLog | None = None
    ) -> tuple[list[Callable[..., Any]], Callable[[], list[str]]]:
        """Entry points with an arena of their own, and the complaints about their last run."""
        listing, tables = self._listing, Tables()
        words = np.zeros(len(listing.complaints), np.int64)
        arena = tables.keep(aligned_empty((listing.arena_bytes,)))
        borders = [0] * len(listing.borders)
        private = tables.keep(aligned_empty((listing.threads * listing.private_bytes,)))
        privates = (private + i * listing.private_bytes for i in range(listing.threads))
        bases = tables.add([arena, tables.keep(words), *borders, *privates, *self._constants])
        trial = listing.may_prefer_one_thread and tables.add([0] * len(Trial))
        logged = tables.keep(log.words) if log else 0
        frame = tables.add([*self._shared_fields, bases, len(words), trial, logged])

        def complaints() -> list[str]:
            return [listing.complaints[i] for i in np.flatnonzero(words)]

        return entry_points(frame, owner=(self, tables)), complaints
