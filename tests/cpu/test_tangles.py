"""Random graphs of all types, with loops and branches, in memory that shows a stray access."""

import random

import numpy as np
import pytest

import neurun
from neurun_cpu.codegen.targets import TARGETS
from neurun_cpu.lowering import winograd
from neurun_cpu.native.memory import Memory
from support.agreement import check_mixed, check_tangle
from support.guards import guarded
from support.seeds import quick_and_slow_seeds

# With these, small tensors take the paths that are meant for large ones.
LOW_BARS = [
    {"lowering.items._LARGE_ELEMENTS": 1},
    {"lowering.items._LARGE_ELEMENTS": 500, "lowering.items._MOST_TURNS": 2},
    {"lowering.winograd._LEAST_CYCLES": 0, "lowering.winograd._WORTH": 100},
    {"lowering.winograd._BAND_TILES": (2, 3, 5), "lowering.winograd._LEAST_TILES": 1},
    {"kernels.matmul._BAND_BYTES": 64, "kernels.matmul._PIXELS_PER_PART": 2},
    {"lowering.rules.elementwise._TABLE_FROM_SIZE": 1},
    {"lowering.rules.elementwise._TABLE_FROM_INSTRUCTIONS": 1},
    {"native.listing._SLICE_BYTES": 64},
    {"native.listing._CYCLES_PER_SHARE": 1, "native.listing._CYCLES_TO_WAKE_WORKERS": 0},
]


def lower_the_bars(monkeypatch, chance):
    for name, value in (x for bar in LOW_BARS if chance.random() < 0.6 for x in bar.items()):
        monkeypatch.setattr(f"neurun_cpu.{name}", value)
    quickest, salt = winograd._quickest.__wrapped__, chance.random()

    def any_tiling(*arguments):
        tilings = quickest(*arguments)
        return random.Random(salt).sample(tilings, len(tilings))

    monkeypatch.setattr(winograd, "_quickest", any_tiling)


class Arenas:
    """Has `cpu` work in guarded memory. With `apart`, each block and constant has its own."""

    def __init__(self, monkeypatch, at_start):
        self.blocks, self.apart, self._at_start = [], False, at_start
        arenas = self

        class GuardedMemory(Memory):
            def __init__(self, steps, border_count, threads):
                super().__init__(steps, border_count, threads)
                self._own, self._is_alone = {}, threads == 1

            def place(self, buffer, offset):
                is_block = buffer.in_arena and (self._is_alone or not buffer.private)
                if not arenas.apart or not (is_block or buffer.constant is not None):
                    return super().place(buffer, offset)
                if buffer not in self._own:
                    self._large.append(
                        arenas.new([buffer.nbytes])
                        if is_block
                        else guarded(buffer.constant, at_start)
                    )
                    self._own[buffer] = self._first_constant + len(self._large)
                return self._own[buffer], offset

        monkeypatch.setattr("neurun_cpu.native.listing.Memory", GuardedMemory)
        monkeypatch.setattr("neurun_cpu.native.program.aligned_empty", self.new)

    def new(self, shape):
        self.blocks.append(guarded(np.full(shape, 255, np.uint8), self._at_start))
        return self.blocks[-1]

    def poison(self):
        for block in self.blocks:
            block[...] = 255  # NaN, as a float


@pytest.mark.parametrize("seed", quick_and_slow_seeds(10, 50))
def test_every_target(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setenv("NEURUN_CPU_TARGET", TARGETS[seed % len(TARGETS)].name)
    lower_the_bars(monkeypatch, chance)
    arenas = Arenas(monkeypatch, at_start=chance.random() < 0.3)

    def load(model, exposed):
        arenas.apart = exposed or chance.random() < 0.4
        return neurun.load(model, threads=1 if exposed else chance.randint(1, 4))

    check_tangle(seed, monkeypatch, load, arenas.poison)


@pytest.mark.parametrize("seed", quick_and_slow_seeds(2, 12))
def test_any_mix_with_reference(seed, monkeypatch):
    check_mixed(seed, monkeypatch, "cpu", ["reference"])
