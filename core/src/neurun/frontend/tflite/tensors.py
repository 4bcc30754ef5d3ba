"""The file's tensors, as operands."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from flatbuffers.number_types import Uint32Flags
from tflite import TensorType

from neurun.errors import ModelError, UnsupportedError
from neurun.frontend.tflite.quantization import read_affine, read_quantization
from neurun.frontend.tflite.schema import item, items, numbers, text
from neurun.frontend.tflite.sparsity import positions
from neurun.frontend.tflite.storage import buffer_bytes, decode, storage_of
from neurun.ir import Array, Operand, OperandInfo, Quantization
from neurun.limits import MAX_RANK

_EXTERNAL_BUFFER_SLOT = 24
_NEGLIGIBLE_SCALE = 2.0**-40


def read_operand(
    data: bytes, model: Any, subgraph: Any, tensor: Any, is_among_scaled_int16: Callable[[], bool]
) -> Operand:
    def parameters(index: int) -> Operand:
        return _unquantized(data, model, item(subgraph, "Tensors", index))[0]

    plain, bits = _unquantized(data, model, tensor)
    quantization = read_quantization(tensor.Quantization(), plain.info, bits, parameters)
    # There, a scale of 0 is for a tensor that calibration found to be zeros.
    if quantization is None and _int16_scales(tensor) == (0,) and is_among_scaled_int16():
        quantization = Quantization((_NEGLIGIBLE_SCALE,), (0,))
    if quantization is None:
        return plain
    return Operand(replace(plain.info, quantization=quantization), plain.value)


def has_scaled_int16(subgraph: Any) -> bool:
    return any(any(_int16_scales(tensor)) for tensor in items(subgraph, "Tensors"))


def _int16_scales(tensor: Any) -> tuple[float, ...]:
    table = tensor.Type() == TensorType.INT16 and tensor.Quantization()
    return numbers(table, "Scale") if table else ()


def read_intermediate(tensor: Any) -> Quantization | None:
    """All that counts of a tensor within an op, whatever type the file gives it."""
    table, info = tensor.Quantization(), OperandInfo(text(tensor.Name()), (), np.dtype(np.int64))
    return read_affine(table, info) if table else None


def _unquantized(data: bytes, model: Any, tensor: Any) -> tuple[Operand, int | None]:
    """The operand, and the width of its integers if the file packs them."""
    name, shape = text(tensor.Name()), numbers(tensor, "Shape")
    dtype, bits = storage_of(tensor.Type(), name)
    if min(shape, default=0) < 0 or len(shape) > MAX_RANK:
        raise ModelError(f"tensor {name!r} has the impossible shape {list(shape[: MAX_RANK + 1])}")
    if tensor._tab.GetSlot(_EXTERNAL_BUFFER_SLOT, 0, Uint32Flags):
        raise UnsupportedError(
            f"tensor {name!r} is in an external buffer; export the model with its weights inside"
        )
    signature = numbers(tensor, "ShapeSignature")[: len(shape)]
    open_axes = tuple(axis for axis, size in enumerate(signature) if size == -1)
    open_rank = not (shape or tensor.HasRank())
    info = OperandInfo(
        name, shape, dtype, open_axes=open_axes, variable=tensor.IsVariable(), open_rank=open_rank
    )
    raw = buffer_bytes(data, item(model, "Buffers", tensor.Buffer()))
    value: Array | None
    if sparsity := tensor.Sparsity():
        places = positions(sparsity, info, len(data))
        value = np.zeros(shape, dtype)
        value.put(places, decode(raw, places.size, bits, info))
    elif raw.size:
        value = decode(raw, info.size, bits, info).reshape(shape)
    else:  # an empty constant has no bytes to show for itself
        value = np.empty(shape, dtype) if info.size == 0 else None
    if value is not None:
        value.flags.writeable = False
    return Operand(info, value), bits
