"""A session's queue on its device, and the tensors on the borders of its regions."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property
from threading import get_ident
from typing import NamedTuple, TypeVar

import pyopencl as cl

from neurun import BackendError
from neurun.ir import Array, Operand
from neurun.plugin import MemoryPlan, Tensor, TensorBuilder
from neurun_opencl.driver.devices import Device
from neurun_opencl.driver.process import holders, in_driver, is_same_process

Key = TypeVar("Key", bound=Hashable)


class Address(NamedTuple):
    buffer: cl.Buffer
    offset: int = 0


class DeviceMemory(TensorBuilder):
    """Copies and kernels go through one queue, in order, and only `synchronize` waits."""

    on_host = False

    def __init__(self, device: Device) -> None:
        self.device = device
        with in_driver():
            self.queue = cl.CommandQueue(device.context)
        # By thread. Dropping the event of a copy waits for it, and a fork drops thread-local data.
        self._copies = defaultdict[int, list[cl.Event]](list)
        holders.add(self)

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
            self._copies[get_ident()].append(event)

    def copy_to_host(self, tensor: Tensor, destination: Array) -> None:
        buffer, offset = tensor.buffer
        with self.device.failures_explained():
            event = cl.enqueue_copy(
                self.queue, destination, buffer, src_offset=offset, is_blocking=False
            )
            self._copies[get_ident()].append(event)

    def synchronize(self) -> None:
        if is_same_process():  # otherwise nothing was queued, and the driver would never answer
            with in_driver():
                self.queue.finish()
                self._copies.pop(get_ident(), None)
