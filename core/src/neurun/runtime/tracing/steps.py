"""Puts a timer round each step of a plan."""

from collections.abc import Callable, Sequence
from time import perf_counter_ns

from neurun.compiler.plan import HOST, RunRegion, Step, Transfer
from neurun.plugin import Work
from neurun.plugin.discovery import CORE
from neurun.runtime.tracing.spans import StepTracer

Functions = Sequence[Callable[[], object]]


def timed(step: Step, functions: Functions, tracer: StepTracer) -> Functions:
    """It waits for a device after each step, as otherwise it would time only the queueing."""
    if isinstance(step, RunRegion):
        kind, work = "region" if step.backend == CORE else "op", Work.of(step.region.nodes)
    elif isinstance(step, Transfer):
        info, way = step.operand.info, "out" if step.to_host else "in"
        kind, work = "copy", Work(f"copy {way}", shape=info.shape, nbytes=info.nbytes)
    else:
        return functions
    if step.memory is not HOST:
        functions = [*functions, step.memory.synchronize]

    def run() -> None:
        start = perf_counter_ns()
        try:
            for function in functions:
                function()
        finally:
            end, reports, tracer.reports = perf_counter_ns(), tracer.reports, []
            if recording := tracer.recording:
                recording.add("region" if reports else kind, step.backend, work, start, end)
                for part, *times in reports:
                    first, last = (min(max(int(time), start), end) for time in times)
                    recording.add("op", step.backend, part, first, max(first, last))

    return [run]
