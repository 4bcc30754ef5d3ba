"""Wraps the OpenCL C of a custom op in a kernel."""

from collections.abc import Mapping, Sequence
from numbers import Real
from string import Template
from typing import Any

from neurun_opencl.codegen.grid import each_job
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.tuning import Tuning
from neurun_opencl.codegen.value import C_TYPES, Value
from neurun_opencl.codegen.view import View


def with_options(body: str, options: Mapping[str, Any]) -> str:
    """Only numbers take the place of `$name`, so no text from a model reaches the source."""
    literals = {
        name: f"({value:d}L)" if isinstance(value, int) else str(Value.of(float(value)))
        for name, value in options.items()
        if isinstance(value, Real)
    }
    return Template(body).substitute(literals)


def custom(tuning: Tuning, body: str, inputs: Sequence[View], outputs: Sequence[View]) -> Kernel:
    k, count = Kernel(tuning), outputs[0].size
    for job in each_job(k, count):
        for prefix, qualifier, views in (("in", "const ", inputs), ("out", "", outputs)):
            for n, view in enumerate(views):
                pointer = f"__global {qualifier}{C_TYPES[view.dtype.name]}*"
                k.do(f"{pointer} {prefix}{n} = {k.pointer(view)};")
                k.do(f"const int {prefix}{n}_size = {view.size};")
        k.do(f"const int i = {job};")
        k.do("#define return goto done")  # on a CPU, an item does many elements
        k.do(f"{{\n{body}\n}} done:;")
        k.do("#undef return")
    return k
