"""What the suite finds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from textwrap import fill, indent

from neurun.testing.case import Case

_MOST_SHOWN = 5


class FaultKind(Enum):
    WRONG_RESULT = "wrong result"
    OVERRUN = "write outside a buffer"
    OUT_OF_BOUNDS_READ = "read outside a buffer"
    UNWRITTEN_OUTPUT = "unwritten output"
    CHANGED_INPUT = "changed input"
    STALE_BUFFER = "stale buffer"
    LEFTOVER_STATE = "leftover state"
    SHARED_BETWEEN_CALLERS = "memory shared between callers"
    RAISED = "exception"
    TAKES_NOTHING = "takes nothing"


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    detail: str
    case: Case | None = None

    def __str__(self) -> str:
        where = f" in case {self.case}" if self.case else ""
        return f"{self.kind.value}{where}\n{indent(self.detail, '  ')}"


@dataclass
class Coverage:
    """Pairs of an op's name and a type. A pair is taken if any case of it is."""

    offered: set[tuple[str, str]] = field(default_factory=set)
    taken: set[tuple[str, str]] = field(default_factory=set)
    cases: int = 0  # how many have a node that the backend takes

    def include(self, other: "Coverage") -> None:
        self.offered |= other.offered
        self.taken |= other.taken
        self.cases += other.cases

    @property
    def ops(self) -> dict[str, list[str]]:
        """The types taken, for each op that is taken."""
        types: dict[str, list[str]] = {}
        for op, type in sorted(self.taken):
            types.setdefault(op, []).append(type)
        return types

    def __str__(self) -> str:
        ops, types = ({pair[i] for pair in self.offered} for i in (0, 1))
        taken_ops, taken_types = ({pair[i] for pair in self.taken} for i in (0, 1))
        total = (
            f"{len(taken_ops)} of {len(ops)} ops, {len(taken_types)} of {len(types)} types, "
            f"{len(self.taken)} of {len(self.offered)} pairs of the two, in {self.cases} cases"
        )
        lists = [_listed("ops", taken_ops, ops), _listed("types", taken_types, types)]
        return "\n".join([total, *filter(None, lists)])


def _listed(title: str, taken: set[str], offered: set[str]) -> str:
    """Whichever is shorter: those taken, or the others."""
    if not taken or taken == offered:
        return ""
    left = offered - taken
    start, names = ("all but ", left) if len(left) < len(taken) else ("", taken)
    text = f"{title}: {start}{', '.join(sorted(names))}"
    return fill(text, 100, initial_indent="  ", subsequent_indent="    ")


@dataclass
class Report:
    backend: str
    faults: list[Fault] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    reason: str = ""  # for the first case that the backend rejects

    def __str__(self) -> str:
        lines = [f"backend {self.backend!r} takes {self.coverage}"]
        lines += (
            [f"faults: {len(self.faults)}\n", listing(self.faults)]
            if self.faults
            else ["no faults"]
        )
        return "\n".join(lines)


def listing(faults: Iterable[Fault]) -> str:
    """The first few in full, the others by id, and how to get a case."""
    faults = list(faults)
    parts = list(map(str, faults[:_MOST_SHOWN]))
    if others := [f"{x.case.id} ({x.kind.value})" for x in faults[_MOST_SHOWN:] if x.case]:
        parts.append(fill(f"and {len(others)} more: {', '.join(others)}", 100, max_lines=10))
    if case := next((fault.case for fault in faults if fault.case), None):
        parts.append(
            f"To reproduce one: (case,) = neurun.testing.cases({case.id!r}); "
            "load case.graph, and run it on case.feeds."
        )
    return "\n\n".join(parts)
