"""Keeps the time and memory of reading in proportion to the size of the files.

Any number of a file's tables may share one vector or string, so each use of one is charged.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from neurun.errors import UnsupportedError
from neurun.limits import FREE_BYTES, MAX_GROWTH

# What each costs in time, more than its memory.
NUMBER_BYTES, TABLE_BYTES = 32, 512


@dataclass
class _Allowance:
    limit: int
    spent: int = 0


_current = ContextVar[_Allowance | None]("allowance", default=None)


@contextmanager
def allowance_for(file_size: int) -> Iterator[None]:
    """Within another, such as that of a whole package, it adds nothing."""
    token = _current.set(_current.get() or _Allowance(FREE_BYTES + MAX_GROWTH * file_size))
    try:
        yield
    finally:
        _current.reset(token)


def spend(nbytes: int) -> None:
    if allowance := _current.get():
        allowance.spent += nbytes
        if allowance.spent > allowance.limit:
            raise UnsupportedError(
                f"it expands past the limit of {allowance.limit >> 20} MiB for a file of its size"
            )
