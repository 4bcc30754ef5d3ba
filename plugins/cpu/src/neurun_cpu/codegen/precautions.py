"""What it takes for LLVM to survive a lack of memory, Ctrl-C and `fork`."""

import mmap
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import llvmlite.binding as llvm

from neurun import UnsupportedError

T = TypeVar("T")

_THREAD_NAME = "neurun-llvm"
# Room for a thread's stack, and for over twice what LLVM has been seen to take.
_SPARE_BYTES, _BYTES_PER_INPUT_BYTE, _SPARE_MAPPINGS = 16 << 20, 16, 16


def with_llvm(work: Callable[[], T], input_bytes: int) -> T:
    """Signal handlers run on the main thread, and one that raises inside llvmlite can leave its
    lock held or an object with two owners. So `work` gets a thread, and Ctrl-C waits for it."""
    _require_room(input_bytes)
    if threading.current_thread() is not threading.main_thread():
        return work()
    outcome, busy = Future[T](), threading.Lock()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        busy.release()

    busy.acquire()
    try:
        threading.Thread(target=attempt, name=_THREAD_NAME, daemon=False).start()
    except RuntimeError:  # no thread is to be had, as while Python exits
        return work()
    try:
        busy.acquire()
    finally:
        if not outcome.done():
            busy.acquire()
    return outcome.result()


def _require_room(input_bytes: int) -> None:
    """LLVM ends the process if it runs out of memory or of mappings."""
    size = _SPARE_BYTES + _BYTES_PER_INPUT_BYTE * input_bytes
    try:
        with mmap.mmap(-1, size, access=mmap.ACCESS_COPY):
            _ = [mmap.mmap(-1, 1) for _ in range(_SPARE_MAPPINGS)]  # shared ones never merge
    except OSError as error:
        raise UnsupportedError(
            "generated code needs more memory than this process can get, or more memory mappings "
            "(vm.max_map_count); drop the sessions that it no longer needs"
        ) from error


# Any thread may drop code at any time, and a child that is forked just then would find LLVM locked.
_not_forking = threading.RLock()
_unused: list[Any] = []


def free(engine: Any) -> None:
    """During a fork it leaves that to the next call, as the fork may be waiting for this thread."""
    _unused.append(engine)
    try:
        if _not_forking.acquire(blocking=False):
            while _unused:
                _unused.pop().close()
    except KeyboardInterrupt:
        _release_if_held(llvm.ffi.lib._lock._lock)
        raise
    finally:
        _release_if_held()


def _release_if_held(lock: Any = _not_forking) -> None:
    with suppress(RuntimeError):
        lock.release()


def _before_fork() -> None:
    for thread in threading.enumerate():  # a signal handler may fork while its thread waits for one
        if thread.name == _THREAD_NAME and thread.is_alive():
            thread.join()
    _not_forking.acquire()


if hasattr(os, "register_at_fork"):  # a fork that has already begun will call only the last two
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_release_if_held,
        after_in_child=_release_if_held,
    )
