"""Ops on sentences."""

from dataclasses import dataclass

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op, ShapeUnknown
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_same_dtype


@dataclass(frozen=True)
class SkipGram(Op):
    """The runs of `ngram_size` words in the first string, with gaps of up to `max_skip_size`."""

    builtin = "SKIP_GRAM"

    ngram_size: int = 0
    max_skip_size: int = 0
    include_all_ngrams: bool = False  # the shorter runs too

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        if node.data.info.size == 0:
            raise ModelError(f"tensor {node.data} holds no sentence")
        raise ShapeUnknown
