"""The discrete Fourier transform of real rows, in float64 as in LiteRT. Each lane takes a row."""

from dataclasses import replace

import numpy as np

from neurun_cpu.codegen.index import Index, Int
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.kernel import Kernel, ceil_div, tile_start
from neurun_cpu.kernels.view import View

_Complex = tuple[Value, Value]


def real_fft(target: Target, signal: View, spectrum: View) -> Kernel:
    """The views are [row, position], and a row's length is a power of two.

    Pairs of samples are taken as complex numbers, which halves the work.
    """
    (rows, length), half = signal.shape, signal.shape[1] // 2
    lanes, stages = min(target.lanes // 2, rows), half.bit_length() - 1
    tiles = ceil_div(rows, lanes)
    k = Kernel(replace(target, lanes=lanes), tiles, tiles * half * (3 * stages + 8 * lanes))
    work = k.private(np.float64, half, 2, lanes)
    turns = np.exp(-2j * np.pi * np.arange(half + 1) / length).view(np.float64).reshape(-1, 2)
    order = np.arange(half).reshape([2] * stages).T.ravel()  # by reversed bits
    turn_table, order_table = View.of_constant(turns), View.of_constant(order)

    def load(i: Int) -> _Complex:
        return k.at(work, [i, 0]).load(lanes), k.at(work, [i, 1]).load(lanes)

    def store(i: Int, *parts: Value) -> None:
        for part, value in enumerate(parts):
            k.at(work, [i, part]).store(value)

    def turned(z: _Complex, turn: Int) -> _Complex:
        cos, sin = (k.at(turn_table, [turn, part]).load().broadcast(lanes) for part in (0, 1))
        return z[0].multiply_add(cos, -(z[1] * sin)), z[1].multiply_add(cos, z[0] * sin)

    def pairs(view: View, scale: int) -> list[int]:
        return [lane * view.strides[0] * scale + part for lane in range(lanes) for part in (0, 1)]

    for unit in k.each_unit():
        row = tile_start(unit, rows, lanes)
        for i in k.range(0, half):
            samples = k.at(signal, [row, i * 2]).gather(pairs(signal, 1))
            parts = (samples.shuffle(range(part, 2 * lanes, 2)) for part in (0, 1))
            place = Index(k, k.at(order_table, [i]).load().name)
            store(place, *(part.astype(np.float64) for part in parts))
        for span in (1 << stage for stage in range(stages)):
            for block in k.range(0, half // (2 * span)):
                for i in k.range(0, span):
                    first = block * (2 * span) + i
                    a, b = load(first), load(first + span)
                    b = turned(b, i * (half // span)) if span > 1 else b
                    store(first, a[0] + b[0], a[1] + b[1])
                    store(first + span, a[0] - b[0], a[1] - b[1])
        for i in k.range(0, half + 1):
            a, b = load(i % half), load((half - i) % half)
            odd = turned((a[1] + b[1], b[0] - a[0]), i)
            doubled = (a[0] + b[0] + odd[0]).joined(a[1] - b[1] + odd[1])
            picks = (lane + part * lanes for lane in range(lanes) for part in (0, 1))
            result = (doubled * 0.5).astype(np.float32).shuffle(picks)
            k.at(spectrum, [row, i]).view(np.float32).scatter(pairs(spectrum, 2), result)
    return k
