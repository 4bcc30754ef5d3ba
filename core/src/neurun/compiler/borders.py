"""Gets the tensors that cross between regions to where they are read, and finds room for them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from neurun.compiler.plan import HOST, RunRegion, Step, Transfer, Wait
from neurun.ir import STRING, Graph, Operand
from neurun.limits import check_memory
from neurun.plugin import Lifetime, MemoryPlan, TensorBuilder, plan_memory


def add_transfers(graph: Graph, runs: Sequence[RunRegion], prompt_waits: bool) -> list[Step]:
    """Copies go through the host, and each tensor is copied to each memory at most once.

    A copy to the host is waited for just before it is read. With `prompt_waits` that is done at
    once, so that another thread can read it while the backend goes on to its next region.
    """
    readers = defaultdict[Operand, set[TensorBuilder]](set)
    for run in runs:
        for operand in run.region.inputs:
            readers[operand].add(run.memory)
    results = set(graph.outputs)
    steps: list[Step] = []
    held = set[tuple[TensorBuilder, Operand]]()
    busy: dict[TensorBuilder, Wait] = {}
    arriving = defaultdict[TensorBuilder, set[Operand]](set)  # on the host

    def wait_for(operands: Sequence[Operand]) -> None:
        for memory in [x for x in busy if not arriving[x].isdisjoint(operands)]:
            steps.append(busy.pop(memory))
            del arriving[memory]

    for run in runs:
        backend, memory, outputs = run.backend, run.memory, run.region.outputs
        from_host = [x for x in run.region.inputs if (memory, x) not in held]
        wait_for(from_host)
        if memory is HOST:
            steps.append(run)
            continue
        steps += [Transfer(backend, memory, x, to_host=False) for x in from_host]
        steps.append(run)
        held.update((memory, x) for x in (*from_host, *outputs))
        wanted = [x for x in outputs if readers[x] - {memory}]
        to_host = dict.fromkeys([*wanted, *(x for x in outputs if x in results)])
        steps += [Transfer(backend, memory, x, to_host=True) for x in to_host]
        arriving[memory].update(to_host)
        busy[memory] = Wait(backend, memory)
        if prompt_waits:
            wait_for(wanted)
    return [*steps, *busy.values()]


def plan_arenas(
    graph: Graph, steps: Sequence[Step], horizons: Sequence[int] | None
) -> dict[TensorBuilder, MemoryPlan[Operand]]:
    """One arena for each memory. The graph's inputs and outputs are the caller's own arrays.

    `horizons` has, for each step, the last one that may run at the same time. That counts only on
    the host, since one lane has all the steps in any other memory.
    """
    lifetimes = defaultdict[TensorBuilder, dict[Operand, Lifetime]](dict)
    for time, memory, operand in _uses(steps):
        if operand.dtype == STRING or operand.info.dynamic:  # no size in bytes to plan for
            continue
        life = lifetimes[memory].get(operand, Lifetime(operand.info.nbytes, time, time))
        last = horizons[time] if horizons and memory is HOST else time
        lifetimes[memory][operand] = life._replace(last=max(life.last, last))
    for operand in (*graph.inputs, *graph.outputs):
        lifetimes[HOST].pop(operand, None)
    check_memory(sum(x.info.nbytes for x in graph.outputs if not x.info.dynamic))
    return {memory: plan_memory(lives) for memory, lives in lifetimes.items()}


def _uses(steps: Sequence[Step]) -> Iterator[tuple[int, TensorBuilder, Operand]]:
    """A copy uses its host memory until it is waited for."""
    queued = defaultdict[TensorBuilder, list[Operand]](list)
    for time, step in enumerate(steps):
        if isinstance(step, Transfer):
            queued[step.memory].append(step.operand)
            yield time, HOST, step.operand
            yield time, step.memory, step.operand
        elif isinstance(step, Wait):
            yield from ((time, HOST, x) for x in queued.pop(step.memory, ()))
        else:
            yield from ((time, step.memory, x) for x in (*step.region.inputs, *step.region.outputs))
