"""Memory that neurun cannot touch, as on a device. Here it is only a bytearray.

A backend that works on host arrays needs none of this.
"""

import numpy as np

from neurun.ir import Array, Operand
from neurun.plugin import MemoryPlan, Tensor, TensorBuilder


class Memory(TensorBuilder):
    on_host = False  # so neurun copies what crosses the borders of our regions

    def allocate(self, plan: MemoryPlan[Operand]) -> dict[Operand, Tensor]:
        """One arena for each caller. Tensors that are never in use together overlap in it."""
        arena = memoryview(bytearray(plan.nbytes))
        return {
            operand: Tensor(operand.info, arena[offset : offset + operand.info.nbytes])
            for operand, offset in plan.offsets.items()
        }

    def copy_from_host(self, tensor: Tensor, source: Array) -> None:
        tensor.buffer[:] = source.tobytes()

    def copy_to_host(self, tensor: Tensor, destination: Array) -> None:
        destination[...] = as_array(tensor)


def as_array(tensor: Tensor) -> Array:
    """How our own functions reach the memory."""
    return np.frombuffer(tensor.buffer, tensor.info.dtype).reshape(tensor.info.shape)
