"""Runs a model again and again on the same buffers of the caller's."""

from collections.abc import Sequence
from itertools import combinations
from operator import is_

import numpy as np

from neurun.errors import InputError
from neurun.ir import Array
from neurun.runtime.specializations import Specializations
from neurun.runtime.user_tensor import UserTensor


class IODescription:
    """The UserTensor (info, buffer, size and layout) of each input and output.

    Backends work on a buffer directly if it is NHWC, C-ordered and aligned. Any other buffer, and
    an output that overlaps an input, goes through a copy. Like its buffers, this serves one
    thread at a time.
    """

    def __init__(
        self,
        specializations: Specializations,
        inputs: Sequence[UserTensor],
        outputs: Sequence[UserTensor],
    ) -> None:
        self._specializations = specializations
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self._tensors = (*inputs, *outputs)
        self._prepare()

    def run(self) -> None:
        """Reads the input buffers as they are now, and fills the output buffers."""
        if not all(map(is_, self._bound, [tensor.nhwc for tensor in self._tensors])):
            self._prepare()
        for source, destination in self._copies_in:
            _copy(source, destination)
        self._executable.run(self._arrays)
        for source, destination in self._copies_out:
            _copy(source, destination)

    def _prepare(self) -> None:
        executable = self._specializations.get(tuple(x.info.shape for x in self.inputs))
        for tensor, operand in zip(self.outputs, executable.plan.graph.outputs, strict=True):
            if tensor.nhwc.shape != operand.shape:
                raise InputError(
                    f"output {operand} in {tensor.layout.value} needs a buffer of shape "
                    f"{list(tensor.layout.arrange(operand.shape))}, not {list(tensor.buffer.shape)}"
                )
            tensor.info = operand.info
        for first, second in combinations(self.outputs, 2):
            if np.shares_memory(first.buffer, second.buffer):
                raise InputError(f"the buffers for outputs {first.info} and {second.info} overlap")

        inputs = [(x.nhwc, _usable(x, [])) for x in self.inputs]
        outputs = [(_usable(x, self.inputs), x.nhwc) for x in self.outputs]
        self._executable = executable
        self._arrays = [*(array for _, array in inputs), *(array for array, _ in outputs)]
        self._copies_in = [pair for pair in inputs if pair[0] is not pair[1]]
        self._copies_out = [pair for pair in outputs if pair[0] is not pair[1]]
        self._bound = [tensor.nhwc for tensor in self._tensors]


def _usable(tensor: UserTensor, must_not_overlap: Sequence[UserTensor]) -> Array:
    """The tensor's own memory if a backend can work on it, or else an array to stand in for it."""
    array = tensor.nhwc
    plain = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    if plain and not any(np.may_share_memory(array, x.buffer) for x in must_not_overlap):
        return array
    return np.empty(array.shape, tensor.info.dtype)


def _copy(source: Array, destination: Array) -> None:
    if source.ndim == 4 and source.shape[3] <= 4:
        # NumPy would loop over the few channels innermost, which is several times slower.
        for channel in range(source.shape[3]):
            destination[..., channel] = source[..., channel]
    else:
        destination[...] = source
