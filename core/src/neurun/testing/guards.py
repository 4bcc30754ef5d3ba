"""Buffers with known bytes on both sides."""

import numpy as np

from neurun.ir import STRING, Array
from neurun.plugin import aligned_empty

FILLS = (0x7B, 0xFF)  # in a float: a huge number, and NaN
_GUARD = 256  # elements on each side


class Guarded:
    """`array` has the shape and dtype of `like`. It and its guards start full of `fill` bytes."""

    def __init__(self, name: str, like: Array, fill: int) -> None:
        self.name = name
        # A caller's array need not start on a cache line, so one of the fills does not.
        self._start = _GUARD + FILLS.index(fill)
        count = self._start + like.size + _GUARD
        if like.dtype == STRING:
            self._memory = np.full(count, bytes([fill]), STRING)
        else:
            self._memory = aligned_empty((count,), like.dtype)
            self._memory.view(np.uint8).fill(fill)
        self._fill = self._memory[:1].copy()
        self._end = self._start + like.size
        self.array = self._memory[self._start : self._end].reshape(like.shape)

    def untouched(self) -> Array:
        """Which elements of `array` still hold the fill."""
        return self._holds_fill()[self._start : self._end].reshape(self.array.shape)

    def overrun(self) -> str | None:
        before, after = self._memory[: self._start], self._memory[self._end :]
        if before.tobytes() + after.tobytes() == self._fill.tobytes() * (self._start + _GUARD):
            return None
        written = np.flatnonzero(~self._holds_fill()) - self._start
        index = written[(written < 0) | (written >= self.array.size)][0]
        side = "before" if index < 0 else "after"
        return f"it wrote {side} {self.name}, at element {index} of {self.array.size}"

    def _holds_fill(self) -> Array:
        elements = np.frombuffer(self._memory.tobytes(), f"V{self._memory.itemsize}")
        return np.asarray(elements == np.void(self._fill.tobytes()))
