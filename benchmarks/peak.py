"""Measures the most multiply-adds that one core can do, with all operands in registers."""

import ctypes
import timeit

import numpy as np

from neurun.plugin import ByteCache
from neurun_cpu.codegen.function import Function
from neurun_cpu.codegen.jit import MachineCode, module_text, object_code
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.targets import FLOAT_DOT, Dot, Target, choose_target

STEPS = 200_000


def peaks() -> dict[str, float]:
    """A second, by the type of a layer."""
    target = choose_target()
    eight_bits = dict.fromkeys(["qint8", "quint8", "hybrid"], peak(target, target.integer_dot))
    return {
        "float32": peak(target, FLOAT_DOT),
        "qint16": peak(target, target.pair_dot),
        **eight_bits,
    }


def peak(target: Target, dot: Dot) -> float:
    f, lanes = Function("ptr %zeros"), target.lanes
    memory = Pointer(f, dot.sums, "%zeros")
    sums = [(memory + i * lanes).load(lanes) for i in range(target.registers - 3)]
    weights = memory.view(dot.weights).load(lanes * dot.group)
    for _ in f.range(0, STEPS, sums):  # each sum feeds itself, so nothing can leave the loop
        sums[:] = [dot.accumulate(total, total.view(dot.data), weights) for total in sums]
    for i, total in enumerate(sums):
        (memory + i * lanes).store(total)
    code = MachineCode(object_code(module_text({"f": f}), target.features, ByteCache()), "f")
    call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.addresses[0])
    zeros = np.zeros(len(sums) * lanes, np.int32)
    seconds = min(timeit.repeat(lambda: call(zeros.ctypes.data), number=1, repeat=100))
    return STEPS * len(sums) * lanes * dot.group / seconds
