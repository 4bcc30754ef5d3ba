"""The values that a session keeps between runs. A run replaces arrays, and never writes to one."""

import os
import threading
from weakref import WeakSet

from neurun.compiler.state import Variable
from neurun.ir import Array
from neurun.runtime.background import RunQueue


class State:
    def __init__(self, values: dict[Variable, Array]) -> None:
        self.values = values
        self.turn = threading.RLock()
        self.queue = RunQueue(width=1)
        _all.add(self)


_all = WeakSet[State]()


def _free_locks() -> None:
    """A thread that held one at the fork does not exist in the child, nor does its run."""
    for state in _all:
        state.turn = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)
