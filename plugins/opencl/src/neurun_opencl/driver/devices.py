"""Finds a device that works. Some drivers list one that cannot build a program."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache

import numpy as np
import pyopencl as cl

from neurun import BackendError, SettingError
from neurun_opencl.codegen.tuning import Limits
from neurun_opencl.driver.process import holders, in_driver

_INSTALL = (
    "install your GPU's OpenCL driver, or for the processor `apt install pocl-opencl-icd`; "
    "or leave opencl out of NEURUN_BACKENDS"
)
_PROBE = "__kernel void probe(__global float* x) { x[0] = exp(x[0]) + 1.0f; }"
_PROGRAMS_KEPT = 256


class Device:
    """One for each device in a process. Its driver or pyopencl keeps built programs on disk."""

    def __init__(self, device: cl.Device) -> None:
        self.name, self.driver = _name(device), device.driver_version.strip()
        self.largest_buffer = self.largest_arena = device.max_mem_alloc_size
        self.limits = Limits(
            is_cpu=bool(device.type & cl.device_type.CPU),
            compute_units=device.max_compute_units,
            float_lanes=device.native_vector_width_float,
            group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
            local_bytes=device.local_mem_size,
        )
        self.context = cl.Context([device])
        self._options = ["-w"]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        self.build = lru_cache(_PROGRAMS_KEPT)(self._build)
        holders.add(self)

    def _build(self, source: str) -> cl.Program:
        program = cl.Program(self.context, source)
        program.build(self._options)
        return program

    def probe(self) -> None:
        queue, value = cl.CommandQueue(self.context), np.zeros(1, np.float32)
        buffer = cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=value)
        cl.Kernel(self._build(_PROBE), "probe")(queue, (1,), (1,), buffer)
        cl.enqueue_copy(queue, value, buffer)
        if abs(value[0] - 2) > 1e-5:
            raise ArithmeticError(f"it computed exp(0) + 1 as {value[0]}")

    @contextmanager
    def failures_explained(self) -> Iterator[None]:
        try:
            with in_driver():
                yield
        except cl.MemoryError as error:
            raise BackendError(
                f"{self.name} has no room for the model ({error}); free its memory, use a smaller "
                "batch, or choose another with NEURUN_OPENCL_DEVICE"
            ) from error


@in_driver()
def choose_device(wanted: str = "") -> Device:
    """The one with that index or that text in its name, or else the first to work, GPUs first."""
    devices = _installed()
    if not devices:
        raise BackendError(f"OpenCL has no device; {_INSTALL}")
    if wanted.isdecimal():
        candidates = devices[int(wanted) : int(wanted) + 1]
    else:
        candidates = [x for x in devices if wanted.lower() in _name(x).lower()]
    if not candidates:
        listed = "; ".join(f"{i}: {_name(device)}" for i, device in enumerate(devices))
        raise SettingError(f"NEURUN_OPENCL_DEVICE is {wanted!r}, and the devices are {listed}")
    failures = []
    for device in sorted(candidates, key=_rank):
        try:
            return _opened(device)
        except (cl.Error, ArithmeticError) as error:
            failures.append(f"{_name(device)}: {' '.join(str(error).split())[:300]}")
    raise BackendError(
        f"no OpenCL device can build and run a program ({'; '.join(failures)}); {_INSTALL}"
    )


def _installed() -> list[cl.Device]:
    devices: list[cl.Device] = []
    with suppress(cl.Error):  # which is how the loader says that there is no driver
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                devices += platform.get_devices()
    return devices


@cache
def _opened(device: cl.Device) -> Device:
    opened = Device(device)
    opened.probe()
    return opened


def _name(device: cl.Device) -> str:
    return f"{device.name.strip()} ({device.platform.name.strip()})"


def _rank(device: cl.Device) -> tuple[bool, bool]:
    """A GPU with memory of its own is usually the fastest."""
    return not device.type & cl.device_type.GPU, bool(device.host_unified_memory)
