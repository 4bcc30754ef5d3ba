"""Where circle's tensors differ from tflite's."""

from typing import Any

import tflite
from flatbuffers.number_types import Int8Flags

from neurun.errors import UnsupportedError
from neurun.frontend.tflite.schema import text

_COMPRESSION_SLOT = 24
_UINT4, _TFLITE_UINT4 = -1, 20
_UNSUPPORTED_TYPES = {-6: "MXFP4", -7: "MXINT8"}
_TFLITE_DETAILS = {0: 0, 1: 1, 3: 2}  # none, custom and blockwise
_MX_DETAILS = 2


class AsTflite:
    """A circle tensor that answers with tflite's numbers, where the two formats have the same."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        if compression := tensor._tab.GetSlot(_COMPRESSION_SLOT, 0, Int8Flags):
            method = "HUFFMAN" if compression == 1 else f"method {compression}"
            raise self._refusal(f"is compressed with {method}; export it without compression")
        if name := _UNSUPPORTED_TYPES.get(tensor.Type()):
            raise self._refusal(f"has the unsupported type {name}")
        table = tensor.Quantization()
        if table and (tag := table.DetailsType()) not in _TFLITE_DETAILS:
            kind = "MX" if tag == _MX_DETAILS else f"unknown (kind {tag})"
            raise self._refusal(f"has {kind} quantisation")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tensor, name)

    def Type(self) -> int:
        code: int = self._tensor.Type()
        if code > tflite.TensorType.BFLOAT16:  # the last that the formats share
            raise self._refusal(f"has the unknown type {code}")
        return _TFLITE_UINT4 if code == _UINT4 else code

    def Quantization(self) -> Any:
        if table := self._tensor.Quantization():
            tag = _TFLITE_DETAILS[table.DetailsType()]
            return _Retagged(table, tag)
        return None

    def _refusal(self, complaint: str) -> UnsupportedError:
        return UnsupportedError(f"tensor {text(self._tensor.Name())!r} {complaint}")


class _Retagged:
    def __init__(self, table: Any, tag: int) -> None:
        self._table, self.DetailsType = table, lambda: tag

    def __getattr__(self, name: str) -> Any:
        return getattr(self._table, name)
