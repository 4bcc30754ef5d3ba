"""The bytes of one model, and which format they are in."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from neurun.errors import ModelError
from neurun.ir import Model

if TYPE_CHECKING:
    from neurun.frontend.tflite.reader import Reader

_FORMATS = {b"TFL3": "tflite", b"CIR0": "circle"}
_LOOKALIKES = {
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the model with `git lfs pull`",
    b"<!doctype html": "it is a web page; download the raw file instead",
    b"<html": "it is a web page; download the raw file instead",
    b"\x1f\x8b": "it is compressed with gzip; unpack the model from it",
    b"\x89hdf": "it is a Keras HDF5 file; convert it to .tflite first",
}


@dataclass(frozen=True)
class ModelFile:
    label: str  # differs between the files of a package, because it scopes their variables
    data: bytes

    def parse(self) -> Model:
        return self.reader().model()

    def reader(self) -> "Reader":
        format = identify(self.data[:256], self.label)
        # The readers' bindings are slow to import.
        from neurun.frontend.circle.reader import CircleReader
        from neurun.frontend.tflite.reader import Reader

        return (CircleReader if format == "circle" else Reader)(self.data, self.label)


def identify(head: bytes, label: str) -> str:
    """The format of the file that starts with `head`."""
    if head[4:8] in _FORMATS:
        return _FORMATS[head[4:8]]
    start = head.lstrip().lower()
    hints = (hint for prefix, hint in _LOOKALIKES.items() if start.startswith(prefix))
    reason = next(hints, "it lacks the identifier TFL3 or CIR0" if head else "it is empty")
    raise ModelError(f"{label} is not a .tflite or .circle model: {reason}")
