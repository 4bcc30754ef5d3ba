"""Tensors with memory behind them. Each concurrent caller of a session has its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurun.ir import Array, Operand, OperandInfo
from neurun.plugin.memory import MemoryPlan, aligned_empty


class Tensor:
    """An operand's memory. `buffer` is whatever the TensorBuilder that made it uses."""

    buffer: Any

    def __init__(self, info: OperandInfo, buffer: Any = None) -> None:
        self.info = info
        self.buffer = buffer


class HostTensor(Tensor):
    """`buffer` is an aligned, C-ordered NumPy array of the operand's shape and dtype.

    A model's inputs and outputs get a new array for each run, so read `buffer` at each run.
    """

    buffer: Array

    def write(self, values: Array) -> None:
        """Copies values in. A dynamic tensor takes their shape."""
        if self.info.dynamic:
            self.buffer = np.array(values, self.info.dtype, order="C")
        else:
            self.buffer[...] = values


class TensorBuilder:
    """Allocates the tensors on the borders of a backend's regions. This one uses host memory.

    A backend with memory of its own subclasses it, sets `on_host` to False and overrides the
    methods. The core then copies whatever crosses between that memory and the host.

    Copies and regions may be queued, as long as they take effect in the order of their calls.
    """

    on_host = True

    def allocate(self, plan: MemoryPlan[Operand]) -> Mapping[Operand, Tensor]:
        """One caller's tensors. They may share an arena of `plan.nbytes`, at `plan.offsets`."""
        arena = aligned_empty((plan.nbytes,))
        return {
            operand: HostTensor(
                operand.info, np.ndarray(operand.shape, operand.dtype, arena, offset)
            )
            for operand, offset in plan.offsets.items()
        }

    def copy_from_host(self, tensor: Tensor, source: Array) -> None:
        np.copyto(tensor.buffer, source)

    def copy_to_host(self, tensor: Tensor, destination: Array) -> None:
        np.copyto(destination, tensor.buffer)

    def synchronize(self) -> None:
        """Waits for all queued work, copies included. Host memory is safe to touch afterwards."""
