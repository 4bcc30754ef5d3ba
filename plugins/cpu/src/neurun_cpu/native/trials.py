"""Finds out, by timing a few runs each way, whether a small region gains from threads.

No estimate can tell: handing data to another core costs several times more between some pairs of
cores than between others, and the system moves threads about. Results are the same either way.
"""

import ctypes
import sys
import time

import numpy as np

from neurun_cpu.codegen.index import Index, minimum
from neurun_cpu.native.records import Frame, Trial
from neurun_cpu.native.words import WORD, Routine, library_function

_PERIOD = 1024  # runs
_RUNS_EACH_WAY = 6  # enough to wake the workers and to warm the caches
_NEVER = 2**62
# Of `now`. Windows counts as `perf_counter` does there.
TICK_NS = time.get_clock_info("perf_counter").resolution * 1e9 if sys.platform == "win32" else 1


def trial_routines() -> dict[str, Routine]:
    return {"begin_trial": _begin_trial(), "end_trial": _end_trial(), "now": _now()}


def _phase(f: Routine, trial: Index) -> Index:
    """0: this run is timed the preferred way; 1: the other way; more: it is not timed."""
    return Index.of(f, f.get(trial, Trial.RUNS) % _PERIOD) // _RUNS_EACH_WAY


def _begin_trial() -> Routine:
    """begin_trial(frame) returns how many workers this run should ask for."""
    f = Routine(1)
    trial, workers = f.get(f.inputs[0], Frame.TRIAL), f.get(f.inputs[0], Frame.THREADS) - 1
    with f.when(trial.equals(0)):
        f.give(workers)
    phase, alone = _phase(f, trial), f.get(trial, Trial.PREFERS_ALONE)
    with f.when(phase < 2):
        f.set(trial, Trial.START, f.call("now"))
    with f.when(phase.equals(1)):
        f.give(workers * alone)
    f.give(workers * (1 - alone))
    return f


def _end_trial() -> Routine:
    """end_trial(frame)"""
    f = Routine(1)
    trial = f.get(f.inputs[0], Frame.TRIAL)
    with f.when(trial.equals(0)):
        f.give(0)
    phase, runs = _phase(f, trial), f.get(trial, Trial.RUNS)
    f.set(trial, Trial.RUNS, runs + 1)
    with f.when(phase < 2):
        best = trial + (phase + Trial.BEST_PREFERRED) * WORD
        with f.when(Index.of(f, runs % _PERIOD % _RUNS_EACH_WAY).equals(0)):
            f.set(best, 0, _NEVER)
        f.set(best, 0, minimum(f.get(best), f.call("now") - f.get(trial, Trial.START)))
    is_over = Index.of(f, runs % _PERIOD).equals(2 * _RUNS_EACH_WAY - 1)
    with f.when(is_over & (f.get(trial, Trial.BEST_OTHER) < f.get(trial, Trial.BEST_PREFERRED))):
        f.set(trial, Trial.PREFERS_ALONE, 1 - f.get(trial, Trial.PREFERS_ALONE))
    f.give(0)
    return f


def _now() -> Routine:
    """now() returns the time, in ticks."""
    f = Routine(0)
    words = Index(f, f.emit(f"ptrtoint ptr {f.scratch(np.int64, 2)} to i64"))
    if sys.platform == "win32":
        f.call(library_function(ctypes.windll.kernel32, "QueryPerformanceCounter"), words)
        f.give(f.get(words))
    else:
        f.call(library_function(ctypes.CDLL(None), "clock_gettime"), time.CLOCK_MONOTONIC, words)
        f.give(f.get(words) * 10**9 + f.get(words, 1))
    return f
