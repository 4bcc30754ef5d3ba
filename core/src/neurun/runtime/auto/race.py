"""Finds the candidates, and races them from end to end."""

import logging
import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from neurun.compiler.plan import RunRegion, Transfer
from neurun.errors import Error
from neurun.ir import Graph
from neurun.runtime.auto.search import Option, quickest_path
from neurun.runtime.auto.segments import cut_segments
from neurun.runtime.auto.timing import FAR_BEHIND, Copies, Timer, clock
from neurun.runtime.auto.trials import Trials

logger = logging.getLogger(__name__)

_TOO_QUICK = 20e-6  # seconds: less than it takes to hand work to a device and wait for it
_PATIENCE = 0.3  # seconds to spend on a backend before it can be given up
_CHEAP = 0.01  # seconds: a run this short is timed again however far behind it seems
_NEAR_TIE = 1.05
_ROUNDS = 5


class Verdict(NamedTuple):
    choice: Sequence[str]
    report: str


def race(trials: Trials) -> Verdict:
    """The simplest of the quickest: the first backend, then the others, then a mix."""
    graph, first = trials.graph, trials.backends[0]
    choices: dict[str, Sequence[str]] = {}
    timers: dict[str, Timer] = {}
    notes: dict[str, str] = {}

    def best() -> float:
        return min((timer.seconds for timer in timers.values()), default=math.inf)

    def enter(name: str, choice: Sequence[str]) -> None:
        if started := trials.start(graph, choice):
            choices[name], timers[name] = choice, started[1]
            started[1].burst(best())
        else:
            notes[name] = "could not be timed"

    singles = {trials.outcome(graph, _all(graph, x)): x for x in reversed(trials.backends)}
    names = [name for name in trials.backends if name in singles.values()]
    if len(names) == 1:
        return Verdict(_all(graph, first), f"auto chose {first}: no other places an op elsewhere")
    enter(first, _all(graph, first))
    if best() < _TOO_QUICK:
        notes = dict.fromkeys(names[1:], "not tried on so little work")
    else:
        survey = _Survey(trials)
        for name in names:
            if not survey.time(name, best()):
                notes[name] = "given up as far slower"
            elif name != first:
                enter(name, _all(graph, name))
        if (mix := survey.best_mix()) and trials.outcome(graph, mix) not in singles:
            enter(f"a mix ({' > '.join(name for name, _ in groupby(mix))})", mix)

    for _ in range(_ROUNDS):  # in turns, so that a passing load on the machine slows all alike
        close = [timer for timer in timers.values() if timer.seconds < max(2 * best(), _CHEAP)]
        for timer in close if len(close) > 1 else ():
            timer.burst()
    winner = next((name for name, x in timers.items() if x.seconds <= _NEAR_TIE * best()), first)
    times = [f"{name} {timer.seconds * 1000:.3f} ms" for name, timer in timers.items()]
    report = "; ".join([*times, *map(" ".join, notes.items())])
    return Verdict(choices.get(winner, _all(graph, first)), f"auto chose {winner}: {report}")


def _all(graph: Graph, backend: str) -> list[str]:
    return [backend] * len(graph.nodes)


class _Survey:
    """The times of the segments, on one backend after another."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        segments = cut_segments(trials.graph, trials.takers)
        self._segments = segments if len(segments) > 1 else []
        self._options: list[dict[object, Option]] = [{} for _ in self._segments]  # by outcome
        self._copies = Copies()

    def time(self, backend: str, to_beat: float) -> bool:
        """Whether the backend may beat that alone. It is cut short if it wins no segment either."""
        began, total, has_won = clock(), 0.0, False
        for segment, options in zip(self._segments, self._options, strict=True):
            outcome = self._trials.outcome(segment, _all(segment, backend))
            rival = min((option.seconds for option in options.values()), default=math.inf)
            if outcome not in options and (option := self._option(segment, backend, rival)):
                options[outcome] = option
                has_won |= option.seconds < rival
            total += options[outcome].seconds if outcome in options else 0
            if total > FAR_BEHIND * to_beat and not has_won and clock() > began + _PATIENCE:
                break
        return backend == self._trials.backends[0] or total <= FAR_BEHIND * to_beat

    def _option(self, segment: Graph, backend: str, rival: float) -> Option | None:
        if not (started := self._trials.start(segment, _all(segment, backend))):
            return None
        (plan, timer), inputs, outputs = started, set(segment.inputs), set(segment.outputs)
        runs = [step for step in plan.steps if isinstance(step, RunRegion)]
        reads = [(x, run.memory) for run in runs for x in run.region.inputs if x in inputs]
        writes = [(x, run.memory) for run in runs for x in run.region.outputs if x in outputs]
        try:
            copying = sum(
                self._copies.seconds(step.memory, step.operand, step.to_host)
                for step in plan.steps
                if isinstance(step, Transfer)
                and step.operand in (outputs if step.to_host else inputs)
            )
        except Error as error:
            logger.info("auto cannot time %s: %s", backend, error)
            return None
        return Option(backend, max(timer.burst(rival + copying) - copying, 0), reads, writes)

    def best_mix(self) -> list[str] | None:
        """A segment that could not be timed anywhere stays with the first backend."""
        trials = self._trials
        untimed = [Option(trials.backends[0], 0, (), ())]
        options = [list(x.values()) or untimed for x in self._options]
        path = quickest_path(
            options, set(trials.graph.outputs), trials.parallel, self._copies.seconds
        )
        return [
            x for name, part in zip(path, self._segments, strict=True) for x in _all(part, name)
        ]
