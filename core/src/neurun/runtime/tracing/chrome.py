"""Writes spans in Chrome's Trace Event Format."""

import json
import logging
import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from neurun.errors import SettingError
from neurun.runtime.tracing.spans import Span

logger = logging.getLogger(__name__)

MAX_BYTES = 128 * 2**20  # viewers give up on much more
_HEAD, _TAIL = b'{"displayTimeUnit": "ns", "traceEvents": [\n', b"\n]}\n"


class TraceFile:
    """It is whole after each `add`, so a process that is killed leaves a trace too."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_full = path, False
        self._lock = threading.RLock()
        try:
            _make_way(path)
            self._file = path.open("wb", buffering=0)
            name = {"name": "process_name", "ph": "M", "args": {"name": "neurun"}}
            self._end = self._file.write(_HEAD + _encoded(name))
            self._file.write(_TAIL)
        except OSError as error:
            raise SettingError(_cannot(path, error.strerror)) from None

    def add(self, spans: Iterable[Span]) -> None:
        text = b"".join(b",\n" + _encoded(_event(span)) for span in spans)
        with self._lock:
            if self.is_full:
                return None
            if self._end + len(text) > MAX_BYTES:
                return self._stop(f"it would pass {MAX_BYTES} bytes")
            try:
                self._file.seek(self._end)
                if self._file.write(text + _TAIL) < len(text + _TAIL):
                    return self._stop("the disk is full")
                self._end += len(text)
            except OSError as error:  # which must not cost the run its result
                self._stop(str(error))

    def _stop(self, reason: str) -> None:
        logger.warning("the trace in %s ends here: %s", self.path, reason)
        self.is_full = True
        with suppress(OSError):
            self._file.seek(self._end)
            self._file.write(_TAIL)
            self._file.truncate()

    @property
    def is_in_place(self) -> bool:
        """Whether nobody has removed, emptied or replaced it."""
        with suppress(OSError):
            found = self.path.stat()
            return found.st_size > 0 and os.path.samestat(found, os.fstat(self._file.fileno()))
        return False

    def close(self) -> None:
        with self._lock:
            self.is_full = True
            self._file.close()


def _make_way(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise SettingError(_cannot(path, "it is not a plain file"))
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if path.suffix.lower() != ".json" and file.read(len(_HEAD)) != _HEAD:
                raise SettingError(_cannot(path, "it holds something else"))
        path.unlink()  # so that a process which is still writing it cannot spoil the new one


def _cannot(path: Path, reason: str | None) -> str:
    return f"cannot write a trace to {str(path)!r} ({reason}); name another file, like trace.json"


def _event(span: Span) -> dict[str, object]:
    details = {
        "backend": span.backend,
        "ops": span.ops and span.label,
        "shape": span.shape,
        "multiply_adds": span.multiply_adds,
        "bytes": span.nbytes,
    }
    names = {"op": span.name, "copy": span.name, "region": f"region on {span.backend}"}
    return {
        "name": names.get(span.kind) or f"{span.kind} {span.name}",
        "cat": span.kind,
        "ph": "X",
        "ts": span.start_ns / 1000,
        "dur": span.duration_ns / 1000,
        "tid": span.thread,
        "args": {key: value for key, value in details.items() if value},
    }


def _encoded(event: Mapping[str, object]) -> bytes:
    return json.dumps({"pid": os.getpid(), "tid": 0, "ts": 0, **event}).encode()
