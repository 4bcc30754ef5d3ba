"""Keeps the driver from a forked child, where it would hang, and from Python's last moments."""

import atexit
import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

import pyopencl as cl

from neurun import BackendError
from neurun.plugin import TensorBuilder

_SECONDS_TO_EXIT = 3

_owner: int | None = None  # the process that first called the drivers
_exiting: int | None = None  # the thread that is ending the process
_calls: dict[object, int] = {}  # that are in the driver now, and their threads

holders = WeakSet[object]()
"""Whatever has objects of the driver's. Releasing those is a call too, so a child never does."""


def is_same_process() -> bool:
    return _owner in (None, os.getpid())


@contextmanager
def in_driver() -> Iterator[None]:
    global _owner
    if not is_same_process():
        raise BackendError(
            "OpenCL was in use before this process was forked, and drivers do not survive that; "
            "start workers with the 'spawn' method, or use OpenCL only after forking"
        )
    _owner, call, thread = os.getpid(), object(), threading.get_ident()
    try:
        _calls[call] = thread
        if _exiting not in (None, thread):
            del _calls[call]
            time.sleep(_SECONDS_TO_EXIT)  # which ends with the process, unless that waits for us
            raise BackendError("Python is exiting, so only the main thread may use OpenCL")
        yield
    finally:
        _calls.pop(call, None)


@atexit.register
def _let_daemons_leave() -> None:
    """Python ends a daemon thread where it is, and inside pyopencl that aborts the process."""
    global _exiting
    if is_same_process():
        _exiting = threading.get_ident()
        while set(_calls.values()) - {_exiting}:
            time.sleep(0.001)
        for memory in [x for x in holders if isinstance(x, TensorBuilder)]:
            with suppress(cl.Error):
                memory.synchronize()


def _keep_holders() -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(holders)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_holders)
