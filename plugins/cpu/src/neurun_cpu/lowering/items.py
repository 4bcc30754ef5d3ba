"""Takes a batch through its early layers item by item, while its tensors would outgrow the cache.

The later layers take the batch whole, as it is their weights that are large.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache

from neurun import ModelError
from neurun.ir import Graph, Node, Operand, ops
from neurun.plugin import Work
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.steps import Bands, Step, kernels_of
from neurun_cpu.kernels.view import Buffer, View
from neurun_cpu.lowering.graphs import lower_graph
from neurun_cpu.lowering.homes import Home, coding_of
from neurun_cpu.lowering.registry import has_kernel
from neurun_cpu.lowering.schedule import Job

_LARGE_ELEMENTS = 600_000
_MOST_TURNS = 16  # each adds its own steps, so a larger batch goes a few items at a time
# With one of these, an item's result depends on that item alone, if the shapes say so.
_BY_ITEM = (
    *(ops.Concat, ops.Convolution, ops.Dequantize, ops.Elementwise, ops.Mean, ops.Pad),
    *(ops.Pool2D, ops.Quantize, ops.Reshaping, ops.Resize),
)


def lower_by_items(graph: Graph, given: Mapping[Operand, View], job: Job) -> None:
    batch = next((x.shape[0] for x in graph.inputs if len(x.shape) == 4), 1)
    turns = max(n for n in range(1, _MOST_TURNS + 1) if batch % n == 0)
    parts = {x: _part(x, turns) for x in graph.inputs if x.shape[:1] == (batch,)}
    early = _early_nodes(graph.nodes, parts, turns) if turns > 1 else {}
    if early:
        rest = Graph.enclosing([x for x in graph.nodes if x not in early], graph.outputs)
        made = {node.output for node in early}
        kept = {x: Home.new(x.shape, x.dtype, coding_of(x)).view for x in rest.inputs if x in made}
        given = {**kept, **given}
        whole = {parts[x]: view for x, view in given.items() if x in parts}
        part = Graph.enclosing(early.values(), [parts[x] for x in kept])
        first = replace(job, steps=[], works=[])
        lower_graph(part, {x: view.sliced(0, 0, x.shape[0]) for x, view in whole.items()}, first)
        shifts = {view.buffer: x.info.nbytes for x, view in whole.items()}
        for turn in range(turns):
            job.steps.extend(_moved(first.steps, shifts, turn))
            anew = {id(work): Work(*work) for work in first.works}  # so that turns stay apart
            job.works.extend(anew[id(work)] for work in first.works)
        graph = rest
    lower_graph(graph, given, job)


def _part(operand: Operand, turns: int) -> Operand:
    return operand.with_shape((operand.shape[0] // turns, *operand.shape[1:]))


def _early_nodes(
    nodes: Sequence[Node], parts: dict[Operand, Operand], turns: int
) -> dict[Node, Node]:
    """Each with its like for one turn, whose output it adds to `parts`."""
    found: dict[Node, Node] = {}
    count = 0
    for node in nodes:
        if part := _for_one_turn(node, parts, turns):
            found[node], parts[node.output] = part, part.output
            if max(node.data.info.size, node.output.info.size) >= _LARGE_ELEMENTS:
                count = len(found)
    for node in list(found)[count:]:
        del found[node], parts[node.output]
    return found


def _for_one_turn(node: Node, parts: Mapping[Operand, Operand], turns: int) -> Node | None:
    data = [x for x in node.inputs if not x.is_constant]
    if not isinstance(node.op, _BY_ITEM) or not data or not all(x in parts for x in data):
        return None
    if any(x.shape[:1] != node.output.shape[:1] for x in data):
        return None
    part = replace(node.renamed(parts), outputs=(_part(node.output, turns),))
    if isinstance(node.op, ops.Reshaping):
        return part
    if isinstance(node.op, ops.Convolution) and data != [node.data]:
        return None
    if isinstance(node.op, ops.Elementwise) and {len(x.shape) for x in data} != {
        len(part.output.shape)
    }:
        return None
    try:
        return (
            part
            if node.op.output_shapes(part) == [part.output.shape] and has_kernel(part)
            else None
        )
    except ModelError:
        return None


def _moved(steps: Sequence[Step], shifts: Mapping[Buffer, int], turn: int) -> list[Step]:
    """On the turn's part of the batch, with blocks of the arena that are the turn's own."""
    own: Callable[[Buffer], Buffer] = cache(replace)

    def moved(kernel: Kernel) -> Kernel:
        kernel = copy(kernel)
        kernel.arguments = {
            (
                own(x) if x.in_arena and x not in shifts else x,
                offset + turn * shifts.get(x, 0),
            ): name
            for (x, offset), name in kernel.arguments.items()
        }
        return kernel

    lists = [[moved(kernel) for kernel in kernels_of(step)] for step in steps]
    pairs = zip(steps, lists, strict=True)
    return [Bands(new, old.count) if isinstance(old, Bands) else new for old, new in pairs]
