"""Groups each node with the elementwise nodes that can run on its results in registers."""

from dataclasses import dataclass, field

from neurun.ir import Node, Operand, ops
from neurun.plugin import Region
from neurun_cpu.kernels.epilogue import instruction_count
from neurun_cpu.lowering.views import Strided

ELEMENTWISE = (ops.Elementwise, ops.Dequantize, ops.Quantize)
_NO_EPILOGUE = (ops.Concat, ops.Pad, ops.Reshaping, Strided)  # often they have no kernel either
# A kernel repeats the links for each vector of its tile, and has few registers to spare for them.
_MAX_LINKS = 8
_MAX_INSTRUCTIONS_IN_A_TILE = 12


@dataclass(eq=False)
class Chain:
    head: Node
    links: list[Node] = field(default_factory=list)

    @property
    def output(self) -> Operand:
        return [self.head, *self.links][-1].output


def fuse(region: Region) -> list[Chain]:
    """A chain runs in the place of its last node, when all that its links read is ready."""
    readers = region.readers()
    results = set(region.outputs)
    by_output: dict[Operand, Chain] = {}

    def extends(node: Node, operand: Operand) -> bool:
        chain = by_output.get(operand)
        return (
            chain is not None
            and not isinstance(chain.head.op, _NO_EPILOGUE)
            and len(chain.links) < _MAX_LINKS
            and (isinstance(chain.head.op, ELEMENTWISE) or _is_cheap(node))
            and operand.shape == node.output.shape
            and operand not in results
            and set(readers[operand]) == {node}
        )

    for node in region.nodes:
        sources = [x for x in node.inputs if isinstance(node.op, ELEMENTWISE) and extends(node, x)]
        if sources:
            chain = by_output.pop(sources[-1])
            chain.links.append(node)
        else:
            chain = Chain(node)
        by_output[node.output] = chain
    return list(by_output.values())


def _is_cheap(node: Node) -> bool:
    return (instruction_count(node.op, len(node.inputs)) or 0) <= _MAX_INSTRUCTIONS_IN_A_TILE
