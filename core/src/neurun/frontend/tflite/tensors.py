"""The file's tensors, as operands."""

from itertools import pairwise
from typing import Any

import numpy as np
import tflite

from neurun.errors import ModelError, UnsupportedError
from neurun.frontend.tflite.schema import enum_name, item, numbers, text
from neurun.ir import STRING, Array, Operand, OperandInfo, Quantization, Shape

_NUMBERS = (
    *("BOOL", "FLOAT16", "FLOAT32", "FLOAT64", "COMPLEX64", "COMPLEX128"),
    *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
)
_DTYPES = {
    **{name: np.dtype(name.lower()) for name in _NUMBERS},
    **dict.fromkeys(["STRING", "RESOURCE", "VARIANT"], STRING),  # each holds Python objects
}
MAX_RANK = 16


def read_operand(data: bytes, model: Any, subgraph: Any, tensor: Any) -> Operand:
    name, shape = text(tensor.Name()), numbers(tensor, "Shape")
    type_name = enum_name(tflite.TensorType, tensor.Type())
    if type_name == "BFLOAT16":
        import ml_dtypes

        _DTYPES[type_name] = np.dtype(ml_dtypes.bfloat16)
    if type_name not in _DTYPES:
        raise UnsupportedError(f"tensor {name!r} has the unsupported type {type_name}")
    if tensor.Sparsity():
        raise UnsupportedError(f"tensor {name!r} is sparse; export the model with dense weights")
    if min(shape, default=0) < 0 or len(shape) > MAX_RANK:
        raise ModelError(f"tensor {name!r} has the impossible shape {list(shape[: MAX_RANK + 1])}")
    dtype = _DTYPES[type_name]
    quantization = _quantization(tensor.Quantization(), name, shape, dtype)
    signature = numbers(tensor, "ShapeSignature")[: len(shape)]
    open_axes = tuple(axis for axis, size in enumerate(signature) if size == -1)
    info = OperandInfo(name, shape, dtype, quantization, open_axes, variable=tensor.IsVariable())
    return Operand(info, _value(data, item(model, "Buffers", tensor.Buffer()), info))


def read_intermediate(tensor: Any) -> Quantization | None:
    """All that counts of a tensor within an op, whatever type the file gives it."""
    name = text(tensor.Name())
    return _quantization(tensor.Quantization(), name, (), np.dtype(np.int64))


def _value(data: bytes, buffer: Any, info: OperandInfo) -> Array | None:
    if buffer.Offset() > 1:  # a model over 2 GB keeps its buffers after the flatbuffer
        raw = np.frombuffer(data, np.uint8, buffer.Size(), buffer.Offset())
    elif buffer.DataLength():
        raw = buffer.DataAsNumpy()
    else:  # an empty constant has no bytes to show for itself
        return np.empty(info.shape, info.dtype) if info.size == 0 else None
    if info.dtype == STRING:
        return _strings(raw, info)
    if raw.size < info.nbytes:
        raise ModelError(f"tensor {info} needs {info.nbytes} bytes, and its buffer has {raw.size}")
    return raw[: info.nbytes].view(info.dtype).reshape(info.shape)


def _strings(raw: Array, info: OperandInfo) -> Array:
    """A count, then where each string starts and where the last ends, and then the bytes."""
    count, *offsets = raw[: 4 * (info.size + 2)].view(np.int32).tolist()
    if count != info.size or offsets != sorted(offsets) or not 0 <= offsets[0] <= raw.size:
        raise ModelError(f"the buffer of tensor {info} does not hold {info.size} strings")
    strings = [bytes(raw[start:end]) for start, end in pairwise(offsets)]
    return np.array(strings, STRING).reshape(info.shape)


def _quantization(table: Any, name: str, shape: Shape, dtype: np.dtype[Any]) -> Quantization | None:
    if table is None or dtype.kind not in "iu":
        return None
    if table.DetailsType():
        raise UnsupportedError(f"tensor {name!r} has blockwise or custom quantisation")
    scales, zero_points = numbers(table, "Scale"), numbers(table, "ZeroPoint")
    if not any(scales):  # converters write a scale of 0 on plain integers
        return None
    if len(zero_points) <= 1:
        zero_points = (zero_points or (0,)) * len(scales)
    # Published files give a bias the axis of its weights.
    axis = table.QuantizedDimension() if len(scales) > 1 and len(shape) > 1 else 0
    if len(scales) > 1 and not (0 <= axis < len(shape) and shape[axis] == len(scales)):
        raise ModelError(f"tensor {name!r} {list(shape)} has {len(scales)} scales on axis {axis}")
    # A channel of weights that is all zeros may have a scale of 0.
    if len(zero_points) != len(scales) or not all(0 <= scale < np.inf for scale in scales):
        raise ModelError(f"tensor {name!r} needs a finite, positive scale for each zero point")
    limits = np.iinfo(dtype)
    if min(zero_points) < limits.min or max(zero_points) > limits.max:
        raise ModelError(f"tensor {name!r} has a zero point outside the range of {dtype}")
    return Quantization(scales, zero_points, axis)
