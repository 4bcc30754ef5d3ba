"""Goes through a frame's steps, and follows their jumps."""

from enum import IntEnum

import numpy as np

from neurun_cpu.codegen.index import Index
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.native.pool import return_workers
from neurun_cpu.native.records import Base, Frame, Log, Step
from neurun_cpu.native.words import WORD, Routine, Symbol, python_api

_CYCLES_BETWEEN_SIGNAL_CHECKS = 250_000_000  # each waits for the GIL


class Outcome(IntEnum):
    DECLINED = 0
    DONE = 1
    INTERRUPTED = 2  # a signal's handler has raised


def sequence_routines(pool: Symbol) -> dict[str, Routine]:
    return {"run_steps": _run_steps(pool), "has_complaint": _has_complaint(), "log": _log()}


def _run_steps(pool: Symbol) -> Routine:
    """run_steps(frame, workers, python_thread) gives the workers back, and returns an outcome."""
    f = Routine(3)
    frame, borrowed, python_thread = f.inputs
    bases, (position, cycles, workers) = f.get(frame, Frame.BASES), f.variables(0, 0, 0)
    workers.store(borrowed.value)
    log = f.get(frame, Frame.LOG)
    with f.forever():
        here = _read(position)
        with f.when(~log.equals(0)):
            f.call("log", log, here)
        with f.when(here.equals(f.get(frame, Frame.STEP_COUNT))):
            return_workers(f, pool, _read(workers))
            f.give(1 - f.call("has_complaint", frame))
        with f.when(cycles.load() > _CYCLES_BETWEEN_SIGNAL_CHECKS):
            cycles.store(Index.of(f, 0).value)
            _check_signals(f, pool, workers, python_thread)
        step = f.get(frame, Frame.STEPS) + here * (len(Step) * WORD)
        f.call("run_step", step, bases, _read(workers))
        position.store((here + 1).value)
        cycles.store(cycles.load() + f.get(step, Step.CYCLES).value)
        jump = f.get(step, Step.JUMP)
        with f.when(~jump.equals(0)):
            with f.when(f.call("has_complaint", frame) > 0):  # what follows might never end
                return_workers(f, pool, _read(workers))
                f.give(Outcome.DECLINED)
            flag = f.get(bases, f.get(step, Step.UNLESS_BASE)) + f.get(step, Step.UNLESS_OFFSET)
            with f.when(~f.pointer(flag).view(np.bool_).load()):
                position.store((here + 1 + jump).value)
    return f


def _read(variable: Pointer) -> Index:
    return Index(variable.f, variable.load().name)


def _log() -> Routine:
    """log(log, position)"""
    f = Routine(2)
    log, position = f.inputs
    count = f.get(log, Log.COUNT)
    with f.when(count < f.get(log, Log.CAPACITY)):
        f.set(log, count * 2 + Log.ENTRIES, position)
        f.set(log, count * 2 + Log.ENTRIES + 1, f.call("now"))
        f.set(log, Log.COUNT, count + 1)
    f.give(0)
    return f


def _check_signals(f: Routine, pool: Symbol, workers: Pointer, python_thread: Index) -> None:
    """Lets Ctrl-C end a long run. A handler may run a model or fork, so it finds the pool free."""
    return_workers(f, pool, _read(workers))
    f.call(python_api("PyEval_RestoreThread"), python_thread)
    with f.when(f.call(python_api("PyErr_CheckSignals"), returns="i32") < 0):
        f.call(python_api("PyEval_SaveThread"))
        f.give(Outcome.INTERRUPTED)
    workers.store(f.call("borrow_workers", _read(workers)).value)
    f.call(python_api("PyEval_SaveThread"))


def _has_complaint() -> Routine:
    """has_complaint(frame)"""
    f = Routine(1)
    (frame,) = f.inputs
    complaints = f.get(f.get(frame, Frame.BASES), Base.COMPLAINTS)
    for i in f.range(0, f.get(frame, Frame.COMPLAINT_COUNT)):
        with f.when(~f.get(complaints, i).equals(0)):
            f.give(1)
    f.give(0)
    return f
