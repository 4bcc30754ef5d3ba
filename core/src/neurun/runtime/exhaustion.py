"""Running out of memory is a neurun error too."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from neurun.errors import located

P = ParamSpec("P")
T = TypeVar("T")


def needs_memory(action: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Unlike `located`, it leaves other errors as they are, and costs a run next to nothing."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def guarded(*positional: P.args, **named: P.kwargs) -> T:
            try:
                return function(*positional, **named)
            except MemoryError:
                with located(action):
                    raise

        return guarded

    return decorate
