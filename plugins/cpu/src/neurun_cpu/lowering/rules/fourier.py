"""Spectra."""

import numpy as np

from neurun.ir import Node, ops
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.elementwise import mapped
from neurun_cpu.kernels.fourier import real_fft
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.lowering.registry import FLOAT, lowers
from neurun_cpu.lowering.schedule import Schedule


def _is_along_rows(node: Node) -> bool:
    if not node.inputs[1].is_constant:
        return False
    height, width = node.inputs[1].constant.ravel().tolist()
    is_power_of_two = width >= 4 and width.bit_count() == 1
    return (
        is_power_of_two and (height, width) == (1, node.data.shape[-1]) and node.data.shape[-2] == 1
    )


@lowers(ops.Rfft2D, types=FLOAT, accepts=_is_along_rows)
def lower_fft(schedule: Schedule, node: Node) -> None:
    rows = node.data.info.size // node.data.shape[-1]
    with schedule.dense_destination() as result:
        flat = (x.reshaped((rows, x.shape[-1])) for x in (schedule.dense(node.data), result))
        schedule.steps.append([real_fft(schedule.target, *flat)])


@lowers(ops.ComplexAbs, ops.Imag, ops.Real, types=frozenset({"complex64"}))
def lower_complex_part(schedule: Schedule, node: Node) -> None:
    def part(k: Kernel, numbers: Value) -> Value:
        real, imag = (numbers.view(np.float32).shuffle(range(i, 2 * k.lanes, 2)) for i in (0, 1))
        if not isinstance(node.op, ops.ComplexAbs):
            return real if isinstance(node.op, ops.Real) else imag
        x, y = (v.astype(np.float64) * v.astype(np.float64) for v in (real, imag))
        size = (x + y).intrinsic("sqrt").astype(np.float32)
        return size.like(np.inf).where(x.equals(np.inf) | y.equals(np.inf), size)  # even with NaN

    schedule.write(mapped(schedule.target, [schedule.view(node.data)], schedule.destination, part))
