"""The file's tensor types, and their bytes as arrays."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import tflite

from neurun.errors import ModelError, UnsupportedError
from neurun.frontend.tflite.allowance import spend
from neurun.frontend.tflite.schema import enum_name, listed
from neurun.ir import STRING, Array, OperandInfo

_NEWER_THAN_THE_BINDINGS = {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"}
_NUMBERS = (
    *("BOOL", "FLOAT16", "FLOAT32", "FLOAT64", "COMPLEX64", "COMPLEX128"),
    *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
)


class Storage(NamedTuple):
    dtype: np.dtype[Any]
    bits: int | None = None  # where several values share a byte, the first in its lowest bits


_STORAGES = {
    **{name: Storage(np.dtype(name.lower())) for name in _NUMBERS},
    **dict.fromkeys(["STRING", "RESOURCE", "VARIANT"], Storage(STRING)),  # as Python objects
    "INT2": Storage(np.dtype(np.int8), bits=2),
    "INT4": Storage(np.dtype(np.int8), bits=4),
    "UINT4": Storage(np.dtype(np.uint8), bits=4),
}


def storage_of(code: int, tensor_name: str) -> Storage:
    name = _NEWER_THAN_THE_BINDINGS.get(code) or enum_name(tflite.TensorType, code)
    if name in ("BFLOAT16", "FLOAT8_E4M3FN", "FLOAT8_E5M2"):
        import ml_dtypes  # late, as few models need it

        return Storage(np.dtype(getattr(ml_dtypes, name.lower())))
    if name not in _STORAGES:
        raise UnsupportedError(f"tensor {tensor_name!r} has the unsupported type {name}")
    return _STORAGES[name]


def buffer_bytes(data: bytes, buffer: Any) -> Array:
    if buffer.Offset() > 1:  # a model over 2 GB keeps its buffers after the flatbuffer
        return np.frombuffer(data, np.uint8, buffer.Size(), buffer.Offset())
    return np.asarray(buffer.DataAsNumpy() if buffer.DataLength() else (), np.uint8)


def decode(raw: Array, count: int, bits: int | None, info: OperandInfo) -> Array:
    """The first `count` values in a tensor's buffer. Where it can, it copies nothing."""
    if info.dtype == STRING:
        return _strings(raw, count, info)
    size = -(-count * bits // 8) if bits else count * info.dtype.itemsize
    if raw.size < size:
        raise ModelError(f"tensor {info} needs {size} bytes, and its buffer has {raw.size}")
    spend(count * info.dtype.itemsize)  # even if shared here, as backends pack each tensor
    values = raw[:size].view(info.dtype)
    return _unpacked(values, bits)[:count] if bits else values


def _unpacked(packed: Array, bits: int) -> Array:
    values = np.empty((packed.size, 8 // bits), packed.dtype)
    for position in range(8 // bits):  # each goes to the top of its byte, and then down signed
        np.left_shift(packed, 8 - bits * (position + 1), out=values[:, position])
    values >>= 8 - bits
    return values.ravel()


def _strings(raw: Array, count: int, info: OperandInfo) -> Array:
    """A count, then where each string starts and where the last ends, and then the bytes."""
    header = 4 * (count + 2)
    stated, *offsets = listed(raw[:header].view(np.int32)) if header <= raw.size else (-1,)
    if stated != count or offsets != sorted(offsets) or offsets[0] < 0 or offsets[-1] > raw.size:
        raise ModelError(f"the buffer of tensor {info} does not hold {count} strings")
    spend(offsets[-1])
    return np.array([bytes(raw[start:end]) for start, end in pairwise(offsets)], STRING)
