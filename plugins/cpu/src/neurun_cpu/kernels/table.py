"""Looks each level up in a table of 256 bytes, with shuffles that each cover a row of 16.

A shuffle gives 0 for a negative index. So in each half of the table, an index that falls by 16 at
each row collects the rows up to its own. Rows are stored as differences, so that the rest cancel.
"""

from dataclasses import replace

import numpy as np

from neurun.plugin import merge_axes
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.elementwise import each_vector
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.view import View

_ROW, _HALF = 16, 128


def take_differences(target: Target, table: View) -> Kernel:
    k = Kernel(target, units=1, cycles=20)
    for start in reversed(range(0, 2 * _HALF, _ROW)):
        if start % _HALF:
            row = k.at(table, [start])
            row.store(row.load(_ROW) ^ (row + -_ROW).load(_ROW))
    return k


def look_up(target: Target, source: View, differences: View, destination: View) -> Kernel:
    source, destination = merge_axes([source, destination])
    in_bytes = replace(target, lanes=4 * target.lanes)
    for k, lanes in each_vector(in_bytes, source, cycles_per_vector=14, may_wrap=False):
        levels = numbers.from_memory(lanes.load(k, source)).astype(np.int8)
        result = levels.like(0)
        for first, index in ((0, levels), (_HALF, levels ^ -128)):
            for start in range(first, first + _HALF, _ROW):
                row = k.at(differences, [start]).view(np.int8).load(_ROW)
                rows = row.shuffle(lane % _ROW for lane in range(k.lanes))
                arguments = (rows.type, rows.name), (index.type, index.name)
                result ^= result.named(k.intrinsic(target.byte_shuffle, result.type, *arguments))
                index = index.intrinsic("ssub.sat", _ROW)
        lanes.store(k, destination, numbers.to_memory(result.astype(np.uint8), destination.dtype))
    return k
