"""A caller's own memory, standing for one input or output."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurun.errors import InputError, choices
from neurun.ir import Array, Layout, OperandInfo
from neurun.plugin import Tensor
from neurun.runtime.arguments import as_array


class UserTensor(Tensor):
    """Reads or writes a buffer in place. It never copies, resizes or frees it.

    `info` has the model's axis order; `buffer` is an array over the caller's memory, in `layout`.
    """

    buffer: Array

    def __init__(
        self, info: OperandInfo, buffer: Any, layout: Layout | str = "NHWC", writable: bool = False
    ) -> None:
        if layout not in list(Layout):
            raise InputError(f"{layout!r} is no layout; {choices(str(layout), Layout.__members__)}")
        self.info = info
        self.layout = Layout(layout)
        self._writable = writable
        self.set_buffer(buffer)

    def set_buffer(self, buffer: Any) -> None:
        """Switches to an array of the tensor's dtype, or to raw bytes with room for the tensor.

        An input array of another shape resizes the input.
        """
        info, array = self.info, as_array(buffer, self.info)
        if isinstance(buffer, list | tuple) or array.dtype.kind == "O":
            raise InputError(f"{type(buffer).__name__} has no memory to bind to {info}")
        if _is_raw(buffer, array):
            if array.size < info.nbytes:
                raise InputError(f"{info} needs {info.nbytes} bytes; the buffer has {array.size}")
            array = array[: info.nbytes].view(info.dtype)
        if not np.can_cast(array.dtype, info.dtype, "equiv"):
            raise InputError(f"{info} cannot be bound to a buffer of {array.dtype}")
        if self._writable and not array.flags.writeable:
            raise InputError(f"the buffer for output {info} is read-only")
        if array.ndim == 1 and len(info.shape) != 1 and array.size == info.size:
            array = array.reshape(self.layout.arrange(info.shape))
        self.buffer = array
        self.nhwc = self.layout.as_nhwc(array)
        if not self._writable:
            self.info = replace(info, shape=self.nhwc.shape)

    @property
    def size(self) -> int:
        """In bytes."""
        return self.buffer.nbytes

    @property
    def scale(self) -> float:
        """0 if the tensor is not quantised, as in LiteRT."""
        return self.info.quantization.scale if self.info.quantization else 0.0

    @property
    def zero_point(self) -> int:
        return self.info.quantization.zero_point if self.info.quantization else 0

    def offset(self, coordinate: Sequence[int]) -> int:
        """The distance in bytes from the first element to one given in the model's axis order."""
        shape = self.nhwc.shape
        if len(coordinate) != len(shape) or not all(
            0 <= i < size for i, size in zip(coordinate, shape, strict=True)
        ):
            raise InputError(f"coordinate {list(coordinate)} is outside {self.info}")
        return sum(i * stride for i, stride in zip(coordinate, self.nhwc.strides, strict=True))

    def __repr__(self) -> str:
        return f"<UserTensor {self.info}, {self.layout.value}, {self.size} bytes>"


def _is_raw(buffer: Any, array: Array) -> bool:
    """Whether this is untyped memory, such as a bytearray, an mmap or shared memory."""
    is_bytes = array.dtype == np.uint8 and array.ndim == 1 and array.flags.c_contiguous
    return is_bytes and not hasattr(buffer, "dtype")
