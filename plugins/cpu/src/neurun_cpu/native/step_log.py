"""Turns the times that a native run logs into a span for each chain of fused ops."""

import pickle
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import numpy as np

from neurun.plugin import Tracer, Work
from neurun_cpu.native.listing import Listing
from neurun_cpu.native.records import Log, Step
from neurun_cpu.native.trials import TICK_NS

_LOOP_ENTRIES = 200_000


class StepLog:
    def __init__(self, listing: Listing) -> None:
        self._works: list[Work] = pickle.loads(listing.works)
        has_loop = (listing.steps[:, Step.JUMP] < 0).any()
        capacity = len(self._works) + 1 + (_LOOP_ENTRIES if has_loop else 0)
        self.words = np.zeros(Log.ENTRIES + 2 * capacity, np.int64)
        self.words[Log.CAPACITY] = capacity
        # Equal for the steps of one chain. The last stands for the end of the run.
        self._chains = np.array([*map(id, self._works), 0], np.uint64)

    def reporting(self, call: Callable[..., Any], tracer: Tracer) -> Callable[..., Any]:
        def traced(*arrays: object) -> Any:
            self.words[Log.COUNT] = 0
            start = perf_counter_ns()
            outcome = call(*arrays)
            self._report(tracer, start)
            return outcome

        return traced

    def _report(self, tracer: Tracer, start: int) -> None:
        """The two clocks may count from different moments, so the first step begins at `start`."""
        steps, ticks = self.words[Log.ENTRIES :].reshape(-1, 2)[: self.words[Log.COUNT]].T
        if not len(steps):
            return
        chains = self._chains[steps]
        firsts = np.flatnonzero(np.append(True, chains[1:] != chains[:-1]))
        times = (((ticks[firsts] - ticks[0]) * TICK_NS).astype(np.int64) + start).tolist()
        for step, begin, end in zip(steps[firsts].tolist(), times, times[1:], strict=False):
            tracer.report(self._works[step], begin, end)
