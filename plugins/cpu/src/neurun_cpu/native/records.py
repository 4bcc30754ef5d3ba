"""The tables that Python writes and the native runtime reads. Every field is a 64-bit word."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

import numpy as np

from neurun.ir import Array


class Command(IntEnum):
    """One kernel, and what to call it with."""

    FUNCTION = 0
    UNITS = 1
    ARGUMENTS = 2


class Step(IntEnum):
    """Commands that need no barrier between them, or a jump."""

    COMMANDS = 0
    COUNT = 1
    THREADS = 2  # the most that are worth using
    SLICES = 3  # of a thread's share; each goes through all the commands, while it is in the cache
    BANDS = 4  # if there are any, threads share these, and run the commands whole and in order
    JUMP = 5  # how many steps to skip, backwards if negative; 0 if this is no jump
    UNLESS_BASE = 6  # where the byte is that stops the jump if it is set
    UNLESS_OFFSET = 7
    CYCLES = 8  # a rough estimate


class Border(IntEnum):
    """What an argument of the entry point must be."""

    FLAGS = 0  # NumPy's, which must all be set
    TYPE = 1  # NumPy's letter for it
    RANK = 2
    SHAPE = 3
    DTYPE = 4  # the object


class Frame(IntEnum):
    """All that one caller's entry point needs."""

    BORDERS = 0
    BORDER_COUNT = 1
    INPUT_COUNT = 2
    STEPS = 3
    STEP_COUNT = 4
    THREADS = 5
    IS_BRIEF = 6  # then releasing the GIL would cost more than it gains
    BASES = 7  # the addresses that kernels' arguments count from
    COMPLAINT_COUNT = 8
    TRIAL = 9  # 0 if threads are sure to pay, or sure not to
    LOG = 10  # 0 unless the run is traced


class Log(IntEnum):
    """When each step of a run began."""

    COUNT = 0
    CAPACITY = 1
    ENTRIES = 2  # from here on, pairs of a step's position and the time


class Trial(IntEnum):
    """What a caller has found out about threads. It starts as zeros."""

    RUNS = 0
    PREFERS_ALONE = 1
    START = 2
    BEST_PREFERRED = 3
    BEST_OTHER = 4


class Base(IntEnum):
    """Entries of a frame's bases. Then come the threads' own arenas, and the constants."""

    ARENA = 0
    COMPLAINTS = 1  # a word for each way in which the data can be bad
    FIRST_BORDER = 2


class Tables:
    """Owns tables, so that their addresses stay good."""

    def __init__(self) -> None:
        self._arrays: list[Array] = []

    def keep(self, array: Array) -> int:
        self._arrays.append(array)
        return array.ctypes.data

    def add(self, words: Iterable[int | Sequence[int]]) -> int:
        """The address of a new table of words, or of records."""
        return self.keep(np.array(list(words), np.int64))
