"""What a run returns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar

from neurun.errors import InputError, choices
from neurun.ir import Array


class UnknownNameError(InputError, KeyError):
    __str__ = InputError.__str__  # KeyError's would quote the message


class Outputs(tuple[Array, ...]):
    """A tuple of arrays in the file's order, which also answers to the outputs' names."""

    __slots__ = ()
    _positions: ClassVar[Mapping[str, int]] = {}

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self._positions:
                raise UnknownNameError(
                    f"no output is named {key!r}; {choices(key, self._positions)}"
                )
            key = self._positions[key]
        return tuple.__getitem__(self, key)

    def __contains__(self, key: object) -> bool:
        return key in self._positions if isinstance(key, str) else any(key is x for x in self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (tuple(self._positions.items()), tuple(self))


@lru_cache(maxsize=128)
def outputs_named(positions: tuple[tuple[str, int], ...]) -> type[Outputs]:
    """The names live in a subclass, so that wrapping a run's arrays calls no Python code."""
    return type("Outputs", (Outputs,), {"__slots__": (), "_positions": dict(positions)})


def _unpickle(positions: tuple[tuple[str, int], ...], arrays: tuple[Array, ...]) -> Outputs:
    return outputs_named(positions)(arrays)
