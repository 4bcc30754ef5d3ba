"""Model files to IR."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from neurun.errors import ModelError
from neurun.ir import Model

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_LOOKALIKES = {
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the model with `git lfs pull`",
    b"<!doctype html": "it is a web page; download the raw file instead",
    b"<html": "it is a web page; download the raw file instead",
    b"pk\x03\x04": "it is a zip archive; unpack the .tflite file from it",
    b"\x1f\x8b": "it is compressed with gzip; unpack the .tflite file from it",
    b"\x89hdf": "it is a Keras HDF5 file; convert it to .tflite first",
}


@dataclass(frozen=True)
class Contents:
    """A private copy of all that a source holds. It pickles, as a parsed model does not."""

    label: str  # what to call the model in messages
    data: bytes
    config: Mapping[str, str] = field(default_factory=dict)  # settings that come with it

    def parse(self) -> Model:
        _require_tflite(self.data[:256], self.label)
        from neurun.frontend.tflite.reader import Reader  # its bindings are slow to import

        return Reader(self.data, self.label).model()


def read_source(source: Source) -> Contents:
    if isinstance(source, bytes | bytearray | memoryview):
        return Contents("the model data", bytes(source))
    if not isinstance(source, str | os.PathLike):
        raise ModelError(f"a model is a path or bytes, not {type(source).__name__}")
    label = repr(os.fspath(source))
    try:
        with Path(source).open("rb") as file:
            _require_tflite(file.peek(), label)  # before reading a large file of another kind
            return Contents(label, file.read())
    except OSError as error:
        raise ModelError(f"cannot read {label}: {error.strerror}") from error


def _require_tflite(head: bytes, label: str) -> None:
    if head[4:8] == b"TFL3":
        return
    start = head.lstrip().lower()
    hints = (hint for prefix, hint in _LOOKALIKES.items() if start.startswith(prefix))
    reason = next(hints, "it lacks the identifier TFL3" if head else "it is empty")
    raise ModelError(f"{label} is not a .tflite model: {reason}")
