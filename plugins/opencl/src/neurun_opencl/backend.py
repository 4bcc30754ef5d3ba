"""A region becomes one program of generated kernels, whose tensors all stay on the device."""

import os

from neurun.ir import Node
from neurun.plugin import CompileContext, Region, Stage, StageGenerator
from neurun_opencl.codegen.tuning import choose_tuning
from neurun_opencl.driver.devices import choose_device
from neurun_opencl.driver.memory import DeviceMemory
from neurun_opencl.driver.program import Program
from neurun_opencl.lowering import lower, rejection


class OpenCLBackend(StageGenerator):
    def __init__(self, context: CompileContext) -> None:
        device = choose_device(os.environ.get("NEURUN_OPENCL_DEVICE", "").strip())
        self._tuning = choose_tuning(
            device.limits, os.environ.get("NEURUN_OPENCL_TILING", "").strip()
        )
        self._weights = context.weights
        self.device = f"{device.name}, driver {device.driver}"
        self.tensor_builder = self._memory = DeviceMemory(device)

    def reject(self, node: Node) -> str | None:
        return rejection(node)

    def generate(self, region: Region) -> Stage:
        return Program(self._memory, lower(region, self._tuning, self._weights)).stage
