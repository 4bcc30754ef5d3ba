"""The values that a session keeps between runs. A run replaces arrays, and never writes to one."""

import os
import threading
from collections.abc import Callable, Sequence
from operator import is_not, itemgetter
from weakref import WeakSet

from neurun.errors import Error
from neurun.ir import Array
from neurun.runtime.background import RunQueue


class State:
    def __init__(self, values: tuple[Array, ...]) -> None:
        self.values = values  # in the order of the program's variables
        self.turn = threading.RLock()
        self.queue = RunQueue(width=1)
        _all.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return _restored, (self.settled(),)

    def settled(self) -> tuple[Array, ...]:
        """The values after all the runs so far."""
        self.catch_up()
        with self.turn:
            return self.values

    def catch_up(self) -> None:
        """Waits for the queued runs, unless this thread is in a run for which they are waiting."""
        if not self.turn._is_owned():  # type: ignore[attr-defined]
            self.queue.catch_up()

    def require_same(self, values: tuple[Array, ...]) -> None:
        """Only a custom kernel or a signal handler can change it in the middle of a run."""
        if any(map(is_not, values, self.values)):
            raise Error(
                "a custom kernel or signal handler changed the session's state during this run, "
                "which is dropped; let it use a `clone()`"
            )


def _restored(values: tuple[Array, ...]) -> State:
    """A pickle's arrays may lie in buffers that its receiver goes on to use."""
    return State(tuple(array.copy() for array in values))


def picker(places: Sequence[int]) -> Callable[[tuple[Array, ...]], tuple[Array, ...]]:
    """`itemgetter`, but it gives a tuple for any number of places."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


_all = WeakSet[State]()


def _free_locks() -> None:
    """A thread that held one at the fork does not exist in the child, nor does its run."""
    for state in _all:
        state.turn = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)
