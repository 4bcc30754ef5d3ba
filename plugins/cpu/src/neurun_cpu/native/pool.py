"""Worker threads, shared by the whole process and lent to one run at a time.

Each worker has a mailbox. The caller posts a share of a step to each, does its own share, and then
takes back any that was not picked up; so a worker that is asleep, or has no core, delays nothing.
A worker spins briefly after its last job, since layers are microseconds apart, and then sleeps.
"""

import ctypes
import platform
import sys
from enum import IntEnum

from neurun_cpu.codegen.index import Index, Int, minimum
from neurun_cpu.codegen.value import Value
from neurun_cpu.native.records import Command, Step
from neurun_cpu.native.words import WORD, Routine, Symbol, library_function, python_api


class Pool(IntEnum):
    STARTED = 0  # workers
    LENT = 1  # workers that the current run uses; 0 if the pool is free


class Mailbox(IntEnum):
    STATE = 0
    STEP = 1
    BASES = 2
    SHARES = 3
    NUMBER = 4  # the worker's, from 1, which is also its share
    LOCK = 5  # held, except to wake the worker


class State(IntEnum):
    IDLE = 0
    POSTED = 1
    RUNNING = 2
    ASLEEP = 3


MAX_WORKERS = 255
_SLOT = 128  # bytes for each record; processors fetch cache lines in pairs
POOL_BYTES = (1 + MAX_WORKERS) * _SLOT
_SPINS = 4096  # about 0.1 ms


def pool_routines(pool: Symbol) -> dict[str, Routine]:
    """The routines for a pool at this address, which starts as POOL_BYTES of zeros."""
    return {
        "run_share": _run_share(),
        "await_change": _await_change(),
        "worker": _worker(pool),
        "borrow_workers": _borrow_workers(pool),
        "run_step": _run_step(pool),
        "await_worker": _await_worker(),
    }


def _run_share() -> Routine:
    """run_share(step, bases, share, shares)"""
    f = Routine(4)
    step, bases, share, shares = f.inputs
    bands, slices = f.get(step, Step.BANDS), f.get(step, Step.SLICES)

    def run_commands(band: Int, part: Int = 0, parts: Int = 1) -> None:
        for i in f.range(0, f.get(step, Step.COUNT)):
            command = f.get(step, Step.COMMANDS) + i * (len(Command) * WORD)
            function, units, arguments = (f.get(command, field) for field in Command)
            begin, end = _portion(units, part, parts)
            with f.when(end > begin):
                f.call(function, arguments, bases, begin, end, share, band)

    with f.when(bands > 0):
        for band in f.range(*_portion(bands, share, shares)):
            run_commands(band)
        f.give(0)
    with f.when(Index.of(f, shares * slices).equals(1)):  # dividing costs as much as a tiny kernel
        run_commands(0)
        f.give(0)
    for part in f.range(share * slices, (share + 1) * slices):
        run_commands(0, part, shares * slices)
    f.give(0)
    return f


