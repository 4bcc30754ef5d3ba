"""Ops that pick rows out of a table of weights."""

from dataclasses import dataclass
from enum import Enum

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Operand, Shape
from neurun.ir.ops.checks import integers, require_rank

__all__ = ["Combiner", "EmbeddingLookup", "EmbeddingLookupSparse"]


class EmbeddingLookup(Op):
    """Inputs are (ids, table). A float output dequantises the rows."""

    builtin = "EMBEDDING_LOOKUP"
    required_inputs = 2
    data_input = 1

    def output_shapes(self, node: Node) -> list[Shape]:
        ids, table = node.inputs
        _require_indices(ids, rank=1)
        return [(*ids.shape, *_row_shape(table))]


class Combiner(Enum):
    """What a weighted sum is divided by: nothing, the sum of the weights, or their norm."""

    SUM = 0
    MEAN = 1
    SQRTN = 2


@dataclass(frozen=True)
class EmbeddingLookupSparse(Op):
    """Inputs are (ids, their indices in a sparse tensor, its shape, their weights, table).

    The rows of the ids are combined along that tensor's last axis.
    """

    builtin = "EMBEDDING_LOOKUP_SPARSE"
    required_inputs = 5
    data_input = 4

    combiner: Combiner = Combiner.SUM

    def output_shapes(self, node: Node) -> list[Shape]:
        ids, indices, dense_shape, weights, table = node.inputs
        for operand, rank in [(ids, 1), (indices, 2), (dense_shape, 1)]:
            _require_indices(operand, rank)
        if weights.shape != ids.shape or indices.shape != ids.shape + dense_shape.shape:
            raise ModelError(
                f"each of the ids {ids} needs a weight in {weights}, and a row in {indices} "
                f"as long as {dense_shape}"
            )
        row, sizes = _row_shape(table), integers(dense_shape)
        if min(sizes, default=-1) < 0:
            raise ModelError(f"its ids cannot have the shape {sizes}")
        return [(*sizes[:-1], *row)]


def _require_indices(operand: Operand, rank: int) -> None:
    require_rank(operand, rank)
    if operand.dtype.kind != "i":
        raise ModelError(f"tensor {operand} must hold signed integers")


def _row_shape(table: Operand) -> Shape:
    if len(table.shape) < 2:
        raise ModelError(f"table {table} must have at least two axes")
    if table.is_quantized and not table.quantization.suits(table.shape):
        raise ModelError(f"table {table} does not suit its {table.quantization}")
    return table.shape[1:]
