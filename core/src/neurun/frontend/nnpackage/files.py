"""Reads the files of a package into memory, and nothing outside it."""

from __future__ import annotations

import os
import posixpath
import stat
import unicodedata
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO

from neurun.errors import ModelError, UnsupportedError, located

MANIFEST = "metadata/MANIFEST"
MAX_TEXT_BYTES = 1 << 20
# The models in a zip may expand to this many bytes, or by this factor if that is more.
MAX_EXPANDED_BYTES = 256 << 20
MAX_EXPANSION = 20

_NO_MANIFEST = f"has no {MANIFEST}, so it is not an nnpackage"


class Files(ABC):
    """Names are as a manifest gives them: relative to the top of the package."""

    label: str

    @abstractmethod
    def size(self, name: str) -> int | None:
        """None if there is no such file."""

    @abstractmethod
    def _read(self, name: str) -> bytes: ...

    def read_text(self, name: str) -> str:
        if self._required_size(name) > MAX_TEXT_BYTES:
            raise ModelError(f"{name!r} is over the limit of {MAX_TEXT_BYTES >> 20} MiB")
        raw = self._read(name)
        is_wide = raw.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell writes text
        return raw.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")

    def read_models(self, names: Iterable[str]) -> dict[str, bytes]:
        sizes = {name: self._required_size(name) for name in names}
        self._admit(sum(sizes.values()))
        return {name: self._read(name) for name in sizes}

    def _admit(self, size: int) -> None:
        """May refuse to read models of this size in all."""
        return

    def _required_size(self, name: str) -> int:
        if (size := self.size(name)) is None:
            raise ModelError(f"it has no file {name!r}")
        return size


class Folder(Files):
    def __init__(self, root: Path, label: str) -> None:
        self.label = label
        self._root = Path(os.path.realpath(root))

    @classmethod
    def at(cls, path: Path, label: str) -> Folder | None:
        """The package whose folder, `metadata` folder or manifest this is. None for other files."""
        whole = path.absolute()
        if whole.match(MANIFEST):
            return cls(whole.parent.parent, label)
        if not path.is_dir():
            return None
        if os.path.lexists(whole / MANIFEST):
            return cls(whole, label)
        if whole.name == "metadata" and os.path.lexists(whole / "MANIFEST"):
            return cls(whole.parent, label)
        if (whole / "saved_model.pb").exists():
            raise ModelError(f"{label} is a TensorFlow SavedModel; convert it to .tflite first")
        raise ModelError(f"{label} is a folder that {_NO_MANIFEST}; give the path of a model")

    def size(self, name: str) -> int | None:
        path = self._path(name)
        return path.stat().st_size if path.is_file() else None  # a pipe or device is no file

    def _read(self, name: str) -> bytes:
        try:
            return self._path(name).read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read {name!r}: {error.strerror}") from error

    def _path(self, name: str) -> Path:
        path = Path(os.path.realpath(self._root / inside(name)))
        if not path.is_relative_to(self._root):
            raise ModelError(f"{name!r} is a link that leads out of the package; copy the file in")
        return path


class Archive(Files):
    def __init__(self, stream: BinaryIO, label: str) -> None:
        self.label = label
        self._limit = max(MAX_EXPANDED_BYTES, MAX_EXPANSION * stream.seek(0, os.SEEK_END))
        with located(label), _unzipping():
            self._zip = zipfile.ZipFile(stream)
        self._entries = {_entry_name(e): e for e in self._zip.infolist() if e.filename[-1:] != "/"}
        self._top = self._find_top()

    @staticmethod
    def starts(head: bytes) -> bool:
        """MediaPipe puts zeros before its bundles, to align the models in them."""
        return head[:8].lstrip(b"\0").startswith((b"PK\x03\x04", b"PK\x05\x06"))

    def _find_top(self) -> str:
        paths = [PurePosixPath(name) for name in self._entries if name.endswith(MANIFEST)]
        tops = [p.parent.parent for p in paths if p.match(MANIFEST) and "__MACOSX" not in p.parts]
        if not tops:
            raise ModelError(
                f"{self.label} is a zip archive that {_NO_MANIFEST}; {_advice(self._entries)}"
            )
        top, *others = sorted(tops, key=lambda path: (len(path.parts), path))
        if beside := [other for other in others if top not in other.parents]:
            both = f"{str(top)!r} and {str(beside[0])!r}"
            raise ModelError(f"{self.label} holds several packages, {both}; unpack it and pick one")
        return str(top)

    def size(self, name: str) -> int | None:
        entry = self._entries.get(self._key(name))
        return entry.file_size if entry else None

    def _admit(self, size: int) -> None:
        if size > self._limit:
            raise UnsupportedError(
                f"its models expand to {size >> 20} MiB, over the limit of {self._limit >> 20} MiB"
                " for a zip of its size; unpack it and load the folder"
            )

    def _read(self, name: str) -> bytes:
        entry = self._entries[self._key(name)]
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise ModelError(f"{name!r} is a link; zip the file itself")
        # With other methods, `zipfile` does not stop at the size that an entry declares.
        is_plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_plain or entry.flag_bits & 1:
            how = "encrypted" if entry.flag_bits & 1 else "neither stored nor deflated"
            raise UnsupportedError(f"{name!r} is {how}; unpack the zip and load the folder")
        with _unzipping(), self._zip.open(entry) as file:
            return file.read(entry.file_size)

    def _key(self, name: str) -> str:
        return _normalized(f"{self._top}/{inside(name)}")


def _advice(names: Collection[str]) -> str:
    """For a zip of another kind."""
    if "model.weights.h5" in names:
        return "it is a Keras file, so convert it to .tflite first"
    if any(name.endswith("data.pkl") for name in names):
        return "it is a PyTorch file, so convert it to .tflite first"
    if models := [name for name in names if name.lower().endswith((".tflite", ".circle"))]:
        return f"it is a bundle with the models {models[:8]}, so unpack it and load one"
    return "unpack the model"


@contextmanager
def _unzipping() -> Iterator[None]:
    damage = (zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError, ValueError)
    try:
        yield
    except (*damage, NotImplementedError) as error:
        raise ModelError("the zip archive is truncated or damaged; download it again") from error


def inside(name: str) -> str:
    """The plain form of a path that stays within the folder where it starts."""
    path = posixpath.normpath(name.replace("\\", "/"))
    if PureWindowsPath(path).anchor or path.split("/")[0] == "..":
        raise ModelError(f"the path {name!r} leads out of the package")
    if not path.isprintable():
        raise ModelError(f"{name!r} is not a file name")
    return path


def _entry_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & 0x800:  # macOS writes UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return _normalized(name)


def _normalized(name: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(name.replace("\\", "/")))
