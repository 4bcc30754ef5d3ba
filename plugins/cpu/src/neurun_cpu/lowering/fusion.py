"""Which elementwise nodes run on another node's results, while those are in registers."""

from neurun.ir import Node, ops
from neurun.plugin import Chain, Strided
from neurun_cpu.kernels.epilogue import instruction_count
from neurun_cpu.lowering import wide

ELEMENTWISE = (ops.Elementwise, ops.Dequantize, ops.Quantize)
_NO_EPILOGUE = (
    ops.Concat,
    ops.Gather,
    ops.Pack,
    ops.Pad,
    ops.Reshaping,
    Strided,
)  # often they have no kernel either
# A kernel repeats the links for each vector of its tile, and has few registers to spare for them.
_MAX_LINKS = 8
_MAX_INSTRUCTIONS_IN_A_TILE = 12


def can_link(chain: Chain, node: Node) -> bool:
    head = chain.head.op
    if not isinstance(node.op, ELEMENTWISE) or isinstance(head, _NO_EPILOGUE):
        return False
    if wide.applies(node) or wide.applies(chain.head):
        return False
    is_cheap = (instruction_count(node.op, len(node.inputs)) or 0) <= _MAX_INSTRUCTIONS_IN_A_TILE
    return len(chain.links) < _MAX_LINKS and (is_cheap or isinstance(head, ELEMENTWISE))
