"""The runs that `run_async` has accepted. Its threads end soon after the last."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from weakref import WeakSet

from neurun.errors import Error

T = TypeVar("T")

_IDLE_SECONDS = 0.02  # starting a thread for each run would cost more than a small model does


class RunQueue:
    """Starts jobs in the order of their submission. Python finishes them before it exits.

    It has no lock, so a signal handler may use it, and Ctrl-C may come at any point.
    """

    def __init__(self, width: int) -> None:
        """`width` is how many may run at once."""
        self._width = width
        self._empty()
        _all.add(self)

    def _empty(self) -> None:
        self._jobs = SimpleQueue[tuple[Future[Any], Callable[[], Any]]]()
        self._seats = [None] * self._width  # a worker takes one for as long as it works
        self._workers = set[threading.Thread]()
        self.unfinished = set[Future[Any]]()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future = Future[T]()
        self.unfinished.add(future)
        self._jobs.put((future, job))
        if self._seats:
            try:
                threading.Thread(target=self._work, name="neurun", daemon=False).start()
            except RuntimeError:  # no thread is to be had, as while Python exits
                self._work(patience=0)
        return future

    def catch_up(self) -> None:
        """Waits for the jobs so far, at a width of 1. A job or its callback does not wait."""
        if self.unfinished and threading.current_thread() not in self._workers:
            self.submit(lambda: None).result()

    def _work(self, patience: float = _IDLE_SECONDS) -> None:
        worker, seats = threading.current_thread(), self._seats
        while not self._jobs.empty():  # one may have come just before the seat was free
            try:
                seat = seats.pop()
            except IndexError:
                return
            try:
                self._workers.add(worker)
                with suppress(Empty):
                    while True:
                        self._settle(*self._jobs.get(timeout=patience))
            finally:
                self._workers.discard(worker)
                seats.append(seat)

    def _settle(self, future: Future[T], job: Callable[[], T]) -> None:
        if not future.set_running_or_notify_cancel():
            self.unfinished.discard(future)
            return
        settle: Callable[[], None]
        try:
            settle = partial(future.set_result, job())
        except BaseException as error:
            settle = partial(future.set_exception, error)
        self.unfinished.discard(future)
        with suppress(BaseException):  # from a callback, such as one that calls `sys.exit`
            settle()

    def forget_parent(self) -> None:
        """The workers do not exist in a forked child, so waiting for them would never end."""
        stranded = self.unfinished
        self._empty()
        for future in stranded:
            Future.__init__(future)  # without the parent's lock, waiters and callbacks
            future.set_exception(Error("this run belongs to the process that this one forked from"))


_all = WeakSet[RunQueue]()


def _after_fork() -> None:
    for queue in _all:
        queue.forget_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
