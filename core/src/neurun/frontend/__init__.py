"""Model files to IR."""

import os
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


def read_source(source: Source) -> tuple[bytes, str]:
    """A private copy of the model's bytes, and what to call the model in messages."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), "the model data"
    if not isinstance(source, str | os.PathLike):
        raise ModelError(f"a model is a path or bytes, not {type(source).__name__}")
    label = repr(os.fspath(source))
    try:
        with Path(source).open("rb") as file:
            _require_tflite(file.peek(), label)  # before reading a large file of another kind
            return file.read(), label
    except OSError as error:
        raise ModelError(f"cannot read {label}: {error.strerror}") from error


def parse_model(data: bytes, label: str) -> Model:
    _require_tflite(data[:256], label)
    from neurun.frontend.tflite.reader import read_tflite  # its bindings are slow to import

    return read_tflite(data, label)


def _require_tflite(head: bytes, label: str) -> None:
    if head[4:8] == b"TFL3":
        return
    start = head.lstrip().lower()
    hints = (hint for prefix, hint in _LOOKALIKES.items() if start.startswith(prefix))
    reason = next(hints, "it lacks the identifier TFL3" if head else "it is empty")
    raise ModelError(f"{label} is not a .tflite model: {reason}")
