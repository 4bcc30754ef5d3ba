"""Stretches of time, and the list of them that one run fills."""

from __future__ import annotations

from dataclasses import dataclass, field
from threading import get_native_id
from time import perf_counter_ns
from typing import NamedTuple

from neurun.ir import Shape
from neurun.plugin import Tracer, Work
from neurun.plugin.tracer import Within

MAX_SPANS = 100_000  # of the ops in one run's loops


class Span(NamedTuple):
    """The spans of one thread nest: a run holds regions and copies, and a region holds ops."""

    kind: str  # "load", "compile", "run", "region", "op" or "copy"
    backend: str
    start_ns: int  # by `time.perf_counter_ns`
    duration_ns: int
    thread: int
    # The rest is a Work.
    name: str
    ops: tuple[int, ...]
    within: Within
    shape: Shape | None
    multiply_adds: int
    nbytes: int

    @property
    def label(self) -> str:
        return label(self.within, self.ops)


def label(within: Within, ops: tuple[int, ...]) -> str:
    """Ops as `explain` numbers them: "4,5", "0-9" or "3.body.1"."""
    is_range = len(ops) > 2 and ops == tuple(range(ops[0], ops[0] + len(ops)))
    own = f"{ops[0]}-{ops[-1]}" if is_range else ",".join(map(str, ops))
    return ".".join([*map(str, within), own])


@dataclass(frozen=True)
class Recording:
    """One run's spans, as one of its graphs adds to them."""

    spans: list[Span] = field(default_factory=list)
    within: Within = ()

    def add(self, kind: str, backend: str, work: Work, start: int, end: int | None = None) -> None:
        """Without `end`, the span ends now."""
        duration = (perf_counter_ns() if end is None else end) - start
        if self.within or work.within:
            if len(self.spans) >= MAX_SPANS:
                return
            work = work._replace(within=self.within + work.within)
        self.spans.append(Span(kind, backend, start, duration, get_native_id(), *work))

    def in_order(self) -> list[Span]:
        """By start, and each span before those inside it."""
        return sorted(self.spans, key=lambda span: (span.start_ns, -span.duration_ns))

    def inside(self, index: int, graph: str) -> Recording:
        return Recording(self.spans, (*self.within, index, graph))


class StepTracer(Tracer):
    """Holds a stage's reports until its step is over, which keeps them cheap."""

    recording: Recording | None = None

    def __init__(self) -> None:
        self.reports: list[tuple[Work, int, int]] = []

    def report(self, work: Work, start_ns: int, end_ns: int) -> None:
        if len(self.reports) < MAX_SPANS:
            self.reports.append((work, start_ns, end_ns))
