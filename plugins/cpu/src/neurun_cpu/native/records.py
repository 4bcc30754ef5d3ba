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
    """Commands that need no barrier between them."""

    COMMANDS = 0
    COUNT = 1
    THREADS = 2  # the most that are worth using


class Border(IntEnum):
    """What an argument of the entry point must be."""

    FLAGS = 0  # for PyObject_GetBuffer
    FORMAT = 1  # the buffer protocol's letter for its type
    RANK = 2
    SHAPE = 3


class Frame(IntEnum):
    """All that one caller's entry point needs."""

    BORDERS = 0
    BORDER_COUNT = 1
    STEPS = 2
    STEP_COUNT = 3
    THREADS = 4
    BASES = 5  # the addresses that kernels' arguments count from
    VIEWS = 6  # room for a Py_buffer for each border
    COMPLAINT_COUNT = 7


class Base(IntEnum):
    """Entries of a frame's bases."""

    ABSOLUTE = 0  # holds 0, for constants
    ARENA = 1
    COMPLAINTS = 2  # a word for each way in which the data can be bad
    FIRST_BORDER = 3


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
