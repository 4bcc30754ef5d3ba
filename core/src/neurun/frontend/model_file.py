"""The bytes of one model, and which format they are in."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from neurun.errors import ModelError
from neurun.ir import Model

if TYPE_CHECKING:
    from neurun.frontend.tflite.reader import Reader

_FORMATS = {b"TFL3": "tflite", b"CIR0": "circle"}
_LOOKALIKES = {  # by how they start
    rb"\Z": "it is empty",
    rb"version https://git-lfs": "it is a Git LFS pointer; fetch the model with `git lfs pull`",
    rb"(\xef\xbb\xbf)?\s*<": "it is a web page; download the raw file instead",
    rb"(\xef\xbb\xbf)?\s*{": "it is JSON, such as a server's error or a TensorFlow.js model",
    rb"\x1f\x8b": "it is compressed with gzip; unpack the model from it",
    rb".{257}ustar": "it is a tar archive; unpack the model from it",
    rb"\x89HDF": "it is a Keras HDF5 file; convert it to .tflite first",
    rb"\x08[\x02-\x20][\x12\x1a\x3a\x42]": "it looks like ONNX; convert it to .tflite first",
    rb"\x08\x01\x12|\n.{1,4}\n": "it looks like a TensorFlow .pb file; convert it to .tflite first",
    rb".{8}{\"": "it looks like a safetensors file, which has weights but no graph",
    rb"GGUF": "it is a GGUF file, which is for llama.cpp",
    rb"LITERTLM": "it is a LiteRT-LM bundle of several models; extract a .tflite file from it",
    rb".{0,7}\Z": "it is truncated; download it again",
}
_HEAD_BYTES = 512


@dataclass(frozen=True)
class ModelFile:
    label: str  # differs between the files of a package, because it scopes their variables
    data: bytes

    def parse(self) -> Model:
        return self.reader().model()

    def reader(self) -> "Reader":
        format = identify(self.data[:_HEAD_BYTES], self.label)
        # The readers' bindings are slow to import.
        from neurun.frontend.circle.reader import CircleReader
        from neurun.frontend.tflite.reader import Reader

        return (CircleReader if format == "circle" else Reader)(self.data, self.label)


def identify(head: bytes, label: str) -> str:
    """The format of the file that starts with `head`."""
    if head[4:8] in _FORMATS:
        return _FORMATS[head[4:8]]
    hints = (hint for start, hint in _LOOKALIKES.items() if re.match(start, head, re.DOTALL))
    reason = next(hints, "it lacks the identifier TFL3 or CIR0")
    raise ModelError(f"{label} is not a .tflite or .circle model: {reason}")
