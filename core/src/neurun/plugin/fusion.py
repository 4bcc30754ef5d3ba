"""Groups each node with the elementwise nodes that can run on its results in registers."""

from collections.abc import Callable
from dataclasses import dataclass, field

from neurun.ir import Node, Operand
from neurun.plugin.stage import Region


@dataclass(eq=False)
class Chain:
    head: Node
    links: list[Node] = field(default_factory=list)

    @property
    def output(self) -> Operand:
        return [self.head, *self.links][-1].outputs[0]


def fuse(region: Region, can_link: Callable[[Chain, Node], bool]) -> list[Chain]:
    """A chain runs in the place of its last node, when all that its links read is ready.

    `can_link` is asked about a node that alone reads a chain's output, and keeps its shape.
    """
    readers = region.readers()
    results = set(region.outputs)
    by_output: dict[Operand, Chain] = {}

    def extends(node: Node, operand: Operand) -> bool:
        return (
            operand in by_output
            and len(node.outputs) == len(by_output[operand].head.outputs) == 1
            and operand.shape == node.output.shape
            and operand not in results
            and all(reader is node for reader in readers[operand])
            and can_link(by_output[operand], node)
        )

    for node in region.nodes:
        if sources := [operand for operand in node.inputs if extends(node, operand)]:
            chain = by_output.pop(sources[-1])
            chain.links.append(node)
        else:
            chain = Chain(node)
        by_output[node.outputs[0]] = chain
    return list(by_output.values())
