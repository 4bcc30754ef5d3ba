"""Takes a graph through the passes, and each of its chains through a rule."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from neurun.ir import Graph, GraphBuilder, Node, Operand, ops
from neurun.plugin import Chain, WeightStore, fuse, with_strided_ops
from neurun_cpu.kernels.formulas import instruction_count
from neurun_cpu.kernels.view import View
from neurun_cpu.lowering.registry import Rule, rule_for
from neurun_cpu.lowering.rules.elementwise import lower_elementwise
from neurun_cpu.lowering.schedule import Job, Schedule
from neurun_cpu.lowering.strides import hoist_strides

# A kernel repeats the links for each vector of its tile, and has few registers to spare for them.
_MAX_LINKS = 8
_MAX_INSTRUCTIONS_IN_A_TILE = 12


def lower_graph(graph: Graph, given: Mapping[Operand, View], job: Job) -> Schedule:
    """Adds to the job's steps. The inputs, and any outputs whose place is settled, are `given`."""
    nodes = tuple(part for node in graph.nodes for part in _rewritten(node, job.weights))
    graph = hoist_strides(with_strided_ops(replace(graph, nodes=nodes)))
    chains = fuse(graph, _can_link)
    schedule = Schedule(graph, chains, given, job)
    for chain in chains:
        schedule.start(chain)
        _rule(chain.head).function(schedule, chain.head)
        job.attribute([chain.head, *chain.links])
    return schedule


def _rule(node: Node) -> Rule:
    rule = rule_for(node)
    assert rule is not None, f"{node} has no rule"
    return rule


def _rewritten(node: Node, weights: WeightStore) -> Iterator[Node]:
    if isinstance(node.op, ops.NOP):
        return
    if not (rule := _rule(node)).is_rewrite:
        yield node
        return
    builder = GraphBuilder(node.inputs)
    *parts, last = builder.finish(rule.function(builder, node, weights)).nodes
    for part in (*parts, replace(last, outputs=node.outputs)):
        yield from _rewritten(
            replace(part, index=node.index, part_of=node.part_of or node.op.name), weights
        )


def _can_link(chain: Chain, node: Node) -> bool:
    """Whether the node can run on the chain's results, while those are in registers."""
    head = _rule(chain.head)
    if _rule(node).function is not lower_elementwise or not head.has_epilogue:
        return False
    is_cheap = (instruction_count(node.op, len(node.inputs)) or 0) <= _MAX_INSTRUCTIONS_IN_A_TILE
    return len(chain.links) < _MAX_LINKS and (is_cheap or head.function is lower_elementwise)
