"""Ops that work with hashes."""

from dataclasses import dataclass
from enum import Enum

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Operand, Shape
from neurun.ir.ops.checks import require_an_axis, require_dtype, require_rank, require_same_dtype


class HashtableLookup(Op):
    """From (wanted keys, sorted keys, values) to (values, hits). A miss gives zeros, or ""."""

    builtin = "HASHTABLE_LOOKUP"
    required_inputs = 3
    output_count = 2
    data_input = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        (wanted, keys, values), (found, hits) = node.inputs, node.outputs
        require_rank(wanted, 1)
        require_dtype(keys, "int32", "int64")
        require_same_dtype(keys, wanted)
        _require_one_per_row(keys, values)
        require_same_dtype(values, found)
        require_dtype(hits, "uint8")
        return [(*wanted.shape, *values.shape[1:]), wanted.shape]


class Projection(Enum):
    SPARSE = 1  # for each function, its number followed by its bits
    DENSE = 2  # the bits, one by one


@dataclass(frozen=True)
class LshProjection(Op):
    """Inputs are (seeds [functions, bits], data, weights).

    Each bit is the sign of a weighted sum: of the hashes of its seed with each row of the data.
    """

    builtin = "LSH_PROJECTION"
    required_inputs = 2
    optional_inputs = 1
    data_input = 1

    type: Projection

    def output_shapes(self, node: Node) -> list[Shape]:
        seeds = node.inputs[0]
        require_rank(seeds, 2)
        require_dtype(seeds, "float32")
        require_an_axis(node.data)
        require_dtype(node.output, "int32")
        if weights := node.optional_input(2):
            require_dtype(weights, "float32")
            _require_one_per_row(weights, node.data)
        functions, bits = seeds.shape
        if self.type is Projection.DENSE:
            return [(functions * bits,)]
        if bits > 32 or functions << bits > 2**32:
            raise ModelError(f"the signatures of tensor {seeds} do not fit in 32 bits")
        return [(functions,)]


def _require_one_per_row(vector: Operand, rows: Operand) -> None:
    require_rank(vector, 1)
    if vector.shape != rows.shape[:1]:
        raise ModelError(f"tensor {vector} must have one value for each row of tensor {rows}")
