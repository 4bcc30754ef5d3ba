"""Bytes that outlive the process, such as compiled code. Any fault here costs only time."""

from __future__ import annotations

import json
import logging
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from blake3 import blake3

from neurun.plugin.memory import aligned_empty

logger = logging.getLogger(__name__)

MAX_BYTES = 1 << 30
_BLOCK = 4096  # the least that a file takes up on disk
_OUR_FILE = re.compile(r"neurun-[0-9a-f]{64}(\.\w+\.part)?")
_DRAFT_SECONDS = 60  # a draft that has been idle for longer has lost its writer
_DIGEST_SIZE = blake3.digest_size


@dataclass(frozen=True)
class CacheFolder:
    """Where every ByteCache keeps its entries. It touches no file that it did not write."""

    path: Path
    max_bytes: int = MAX_BYTES

    @staticmethod
    def find() -> CacheFolder:
        """NEURUN_CACHE_DIR, or else the user's cache folder."""
        path = os.environ.get("NEURUN_CACHE_DIR", "").strip()
        if not path:
            import platformdirs

            path = platformdirs.user_cache_dir("neurun", appauthor=False)
        return CacheFolder(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111 (it never raises)

    @property
    def problem(self) -> str | None:
        """Why the folder is not used, if it is not."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        except OSError as error:
            return error.strerror
        return _distrust(status) if stat.S_ISDIR(status.st_mode) else "it is not a folder"

    def sizes(self) -> dict[Path, int]:
        """The bytes in each entry, from the least recently used to the most."""
        found = []
        with suppress(OSError), os.scandir(self.path) as files:
            for file in files:
                with suppress(OSError):  # another process may have just removed it
                    if _OUR_FILE.fullmatch(file.name):
                        status = file.stat(follow_symlinks=False)
                        found.append((status.st_mtime_ns, file.path, status.st_size))
        return {Path(path): size for _, path, size in sorted(found)}

    def clear(self) -> None:
        """Removes every entry that it can."""
        self.trim(0)

    def trim(self, max_bytes: int) -> None:
        """Removes abandoned drafts, and then the least recently used entries."""
        sizes = {path: max(size, _BLOCK) for path, size in self.sizes().items()}
        for draft in [path for path in sizes if path.suffix == ".part"]:
            with suppress(OSError):
                if draft.lstat().st_mtime < time.time() - _DRAFT_SECONDS:
                    draft.unlink()
                    del sizes[draft]
        excess = sum(sizes.values()) - max_bytes
        for path, size in sizes.items():
            if excess <= 0:
                break
            excess -= size
            with suppress(OSError):
                path.unlink()


def _distrust(status: os.stat_result) -> str | None:
    """Entries hold code that will run, so only the user may be able to write them."""
    if not hasattr(os, "geteuid"):  # on Windows, the bits do not tell
        return None
    if status.st_uid != os.geteuid():
        return "it belongs to another user"
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return "others can write to it; `chmod go-w` changes that"
    return None


class ByteCache:
    """One owner's entries. It never raises, and without a folder it keeps nothing."""

    def __init__(self, folder: CacheFolder | None = None, owner: str = "") -> None:
        self._folder = folder
        self._owner = owner
        self._bytes_until_trim = 0  # trimming lists the folder, which is too slow for each entry

    def get(self, key: str) -> bytes | None:
        """What `put` stored under `key`, if it is still there and intact."""
        data = self.get_aligned(key)
        return None if data is None else data.tobytes()

    def get_aligned(self, key: str) -> memoryview | None:
        """`get`, in memory that starts on a cache line."""
        if not (folder := self._usable_folder()):
            return None
        path = folder.path / self._name(key)
        try:
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                if _distrust(status) or status.st_size > folder.max_bytes:
                    return None
                digest = file.read(_DIGEST_SIZE)
                data = aligned_empty((max(status.st_size - _DIGEST_SIZE, 0),)).data
                file.readinto(data)
        except (MemoryError, OSError):
            return None
        if digest != _digest(path.name, [data]):
            logger.info("the cache entry %s is damaged", path)
            return None
        with suppress(OSError):
            os.utime(path)  # which marks it as recently used
        return data

    def put(self, key: str, *parts: bytes | memoryview) -> None:
        """Stores the parts as one. `key` must cover all that they depend on, besides versions."""
        size = max(_DIGEST_SIZE + sum(map(len, parts)), _BLOCK)
        if not (folder := self._usable_folder()) or size > folder.max_bytes:
            return
        self._bytes_until_trim -= size
        if self._bytes_until_trim < 0:  # first, for a process that is always killed as it writes
            folder.trim(folder.max_bytes - size)
            self._bytes_until_trim = folder.max_bytes // 64
        try:
            folder.path.mkdir(0o700, parents=True, exist_ok=True)
            _write_whole(folder.path / self._name(key), parts)
        except OSError as error:
            logger.info("cannot write to the cache in %s: %s", folder.path, error)

    @property
    def is_usable(self) -> bool:
        return self._usable_folder() is not None

    def _usable_folder(self) -> CacheFolder | None:
        folder = self._folder
        if folder and (problem := folder.problem):
            logger.info("not using the cache in %s: %s", folder.path, problem)
            return None
        return folder

    def _name(self, key: str) -> str:
        return "neurun-" + blake3(json.dumps([self._owner, key]).encode()).hexdigest()


def _digest(name: str, parts: Iterable[bytes | memoryview]) -> bytes:
    digest = blake3(name.encode())
    for part in parts:
        digest.update(part)
    return digest.digest()


def _write_whole(path: Path, parts: Sequence[bytes | memoryview]) -> None:
    """A reader sees all of the file or none of it."""
    handle, draft = tempfile.mkstemp(".part", f"{path.name}.", path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.writelines([_digest(path.name, parts), *parts])
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
