"""Gets the tensors that cross between regions to where they are read, and finds room for them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from neurun.compiler.plan import HOST, RunRegion, Step, Transfer
from neurun.ir import STRING, Graph, Operand
from neurun.plugin import Lifetime, MemoryPlan, TensorBuilder, plan_memory


def add_transfers(graph: Graph, runs: Iterable[RunRegion]) -> list[Step]:
    """Copies go through the host, and each tensor is copied to each memory at most once."""
    steps: list[Step] = []
    holders = defaultdict[Operand, list[TensorBuilder]](lambda: [HOST])

    def bring(operand: Operand, memory: TensorBuilder) -> None:
        if memory in holders[operand]:
            return
        if memory is HOST:
            steps.append(Transfer(operand, holders[operand][0], to_host=True))
        else:
            bring(operand, HOST)
            steps.append(Transfer(operand, memory, to_host=False))
        holders[operand].append(memory)

    for run in runs:
        for operand in run.region.inputs:
            bring(operand, run.memory)
        steps.append(run)
        holders.update({operand: [run.memory] for operand in run.region.outputs})
    for operand in graph.outputs:
        bring(operand, HOST)
    return steps


def plan_arenas(graph: Graph, steps: Sequence[Step]) -> dict[TensorBuilder, MemoryPlan[Operand]]:
    """One arena for each memory. The graph's inputs and outputs are the caller's own arrays.

    Strings and dynamic tensors have no size in bytes to plan for.
    """
    lifetimes = defaultdict[TensorBuilder, dict[Operand, Lifetime]](dict)
    for time, step in enumerate(steps):
        if isinstance(step, Transfer):
            uses = [(HOST, step.operand), (step.memory, step.operand)]
        else:
            uses = [(step.memory, x) for x in (*step.region.inputs, *step.region.outputs)]
        for memory, operand in uses:
            if operand.dtype == STRING or operand.info.dynamic:
                continue
            life = lifetimes[memory].get(operand, Lifetime(operand.info.nbytes, time, time))
            lifetimes[memory][operand] = life._replace(last=time)
    for operand in (*graph.inputs, *graph.outputs):
        lifetimes[HOST].pop(operand, None)
    return {memory: plan_memory(lives) for memory, lives in lifetimes.items()}