def _portion(count: Index, part: Int, parts: Int) -> tuple[Int, Index]:
    if parts == 1:
        return 0, count
    begin, end = (Index.of(count.f, count * n + parts - 1) // parts for n in (part, part + 1))
    return begin, end


def _await_change() -> Routine:
    """await_change(mailbox, state) spins a while, and returns the state that it saw last."""
    f = Routine(2)
    mailbox, old = f.inputs
    for _ in f.range(0, _SPINS):
        state = f.acquire(mailbox, Mailbox.STATE)
        with f.when(~state.equals(old)):
            f.give(state)
        _pause(f)
    f.give(old)
    return f


def _worker(place: Symbol) -> Routine:
    """worker(mailbox) is a thread's whole life."""
    f = Routine(1)
    pool = f.address(place)
    (mailbox,) = f.inputs
    with f.forever():
        state = f.call("await_change", mailbox, State.IDLE)
        with (
            f.when(state.equals(State.POSTED)),
            f.when(_move(f, mailbox, State.POSTED, State.RUNNING)),
        ):
            fields = (Mailbox.STEP, Mailbox.BASES, Mailbox.NUMBER, Mailbox.SHARES)
            f.call("run_share", *(f.get(mailbox, field) for field in fields))
            f.release(mailbox, Mailbox.STATE, State.IDLE)
        with f.when(state.equals(State.IDLE)):
            for in_use in f.branches(
                f.acquire(pool, Pool.LENT) > f.get(mailbox, Mailbox.NUMBER) - 1
            ):
                if in_use:
                    _yield_core(f)
                else:
                    with f.when(_move(f, mailbox, State.IDLE, State.ASLEEP)):
                        f.call(python_api("PyThread_acquire_lock"), f.get(mailbox, Mailbox.LOCK), 1)
    return f


def _borrow_workers(place: Symbol) -> Routine:
    """borrow_workers(wanted) returns how many it got. The caller holds the GIL, and later calls
    `return_workers`."""
    f = Routine(1)
    pool = f.address(place)
    (wanted,) = f.inputs
    with f.when((wanted < 1) | ~f.change(pool, Pool.LENT, 0, wanted)):
        f.give(0)
    for number in f.range(f.get(pool, Pool.STARTED) + 1, wanted + 1):
        mailbox = number * _SLOT + pool
        lock = f.call(python_api("PyThread_allocate_lock"))
        with f.when(lock.equals(0)):
            _settle_for(f, pool, number - 1)
        f.call(python_api("PyThread_acquire_lock"), lock, 1)
        f.set(mailbox, Mailbox.LOCK, lock)
        f.set(mailbox, Mailbox.NUMBER, number)
        thread = f.call(
            python_api("PyThread_start_new_thread"), "ptrtoint (ptr @worker to i64)", mailbox
        )
        with f.when(thread.equals(-1)):
            f.call(python_api("PyThread_free_lock"), lock)
            _settle_for(f, pool, number - 1)
        f.set(pool, Pool.STARTED, number)
    f.give(wanted)
    return f


def return_workers(f: Routine, pool: Symbol, workers: Index) -> None:
    with f.when(workers > 0):
        f.release(f.address(pool), Pool.LENT, 0)


def _settle_for(f: Routine, pool: Index, workers: Int) -> None:
    f.release(pool, Pool.LENT, workers)
    f.give(workers)


def _run_step(place: Symbol) -> Routine:
    """run_step(step, bases, workers)"""
    f = Routine(3)
    pool = f.address(place)
    step, bases, workers = f.inputs
    shares = minimum(workers + 1, f.get(step, Step.THREADS))
    for number in f.range(1, shares):
        mailbox = number * _SLOT + pool
        for field, word in {
            Mailbox.STEP: step,
            Mailbox.BASES: bases,
            Mailbox.SHARES: shares,
        }.items():
            f.set(mailbox, field, word)
        with f.when(f.exchange(mailbox, Mailbox.STATE, State.POSTED).equals(State.ASLEEP)):
            f.call(python_api("PyThread_release_lock"), f.get(mailbox, Mailbox.LOCK))
    f.call("run_share", step, bases, 0, shares)
    for number in f.range(1, shares):
        mailbox = number * _SLOT + pool
        posted = f.acquire(mailbox, Mailbox.STATE).equals(State.POSTED)
        with f.when(posted), f.when(_move(f, mailbox, State.POSTED, State.IDLE)):
            f.call("run_share", step, bases, number, shares)
    for number in f.range(1, shares):
        f.call("await_worker", number * _SLOT + pool)
    f.give(0)
    return f


def _await_worker() -> Routine:
    """await_worker(mailbox)"""
    f = Routine(1)
    with f.forever():
        with f.when(~f.call("await_change", f.inputs[0], State.RUNNING).equals(State.RUNNING)):
            f.give(0)
        _yield_core(f)
    return f


def _move(f: Routine, mailbox: Int, old: State, new: State) -> Value:
    return f.change(mailbox, Mailbox.STATE, old, new)


def _pause(f: Routine) -> None:
    if platform.machine().lower() in ("x86_64", "amd64"):
        f.declarations.add("declare void @llvm.x86.sse2.pause()")
        f.do("call void @llvm.x86.sse2.pause()")
    elif platform.machine().lower() in ("aarch64", "arm64"):
        f.declarations.add("declare void @llvm.aarch64.isb(i32)")
        f.do("call void @llvm.aarch64.isb(i32 15)")  # `yield` takes no time at all


def _yield_core(f: Routine) -> None:
    if sys.platform == "win32":
        f.call(library_function(ctypes.windll.kernel32, "SwitchToThread"))
    else:
        f.call(library_function(ctypes.CDLL(None), "sched_yield"))
