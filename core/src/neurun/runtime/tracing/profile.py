"""What `Runner.profile` returns."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurun.ir import Shape
from neurun.plugin.tracer import Within
from neurun.runtime.tracing.chrome import TraceFile
from neurun.runtime.tracing.spans import Span, label


@dataclass(frozen=True)
class OpTime:
    """What an op, a fused group or a copy takes in one run, over all its calls."""

    name: str
    ops: tuple[int, ...]
    within: Within
    backend: str
    shape: Shape | None  # in its last call
    calls: int
    seconds: float
    multiply_adds: int
    nbytes: int

    @property
    def label(self) -> str:
        return label(self.within, self.ops)


@dataclass(frozen=True, repr=False)
class Profile:
    runs: Sequence[Sequence[Span]]  # each by start, and so with its "run" span first

    @property
    def spans(self) -> list[Span]:
        return [span for run in self.runs for span in run]

    @property
    def seconds(self) -> float:
        """Of the median run, with the timers' own cost."""
        return float(np.median([run[0].duration_ns for run in self.runs])) / 1e9

    def by_op(self) -> list[OpTime]:
        """Medians over the runs, in running order."""
        sums = defaultdict[object, list[list[int]]](lambda: [[0, 0, 0, 0] for _ in self.runs])
        last: dict[object, Span] = {}
        for number, run in enumerate(self.runs):
            for x in run:
                if x.kind in ("op", "copy"):
                    key: object = x.name, x.ops, x.within, x.backend
                    last[key] = x
                    for i, amount in enumerate((1, x.duration_ns, x.multiply_adds, x.nbytes)):
                        sums[key][number][i] += amount
        times = []
        for key, x in last.items():
            calls, nanoseconds, *work = map(round, np.median(sums[key], axis=0).tolist())
            what = x.name, x.ops, x.within, x.backend, x.shape
            times.append(OpTime(*what, calls, nanoseconds / 1e9, *work))
        return times

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a Chrome trace."""
        with closing(TraceFile(Path(os.path.realpath(path)))) as file:
            for run in self.runs:
                file.add(run)

    def __repr__(self) -> str:
        return f"<Profile of {len(self.runs)} runs, of {self.seconds * 1e3:.3g} ms each>"
