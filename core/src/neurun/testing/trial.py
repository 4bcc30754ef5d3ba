"""Runs one case on a backend in every way that can show a fault, and works out which it is."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, wait
from threading import Barrier
from typing import NamedTuple

from neurun.ir import Array
from neurun.runtime.program import Program
from neurun.runtime.session import Session
from neurun.testing.case import Case
from neurun.testing.comparison import (
    HYBRID_CELL_ERROR,
    RELATIVE_ERROR,
    difference,
    first,
    tolerance,
)
from neurun.testing.guards import FILLS, Guarded
from neurun.testing.report import Fault, FaultKind

CALLERS = 3


class Found(Exception):
    """Ends a trial at its first fault."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class _Run(NamedTuple):
    results: list[Array]
    outputs: list[Guarded]


class Trial:
    """Feeds go by number. With state, each run is of two steps, from a reset."""

    def __init__(self, case: Case, reference: Program, load: Callable[[], Session]) -> None:
        self._case, self._load = case, load
        has_state = bool(reference.variables)
        self._steps = 2 if has_state else 1
        self._feeds = [case.other_feeds(number) for number in range(CALLERS)]
        self._constants = [operand.constant.copy() for operand in case.constants]
        judge = Session(reference)
        self._expected = [self._plain_run(judge, number) for number in range(CALLERS)]
        self._names = [
            f"output {i}" + f" of step {step + 1}" * has_state
            for step in range(self._steps)
            for i in range(len(judge.outputs))
        ]
        infos = judge.outputs * self._steps
        relative = HYBRID_CELL_ERROR if has_state and case.type == "hybrid" else RELATIVE_ERROR
        self._tolerances = [
            tolerance(info, results, relative)
            for info, *results in zip(infos, *self._expected, strict=True)
        ]
        self._buffers: list[Guarded] = []  # a backend with a stale pointer must not crash

    def run(self, callers: Executor) -> None:
        session = self._load()
        for number, fill in [(0, FILLS[0]), (0, FILLS[1]), (1, FILLS[0])]:
            run = self._guarded_run(session, number, fill, fill)
            if wrong := self._wrong(run.results, self._expected[number]):
                kind, cause = self._diagnosis(run, number, fill)
                raise self._found(kind, wrong + cause, number)
        if wrong := self._wrong(self._plain_run(session, 2), self._expected[2]):
            is_new = self._wrong(self._plain_run(self._load(), 2), self._expected[2]) is None
            kind = FaultKind.LEFTOVER_STATE if is_new else FaultKind.WRONG_RESULT
            raise self._found(kind, wrong, 2)
        self._run_concurrently(session, callers)

    def _plain_run(self, session: Session, number: int) -> list[Array]:
        if self._steps > 1:
            session.reset()
        feeds = [feed.copy() for feed in self._feeds[number]]
        return [result for _ in range(self._steps) for result in session.run(*feeds)]

    def _guarded_run(
        self, session: Session, number: int, input_fill: int, output_fill: int
    ) -> _Run:
        feeds, count = self._feeds[number], len(session.outputs)
        inputs = [Guarded(f"input {i}", feed, input_fill) for i, feed in enumerate(feeds)]
        for buffer, feed in zip(inputs, feeds, strict=True):
            buffer.array[...] = feed
        expected = zip(self._names, self._expected[number], strict=True)
        outputs = [Guarded(name, like, output_fill) for name, like in expected]
        self._buffers += inputs + outputs
        session.reset()
        results = []
        for start in range(0, len(outputs), count):
            arrays = [buffer.array for buffer in outputs[start : start + count]]
            bound = session.bind([buffer.array for buffer in inputs], arrays)
            bound.run()
            results += [tensor.buffer for tensor in bound.outputs]
        for buffer in inputs + outputs:
            if overrun := buffer.overrun():
                raise self._found(FaultKind.OVERRUN, overrun, number)
        read_only = [(x.name, x.array) for x in inputs]
        read_only += [(f"constant {x}", x.constant) for x in self._case.constants]
        for (name, array), original in zip(read_only, feeds + self._constants, strict=True):
            if change := difference(array, original, 0):
                raise self._found(FaultKind.CHANGED_INPUT, f"{name} {change}", number)
        return _Run(results, outputs)

    def _diagnosis(self, run: _Run, number: int, fill: int) -> tuple[FaultKind, str]:
        """Tries new sessions, changing one thing at a time."""
        (other,) = set(FILLS) - {fill}
        same, other_input, other_output = (
            self._guarded_run(self._load(), number, *fills)
            for fills in [(fill, fill), (other, fill), (fill, other)]
        )
        if not self._wrong(same.results, self._expected[number]):
            is_unwritten = any(x.array.size and x.untouched().all() for x in run.outputs)
            if is_unwritten or not self._wrong(run.results, self._expected[0]):
                return FaultKind.STALE_BUFFER, "; it used the array of an earlier run"
            return FaultKind.LEFTOVER_STATE, "; the first run of a session gets this right"
        for one, another in zip(same.outputs, other_output.outputs, strict=True):
            if (unwritten := one.untouched() & another.untouched()).any():
                where = f"; {one.name} is never written at {list(first(unwritten))}"
                return FaultKind.UNWRITTEN_OUTPUT, where
        if self._wrong(other_input.results, same.results):
            return (
                FaultKind.OUT_OF_BOUNDS_READ,
                "; it depends on the bytes round an input, or its alignment",
            )
        if self._wrong(other_output.results, same.results):
            return FaultKind.UNWRITTEN_OUTPUT, "; it depends on what the output held before"
        return FaultKind.WRONG_RESULT, ""

    def _run_concurrently(self, session: Session, callers: Executor) -> None:
        start = Barrier(CALLERS)
        runs = 40 if self._case.seed == 1 else 2  # a race takes many tries, but not many cases

        def call(session: Session, number: int) -> list[list[Array]]:
            start.wait()
            return [self._plain_run(session, number) for _ in range(runs)]

        # Runs that share state take turns, and clones share all but the state.
        sessions = [session.clone() if self._steps > 1 else session for _ in range(CALLERS)]
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-6)  # or a caller would finish before Python let the next begin
        try:
            calls = [callers.submit(call, x, number) for number, x in enumerate(sessions)]
            wait(calls)
        finally:
            sys.setswitchinterval(interval)
        for number, finished in enumerate(calls):
            for results in finished.result():
                if wrong := self._wrong(results, self._expected[number]):
                    detail = f"{wrong}, with {CALLERS} callers at once"
                    raise self._found(FaultKind.SHARED_BETWEEN_CALLERS, detail, number)

    def _wrong(self, results: Sequence[Array], expected: Sequence[Array]) -> str | None:
        differences = map(difference, results, expected, self._tolerances)
        named = zip(self._names, differences, strict=True)
        return next((f"{name} {text}" for name, text in named if text), None)

    def _found(self, kind: FaultKind, detail: str, number: int) -> Found:
        feeds = f"on case.other_feeds({number}), " if number else ""
        return Found(Fault(kind, feeds + detail, self._case))
