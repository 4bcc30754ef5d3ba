"""A region's built kernels and memory plan, which all its callers share."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter_ns

import numpy as np
import pyopencl as cl

from neurun import InputError
from neurun.plugin import ExecutionBuilder, Lifetime, Tracer, plan_memory
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.view import Buffer
from neurun_opencl.driver.memory import Address, DeviceMemory
from neurun_opencl.driver.process import holders, in_driver

_Launch = tuple[cl.Kernel, tuple[int], tuple[int]]


class Program:
    def __init__(self, memory: DeviceMemory, kernels: Sequence[Kernel]) -> None:
        holders.add(self)
        self._memory = memory
        self._works = [kernel.work for kernel in kernels]
        names: dict[str, str] = {}  # kernels with the same code are built once
        self._launches = [
            (
                names.setdefault(k.source("@"), f"kernel{len(names)}"),
                k.groups,
                k.group_size,
                list(k.arguments),
            )
            for k in kernels
        ]
        with memory.device.failures_explained():
            self._built = memory.device.build(
                "\n".join(x.replace("@", name, 1) for x, name in names.items())
            )
        lifetimes: dict[Buffer, Lifetime] = {}
        for time, kernel in enumerate(kernels):
            for buffer, _, _ in kernel.arguments:
                first = lifetimes[buffer].first if buffer in lifetimes else time
                lifetimes[buffer] = Lifetime(buffer.nbytes, first, time)
        self._buffers = list(lifetimes)
        self._arena = plan_memory({x: life for x, life in lifetimes.items() if x.in_arena})
        for buffer in self._buffers:
            if isinstance(buffer.constant, np.ndarray):
                buffer.constant = memory.uploaded(buffer.constant)

    @in_driver()
    def stage(self, builder: ExecutionBuilder) -> None:
        """Binds every argument once, so that a run is only its launches."""
        memory, queue = self._memory, self._memory.queue
        addresses = memory.arena(self._arena, {x: x.nbytes for x in self._arena.offsets})
        complaints = _Complaints(memory, [x for x in self._buffers if x.complaint])
        addresses.update(complaints.addresses)
        for buffer in self._buffers:
            if buffer.border:
                addresses[buffer] = builder.tensor(buffer.border).buffer
            elif buffer.constant is not None:
                addresses[buffer] = Address(buffer.constant)
        launches = []
        for name, groups, group_size, arguments in self._launches:
            kernel = cl.Kernel(self._built, name)
            for position, (buffer, offset, _) in enumerate(arguments):
                kernel.set_arg(2 * position, addresses[buffer].buffer)
                kernel.set_arg(2 * position + 1, np.uint64(addresses[buffer].offset + offset))
            launches.append((kernel, (groups * group_size,), (group_size,)))

        def run(keep_alive: object = addresses) -> None:  # a kernel does not own its buffers
            with memory.device.failures_explained():
                complaints.clear()
                for launch in launches:
                    cl.enqueue_nd_range_kernel(queue, *launch)

        holders.add(run)
        if builder.tracer:
            builder.append(complaints.clear)
            builder.append(partial(self._run_traced, launches, builder.tracer, run))
        else:
            builder.append(run)
        if complaints.addresses:
            builder.append(complaints.check)

    def _run_traced(self, launches: Sequence[_Launch], tracer: Tracer, keep_alive: object) -> None:
        """The device times each kernel by its own clock, with no wait between them."""
        memory = self._memory
        with memory.device.failures_explained():
            memory.synchronize()
            queue, start = memory.timed_queue, perf_counter_ns()
            try:
                events = [cl.enqueue_nd_range_kernel(queue, *launch) for launch in launches]
            finally:
                queue.finish()
        for work, event in zip(self._works, events, strict=True):
            shift = start - events[0].profile.queued
            tracer.report(work, event.profile.start + shift, event.profile.end + shift)


class _Complaints:
    """The words that kernels set when they meet bad data. Reading them costs a wait."""

    def __init__(self, memory: DeviceMemory, words: Sequence[Buffer]) -> None:
        self._queue, self._words = memory.queue, words
        self._flags = np.zeros(len(words) + 1, np.int32)
        self._buffer = memory.uploaded(self._flags)
        self.addresses = {word: Address(self._buffer, 4 * i) for i, word in enumerate(words)}
        self._may_be_set = False

    def clear(self) -> None:
        """Before the kernels, as Ctrl-C may have ended the last run before its `check`."""
        if self._may_be_set:
            with in_driver():
                cl.enqueue_copy(self._queue, self._buffer, np.zeros_like(self._flags))
        self._may_be_set = bool(self._words)

    def check(self) -> None:
        with in_driver():
            cl.enqueue_copy(self._queue, self._flags, self._buffer)
        if self._flags.any():
            raise InputError(self._words[int(self._flags.argmax())].complaint)
        self._may_be_set = False
