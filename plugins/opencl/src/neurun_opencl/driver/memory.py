"""A session's queue on its device, and the tensors on the borders of its regions."""

import threading
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

import pyopencl as cl

from neurun import BackendError
from neurun.ir import Array, Operand
from neurun.plugin import MemoryPlan, Tensor, TensorBuilder
from neurun_opencl.driver.devices import Device, is_same_process, require_same_process

Key = TypeVar("Key", bound=Hashable)


class Address(NamedTuple):
    buffer: cl.Buffer
    offset: int = 0


class _Copies(threading.local):
    def __init__(self) -> None:
        self.queued: list[cl.Event] = []  # dropping the event of a copy would wait for it


class DeviceMemory(TensorBuilder):
    """Copies and kernels go through one queue, in order, and only `synchronize` waits."""

    on_host = False

    def __init__(self, device: Device) -> None:
        self.device = device
        self.queue = cl.CommandQueue(device.context)
        self._copies = _Copies()

    @cached_property
    def timed_queue(self) -> cl.CommandQueue:
        """For traced runs alone, as timing makes each launch dearer."""
        properties = cl.command_queue_properties.PROFILING_ENABLE
        return cl.CommandQueue(self.device.context, properties=properties)

    def arena(self, plan: MemoryPlan[Key], sizes: Mapping[Key, int]) -> dict[Key, Address]:
        if plan.nbytes > self.device.largest_arena:
            return {key: Address(self._buffer(sizes[key])) for key in plan.offsets}
        buffer = self._buffer(plan.nbytes)
        return {key: Address(buffer, offset) for key, offset in plan.offsets.items()}

    def uploaded(self, array: Array) -> cl.Buffer:
        return self._buffer(array.nbytes, array)

    def _buffer(self, nbytes: int, contents: Array | None = None) -> cl.Buffer:
        device, flags = self.device, cl.mem_flags.COPY_HOST_PTR if contents is not None else 0
        if nbytes > device.largest_buffer:
            raise BackendError(
                f"a tensor needs {nbytes} bytes, and {device.name} allows {device.largest_buffer} "
                "in one piece; use a smaller input, or put that op on another backend"
            )
        with device.failures_explained():
            return cl.Buffer(
                device.context, cl.mem_flags.READ_WRITE | flags, max(nbytes, 1), contents
            )

    def allocate(self, plan: MemoryPlan[Operand]) -> dict[Operand, Tensor]:
        addresses = self.arena(plan, {operand: operand.info.nbytes for operand in plan.offsets})
        return {operand: Tensor(operand.info, address) for operand, address in addresses.items()}

    def copy_from_host(self, tensor: Tensor, source: Array) -> None:
        buffer, offset = tensor.buffer
        with self.device.failures_explained():
            event = cl.enqueue_copy(
                self.queue, buffer, source, dst_offset=offset, is_blocking=False
            )
        self._copies.queued.append(event)

    def copy_to_host(self, tensor: Tensor, destination: Array) -> None:
        buffer, offset = tensor.buffer
        require_same_process()
        event = cl.enqueue_copy(
            self.queue, destination, buffer, src_offset=offset, is_blocking=False
        )
        self._copies.queued.append(event)

    def synchronize(self) -> None:
        if is_same_process():  # otherwise nothing was queued, and the driver would never answer
            self.queue.finish()
            self._copies.queued.clear()
