"""Weights in ggml's formats: each 32 values of a row are a block with a scale of its own."""

from typing import Any, NamedTuple

import numpy as np

from neurun.errors import ModelError, UnsupportedError
from neurun.frontend.tflite.allowance import spend
from neurun.frontend.tflite.schema import item, numbers, text
from neurun.frontend.tflite.storage import buffer_bytes
from neurun.ir import Operand, OperandInfo
from neurun.limits import MAX_RANK

_BLOCK = 32
_SCALE, _NIBBLES, _BYTES = ("scale", "<f2"), ("nibbles", "u1", 16), ("bytes", "i1", 32)


class _Format(NamedTuple):
    name: str
    block: np.dtype[Any]
    zero_point: int = 0


FORMATS = {
    -2: _Format("GGML_Q4_0", np.dtype([_SCALE, _NIBBLES]), zero_point=8),
    -3: _Format("GGML_Q4_1", np.dtype([_SCALE, ("minimum", "<f2"), _NIBBLES])),
    -4: _Format("GGML_Q8_0", np.dtype([_SCALE, _BYTES])),
    -5: _Format("GGML_Q8_1", np.dtype([_SCALE, ("sum", "<f2"), _BYTES])),
}
"""By their tensor types."""


def read_ggml(data: bytes, model: Any, tensor: Any) -> Operand:
    """The weights as float32, which any op takes."""
    name, shape, format = text(tensor.Name()), numbers(tensor, "Shape"), FORMATS[tensor.Type()]
    info = OperandInfo(name, shape, np.dtype(np.float32))
    if not 0 < len(shape) <= MAX_RANK or min(shape) < 1 or shape[-1] % _BLOCK:
        raise ModelError(
            f"tensor {name!r} is {format.name}, so its rows must be blocks of {_BLOCK}"
        )
    raw = buffer_bytes(data, item(model, "Buffers", tensor.Buffer()))
    if not raw.size or tensor.Sparsity():
        raise UnsupportedError(f"tensor {name!r} is {format.name}, which only dense weights may be")
    if raw.size != (size := info.size // _BLOCK * format.block.itemsize):
        raise ModelError(f"tensor {name!r} needs {size} bytes, and its buffer has {raw.size}")
    spend(info.nbytes)
    blocks, fields = raw.view(format.block)[:, None], format.block.names or ()
    if "bytes" in fields:
        values = blocks["bytes"][:, 0].astype(np.float32)
    else:  # the low halves of the bytes are the first half of the block
        nibbles = blocks["nibbles"][:, 0]
        values = np.concatenate([nibbles & 15, nibbles >> 4], axis=1, dtype=np.float32)
    with np.errstate(invalid="ignore"):
        values -= format.zero_point
        values *= blocks["scale"]
        if "minimum" in fields:
            values += blocks["minimum"]
    values.flags.writeable = False
    return Operand(info, values.reshape(shape))
