"""NEURUN_TRACE: a trace of every load and run in the process."""

from __future__ import annotations

import atexit
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from neurun.errors import SettingError
from neurun.plugin.compiling import compiling
from neurun.runtime.tracing.chrome import TraceFile
from neurun.runtime.tracing.spans import Span

logger = logging.getLogger(__name__)

_FIRST_PROCESS = os.getpid()
_files: dict[Path, TraceFile] = {}


class Trace:
    """Sessions that name one path share a file. A child process has one of its own beside it."""

    def __init__(self, path: Path) -> None:
        self._path, self._process = Path(os.path.realpath(path)), os.getpid()
        self._file: TraceFile | None = _open(self._path)

    @staticmethod
    def requested() -> Trace | None:
        """It is no part of `Settings`, so no package, pickle or cache key can hold it."""
        if not (path := os.environ.get("NEURUN_TRACE", "").strip()):
            return None
        try:
            return Trace(Path(path))
        except SettingError as error:
            raise SettingError(f"NEURUN_TRACE: {error}") from None

    @property
    def has_room(self) -> bool:
        if self._process != os.getpid():
            try:
                self._file = _open(self._path)
            except SettingError as error:
                self._file = None
                logger.warning("%s", error)
            self._process = os.getpid()
        return self._file is not None and not self._file.is_full

    def add(self, spans: Iterable[Span]) -> None:
        if self.has_room and self._file:
            self._file.add(spans)


def _open(path: Path) -> TraceFile:
    from multiprocessing import current_process  # late, as it is slow to import

    if os.getpid() != _FIRST_PROCESS or current_process().name != "MainProcess":
        path = path.parent / f"{path.stem}.{os.getpid()}{path.suffix}"
    with compiling:
        if path not in _files or not _files[path].is_in_place:
            if path in _files:
                _files.pop(path).close()
            _files[path] = TraceFile(path)
        return _files[path]


@atexit.register
def _close_files() -> None:
    if os.getpid() == _FIRST_PROCESS:  # in a child, a lock may be held by a thread that is gone
        for file in _files.values():
            file.close()
