"""Runs each lane of a plan on a thread of its own, which lasts for that run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from threading import Lock, Thread

from neurun.compiler.plan import Plan, RunRegion, Schedule, Step
from neurun.errors import blamed_on
from neurun.ir import Graph, ops
from neurun.plugin.discovery import CORE, CUSTOM
from neurun.runtime.executor import BoundStep, LinearExecutor, drain


def new_executor(plan: Plan, is_traced: bool = False) -> LinearExecutor:
    if plan.schedule:
        return ParallelExecutor(plan, plan.schedule, is_traced)
    return LinearExecutor(plan, is_traced)


class ParallelExecutor(LinearExecutor):
    """The caller's thread takes the first lane, so custom kernels and loops stay on it."""

    def __init__(self, plan: Plan, schedule: Schedule, is_traced: bool) -> None:
        super().__init__(plan, is_traced)
        self._schedule = schedule = _with_loops_first(schedule, plan.steps)
        self._signalling = {i for steps in schedule.awaited for i in steps}
        self._signalling.update(lane[-1] for lane in schedule.lanes)

    def _run_steps(self) -> None:
        run = _Run(self._plan, self._schedule, self._steps, self._signalling)
        run.arrays = [tensor.buffer for tensor in self._borrowers]
        self.is_reusable = False  # and stays so if a second Ctrl-C leaves a step running
        try:
            run.spread()
        finally:
            run.finish()
            self.is_reusable = True
        if run.failures:
            first = min(run.failures)
            with blamed_on(self._steps[first][0]):
                raise run.failures.pop(first)


def _with_loops_first(schedule: Schedule, steps: Sequence[Step]) -> Schedule:
    """Only the caller's thread can get Ctrl-C, so it takes each lane that might never end."""
    own, others = list[int](), list[Sequence[int]]()
    for lane in schedule.lanes:
        if any(_needs_caller(steps[i]) for i in lane):
            own += lane
        else:
            others.append(lane)
    return replace(schedule, lanes=[sorted(own), *others]) if own else schedule


def _needs_caller(step: Step) -> bool:
    return isinstance(step, RunRegion) and (
        step.backend in (CORE, CUSTOM) or _has_loop(step.region)
    )


def _has_loop(graph: Graph) -> bool:
    flows = [node.op for node in graph.nodes if isinstance(node.op, ops.ControlFlow)]
    return any(isinstance(x, ops.While) or any(map(_has_loop, x.subgraphs.values())) for x in flows)


class _Run:
    """It waits on bare locks: unlike a Condition, those stay sound when Ctrl-C interrupts them."""

    arrays: object  # the caller's, kept alive for as long as any lane is running

    def __init__(
        self, plan: Plan, schedule: Schedule, steps: Sequence[BoundStep], signalling: set[int]
    ) -> None:
        self._plan, self._schedule, self._steps = plan, schedule, steps
        self._gates = {i: Lock() for i in signalling}  # each is held until its step is over
        for gate in self._gates.values():
            gate.acquire()
        self._shut = dict(self._gates)
        self._helpers: list[tuple[Thread, Lock]] = []
        self._stopped = False
        self.failures: dict[int, BaseException] = {}

    def spread(self) -> None:
        own, *others = self._schedule.lanes
        for lane in others:
            at_work = Lock()
            thread = Thread(target=self._help, args=(lane, at_work), name="neurun", daemon=True)
            self._helpers.append((thread, at_work))
            try:
                thread.start()
            except RuntimeError:  # no thread is to be had, as while Python exits
                own = sorted([*own, *lane])
        self._work(own)
        for lane in others:
            self._await(lane[-1])

    def finish(self) -> None:
        self._stop()
        for thread, at_work in self._helpers:
            with at_work:  # a thread that has yet to start will do nothing
                pass
            if thread.is_alive():
                thread.join()

    def _help(self, lane: Sequence[int], at_work: Lock) -> None:
        with at_work:
            self._work(lane)

    def _work(self, lane: Sequence[int]) -> None:
        i = lane[0]
        try:
            for i in lane:
                for earlier in self._schedule.awaited[i]:
                    self._await(earlier)
                if self._stopped:
                    break
                for function in self._steps[i][1]:
                    function()
                self._open(i)
            else:
                return
        except BaseException as error:
            self.failures[i if isinstance(error, Exception) else -1] = error  # Ctrl-C comes first
            self._stop()
        drain(self._plan.steps[i] for i in lane)

    def _await(self, step: int) -> None:
        with self._gates[step]:
            pass

    def _open(self, step: int) -> None:
        if gate := self._shut.pop(step, None):
            gate.release()

    def _stop(self) -> None:
        self._stopped = True
        for step in self._gates:
            self._open(step)
