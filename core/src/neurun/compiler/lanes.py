"""Which steps the `parallel` executor may run at the same time.

A lane is the steps of one backend, its copies included. They run in order, on one thread.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from neurun.compiler.plan import HOST, RunRegion, Schedule, Step, Transfer, Wait, memory_of
from neurun.ir import Operand
from neurun.plugin import StageGenerator, TensorBuilder
from neurun.plugin.discovery import CORE, CUSTOM


def lanes_of(generators: Mapping[str, StageGenerator]) -> dict[str, str]:
    """Each backend's lane. Those that share a memory share one, as do loops and custom kernels."""
    owners = {memory_of(x): name for name, x in generators.items() if memory_of(x) is not HOST}
    return {name: owners.get(memory_of(x), name) for name, x in generators.items()} | {CORE: CUSTOM}


def schedule(steps: Sequence[Step], backend_lanes: Mapping[str, str]) -> Schedule | None:
    """None if no two regions can overlap."""
    lanes = [backend_lanes[step.backend] for step in steps]
    members = defaultdict[str, list[int]](list)
    nothing = dict.fromkeys(lanes, -1)
    follows: list[dict[str, int]] = []  # for each step, the last in each lane that is over with it
    awaited = []
    for i, (lane, sources) in enumerate(zip(lanes, _sources(steps), strict=True)):
        known = follows[members[lane][-1]] if members[lane] else nothing
        new = [source for source in sources if source > known[lanes[source]]]
        for source in new:
            known = {other: max(last, follows[source][other]) for other, last in known.items()}
        awaited.append(tuple(new))
        follows.append(known | {lane: i})
        members[lane].append(i)

    regions = [i for i, step in enumerate(steps) if isinstance(step, RunRegion)]
    if all(follows[second][lanes[first]] >= first for first, second in pairwise(regions)):
        return None

    def horizon(i: int) -> int:
        counts = (bisect_left(x, i, key=lambda j: follows[j][lanes[i]]) for x in members.values())
        return max([i, *(x[n - 1] for x, n in zip(members.values(), counts, strict=True) if n)])

    first_custom = sorted(members, key=lambda lane: lane != CUSTOM)
    return Schedule([members[x] for x in first_custom], awaited, [*map(horizon, range(len(steps)))])


def _sources(steps: Sequence[Step]) -> list[set[int]]:
    """For each step, those after which the host holds what it reads there."""
    ready: dict[Operand, int] = {}
    arriving = defaultdict[TensorBuilder, list[Operand]](list)
    sources = []
    for i, step in enumerate(steps):
        reads: Sequence[Operand] = ()
        if isinstance(step, Wait):
            ready.update(dict.fromkeys(arriving.pop(step.memory, ()), i))
        elif isinstance(step, Transfer) and step.to_host:
            arriving[step.memory].append(step.operand)
        elif isinstance(step, Transfer):
            reads = [step.operand]
        elif step.memory is HOST:
            reads = step.region.inputs
            ready.update(dict.fromkeys(step.region.outputs, i))
        sources.append({ready[x] for x in reads if x in ready})
    return sources
