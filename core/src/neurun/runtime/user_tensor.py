"""A caller's own memory, standing for one input or output."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from neurun.errors import InputError
from neurun.ir import STRING, Array, Layout, OperandInfo
from neurun.runtime.arguments import as_array


class UserTensor:
    """Reads or writes a buffer in place. It never copies, resizes or frees it.

    `nhwc` and `info` have the model's axis order, and `buffer` has the caller's.
    """

    def __init__(
        self, info: OperandInfo, buffer: Any, layout: Layout | str = "NHWC", writable: bool = False
    ) -> None:
        self._expected = info
        self._layout = Layout(layout)
        self._writable = writable
        self.changes: set[UserTensor] = (
            set()
        )  # it adds itself whenever `nhwc` becomes another array
        self.set_buffer(buffer)

    def set_buffer(self, buffer: Any) -> None:
        """Switches to an array of the tensor's dtype, or to raw bytes with room for the tensor.

        An array has a shape of its own, which may resize an input. Flat and raw memory take the
        shape that the model expects. For a dynamic output, any memory is a capacity.
        """
        info, array = self._expected, as_array(buffer, self._expected)
        if array is not buffer and not self._is_lent(buffer, array):
            raise InputError(f"{type(buffer).__name__} has no memory to bind to {info}")
        if _is_raw(buffer, array) and info.dtype != STRING:
            needed = array.size // info.dtype.itemsize if info.dynamic else info.size
            if array.size < needed * info.dtype.itemsize:
                raise InputError(f"{info} needs {info.nbytes} bytes; the buffer has {array.size}")
            array = array[: needed * info.dtype.itemsize].view(info.dtype)
        if not np.can_cast(array.dtype, info.dtype, "equiv"):
            raise InputError(f"{info} cannot be bound to a buffer of {array.dtype}")
        if self._writable and not array.flags.writeable:
            raise InputError(f"the buffer for output {info} is read-only")
        if self._writable and _overlaps_itself(array):
            raise InputError(f"the buffer for output {info} has elements that overlap each other")
        shaped = array
        has_own_rank = info.dynamic or (not self._writable and info.size == 1 != array.size)
        if array.ndim != len(info.shape) and not has_own_rank:
            if array.shape != (info.size,):
                raise InputError(f"{info} cannot be bound to a buffer of shape {list(array.shape)}")
            shaped = array.reshape(self._layout.arrange(info.shape))
        self._given, self.capacity = buffer, array
        # NumPy refuses to resize, and so to move, an array that has a weak reference.
        self._pin = weakref.ref(array.base if isinstance(array.base, np.ndarray) else array)
        self._show(shaped)

    def _is_lent(self, buffer: Any, array: Array) -> bool:
        """Whether `array` lies over the buffer, and is no copy that NumPy has just made of it."""
        if isinstance(buffer, list | tuple) or array.dtype == STRING:
            return False
        if not array.size or (np.isscalar(buffer) and not self._writable):
            return True
        return np.may_share_memory(array, as_array(buffer, self._expected))

    def expect(self, info: OperandInfo, buffer: Any = None) -> None:
        """Tells an output its shape, which flat or raw memory then takes, as does a capacity."""
        self._expected = info
        self.set_buffer(self._given if buffer is None else buffer)
        shape, memory = self._layout.arrange(info.shape), self.capacity
        if self.buffer.shape == shape:
            return
        if not info.dynamic or not memory.flags.c_contiguous:
            raise InputError(
                f"output {info} in {self.layout.value} needs a buffer of shape "
                f"{list(shape)}, not {list(self.buffer.shape)}"
            )
        if memory.size < info.size:
            raise InputError(f"output {info} does not fit its buffer of {memory.size} elements")
        self._show(memory.reshape(-1)[: info.size].reshape(shape))

    def _show(self, array: Array) -> None:
        self._buffer = array
        self.nhwc = self._layout.as_nhwc(array).view()  # the caller may change its own shape
        self.changes.add(self)

    @property
    def buffer(self) -> Array:
        """An array over the caller's memory."""
        return self._buffer

    @buffer.setter
    def buffer(self, buffer: Any) -> None:
        self.set_buffer(buffer)

    @property
    def info(self) -> OperandInfo:
        return replace(self._expected, shape=self.nhwc.shape)

    @property
    def layout(self) -> Layout:
        return self._layout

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
        if np.shape(coordinate) != (len(shape),) or not all(
            0 <= i < size for i, size in zip(coordinate, shape, strict=True)
        ):
            raise InputError(f"coordinate {coordinate} is outside {self.info}")
        return sum(i * stride for i, stride in zip(coordinate, self.nhwc.strides, strict=True))

    def __reduce__(self) -> NoReturn:
        raise InputError("bound buffers cannot be copied or pickled; call `bind` again")

    def __repr__(self) -> str:
        return f"<UserTensor {self.info}, {self.layout.value}, {self.size} bytes>"


def _overlaps_itself(array: Array) -> bool:
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return array.size > 0
        reach += stride * (size - 1)
    return False


def _is_raw(buffer: Any, array: Array) -> bool:
    """Whether this is untyped memory, such as a bytearray, an mmap or shared memory."""
    is_bytes = array.dtype == np.uint8 and array.ndim == 1 and array.flags.c_contiguous
    return is_bytes and not hasattr(buffer, "dtype")
