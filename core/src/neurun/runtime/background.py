"""The runs that `run_async` has accepted. Threads exist only while there are any."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakSet

from neurun.errors import Error

T = TypeVar("T")


class RunQueue:
    """Starts jobs in the order of their submission. Python finishes them before it exits."""

    def __init__(self, width: int) -> None:
        """`width` is how many may run at once."""
        self._width = width
        self._empty()
        _all.add(self)

    def _empty(self) -> None:
        self._lock = threading.RLock()  # as a signal handler may submit too
        self._jobs = deque[tuple[Future[Any], Callable[[], Any]]]()
        self._workers = set[threading.Thread]()
        self.unfinished = set[Future[Any]]()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future = Future[T]()
        with self._lock:
            self._jobs.append((future, job))
            self.unfinished.add(future)
            needs_worker = len(self._workers) < self._width
        if needs_worker:
            try:
                threading.Thread(target=self._work, name="neurun", daemon=False).start()
            except RuntimeError:  # no thread is to be had, as while Python exits
                self._work()
        return future

    def catch_up(self) -> None:
        """Waits for the jobs so far, at a width of 1. A job or its callback does not wait."""
        if self.unfinished and threading.current_thread() not in self._workers:
            self.submit(lambda: None).result()

    def _work(self) -> None:
        """Workers count themselves, since Ctrl-C may interrupt the thread that starts one."""
        worker = threading.current_thread()
        with self._lock:
            if len(self._workers) >= self._width or worker in self._workers:
                return
            self._workers.add(worker)
        while True:
            with self._lock:
                if not self._jobs:
                    self._workers.discard(worker)
                    return
                future, job = self._jobs.popleft()
            with suppress(BaseException):  # from a callback, such as the SystemExit of `sys.exit`
                self._settle(future, job)

    def _settle(self, future: Future[T], job: Callable[[], T]) -> None:
        if not future.set_running_or_notify_cancel():
            self.unfinished.discard(future)
            return
        try:
            result = job()
        except BaseException as error:
            self.unfinished.discard(future)
            future.set_exception(error)
        else:
            self.unfinished.discard(future)
            future.set_result(result)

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
