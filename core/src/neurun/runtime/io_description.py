"""Runs a model again and again on the same buffers of the caller's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from neurun.errors import InputError
from neurun.ir import Array, Layout, OperandInfo, Shape
from neurun.runtime.exhaustion import needs_memory
from neurun.runtime.user_tensor import UserTensor


class Binding(NamedTuple):
    """How a graph runs on inputs of some shapes."""

    outputs: Sequence[OperandInfo]
    in_place: Callable[[Sequence[Array]], object] | None  # takes the inputs, then the outputs
    with_delivery: Callable[[Sequence[Array], Callable[[Sequence[Array]], None]], object]


class IODescription:
    """The UserTensor (info, buffer, size and layout) of each input and output.

    Backends work on a buffer directly if it is NHWC, C-ordered and aligned. Any other buffer goes
    through a copy, as do an output that overlaps an input, and the outputs of a model with state or
    dynamic shapes. Like its buffers, this serves one thread at a time.
    """

    def __init__(
        self,
        binding_for: Callable[[Sequence[Shape]], Binding],
        inputs: Sequence[UserTensor],
        output_buffers: Sequence[Any] | None,
        output_layouts: Sequence[Layout],
    ) -> None:
        self._binding_for = binding_for
        self.inputs = tuple(inputs)
        infos = self._find_binding().outputs
        buffers = output_buffers or list(map(_new_array, infos, output_layouts))
        self.outputs = tuple(
            map(partial(UserTensor, writable=True), infos, buffers, output_layouts)
        )
        # Arrays that the caller did not supply are replaced when the shapes change.
        self._allocated = {} if output_buffers else {x: x.buffer for x in self.outputs}
        self._changes: set[UserTensor] = set()
        for tensor in (*self.inputs, *self.outputs):
            tensor.changes = self._changes
        self._prepare()

    def run(self) -> None:
        """Reads the input buffers as they are now, and fills the output buffers."""
        if self._changes:
            self._prepare()
        for source, destination in self._copies_in:
            _copy(source, destination)
        if self._binding.in_place is None:
            self._binding.with_delivery(self._arrays, self._deliver)
            return
        self._binding.in_place(self._arrays)
        for source, destination in self._copies_out:
            _copy(source, destination)

    @needs_memory("filling the outputs")
    def _deliver(self, results: Sequence[Array]) -> None:
        for i, tensor in enumerate(self.outputs):
            if results[i].shape != tensor.nhwc.shape:
                self._expect(tensor, replace(self._binding.outputs[i], shape=results[i].shape))
        for i, tensor in enumerate(self.outputs):
            _copy(results[i], tensor.nhwc)
        self._changes.clear()

    def _find_binding(self) -> Binding:
        return self._binding_for([tensor.nhwc.shape for tensor in self.inputs])

    def _expect(self, tensor: UserTensor, info: OperandInfo) -> None:
        if tensor.buffer is self._allocated.get(tensor) and tensor.nhwc.shape != info.shape:
            tensor.expect(info, _new_array(info, tensor.layout))
            self._allocated[tensor] = tensor.buffer
        else:
            tensor.expect(info)

    @needs_memory("binding the buffers")
    def _prepare(self) -> None:
        binding = self._find_binding()
        for tensor, info in zip(self.outputs, binding.outputs, strict=True):
            self._expect(tensor, replace(info, shape=tensor.nhwc.shape) if info.dynamic else info)
        for first, second in combinations(self.outputs, 2):
            if np.shares_memory(first.capacity, second.capacity):
                raise InputError(f"the buffers for outputs {first.info} and {second.info} overlap")

        inputs = [(x.nhwc, _usable(x, [])) for x in self.inputs]
        outputs = [(_usable(x, self.inputs), x.nhwc) for x in self.outputs if binding.in_place]
        self._binding = binding
        self._arrays = [*(array for _, array in inputs), *(array for array, _ in outputs)]
        self._copies_in = [pair for pair in inputs if pair[0] is not pair[1]]
        self._copies_out = [pair for pair in outputs if pair[0] is not pair[1]]
        self._changes.clear()


def _new_array(info: OperandInfo, layout: Layout) -> Array:
    return np.empty(layout.arrange(info.shape), info.dtype)


def _usable(tensor: UserTensor, must_not_overlap: Sequence[UserTensor]) -> Array:
    """The tensor's own memory if a backend can work on it, or else an array to stand in for it."""
    array = tensor.nhwc
    plain = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    if plain and not any(np.may_share_memory(array, x.buffer) for x in must_not_overlap):
        return array
    return np.empty(array.shape, tensor.info.dtype)


def _copy(source: Array, destination: Array) -> None:
    if source.ndim == 4 and source.strides != destination.strides and source.shape[3] <= 4:
        # NumPy would loop over the few channels innermost, which is several times slower.
        for channel in range(source.shape[3]):
            destination[..., channel] = source[..., channel]
    else:
        destination[...] = source
