"""Binary-coded weights: each row of a matrix is a sum of scaled rows of +1 and -1.

ONE publishes these ops' operands and shapes, but no kernel. `_decoded` states the layout we read.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from neurun.errors import ModelError, UnsupportedError
from neurun.ir.activation import Activation
from neurun.ir.builder import GraphBuilder
from neurun.ir.graph import Graph, Node, Op
from neurun.ir.operand import Operand, Shape
from neurun.ir.ops.checks import require_rank, require_same_dtype, resolve_axis
from neurun.ir.ops.linear import FullyConnected
from neurun.ir.ops.movement import Gather, Transpose


class _BinaryCoded(Op):
    @cached_property
    def _matrix(self) -> Callable[[Operand, Operand, Operand, int], Operand]:
        """`_decoded`, but with one result for all the input shapes that the op is expanded for."""
        return lru_cache(maxsize=1)(_decoded)


@dataclass(frozen=True)
class BCQFullyConnected(_BinaryCoded):
    """Inputs are (data, scales, codes, bias, clusters). The data's columns are the batch."""

    builtin = "BCQ_FULLY_CONNECTED"
    required_inputs = 5
    may_omit = (3,)

    weights_hidden_size: int = 0
    activation: Activation = Activation.NONE

    def output_shapes(self, node: Node) -> list[Shape]:
        data, scales, codes, _, clusters = node.inputs
        units, depth = _matrix_shape(scales, codes, clusters, self.weights_hidden_size)
        require_rank(data, 2)
        require_same_dtype(scales, data, node.output)
        if data.shape[0] != depth:
            raise ModelError(f"its weights take columns of {depth} values, not {list(data.shape)}")
        return [(units, data.shape[1])]

    def expand(self, node: Node) -> Graph:
        self.output_shapes(node)
        data, scales, codes, bias, clusters = node.inputs
        graph = GraphBuilder(node.inputs)
        weights = self._matrix(scales, codes, clusters, self.weights_hidden_size)
        swap = graph.constant([1, 0], np.int32)
        rows = graph.apply(Transpose(), data, swap)
        product = graph.apply(FullyConnected(activation=self.activation), rows, weights, bias)
        return graph.finish(graph.apply(Transpose(), product, swap))


@dataclass(frozen=True)
class BCQGather(_BinaryCoded):
    """Inputs are (scales, codes, indices, clusters)."""

    builtin = "BCQ_GATHER"
    required_inputs = 4

    input_hidden_size: int = 0
    axis: int = 0

    def output_shapes(self, node: Node) -> list[Shape]:
        scales, codes, indices, clusters = node.inputs
        rows, columns = _matrix_shape(scales, codes, clusters, self.input_hidden_size)
        require_same_dtype(scales, node.output)
        return [(rows, *indices.shape) if resolve_axis(self.axis, 2) else (*indices.shape, columns)]

    def expand(self, node: Node) -> Graph:
        self.output_shapes(node)
        scales, codes, indices, clusters = node.inputs
        graph = GraphBuilder(node.inputs)
        table = self._matrix(scales, codes, clusters, self.input_hidden_size)
        return graph.finish(graph.apply(Gather(axis=self.axis), table, indices))


def _matrix_shape(scales: Operand, codes: Operand, clusters: Operand, width: int) -> Shape:
    for operand, dtype in [(scales, "float32"), (codes, "int32"), (clusters, "int32")]:
        if not operand.is_constant:
            raise UnsupportedError(f"tensor {operand} must be constant")
        if operand.dtype != dtype:
            raise ModelError(f"tensor {operand} must be {dtype}")
    require_rank(codes, 2)
    if clusters.shape[1:] != (2,) or not clusters.info.size or clusters.constant.min() < 1:
        raise ModelError(f"clusters {clusters} must be positive pairs of bits and rows")
    pairs = clusters.constant.tolist()
    count = sum(bits * rows for bits, rows in pairs)
    if not scales.info.size == codes.shape[0] == count:
        raise ModelError(f"its clusters need {count} scales and codes, unlike {scales} and {codes}")
    if width < 1 or codes.shape[1] != -(-width // 32):
        raise ModelError(f"codes {codes} do not suit the hidden size {width}")
    return sum(rows for _, rows in pairs), width


@np.errstate(all="ignore")  # NaN and infinity are results, not faults
def _decoded(scales: Operand, codes: Operand, clusters: Operand, width: int) -> Operand:
    """A cluster is some rows of the matrix with one number of bits.

    Its codes come bit by bit: the first for each of its rows, then the second for each.
    A word holds 32 columns from its lowest bit up, and a set bit is +1.
    """
    matrix = np.zeros(_matrix_shape(scales, codes, clusters, width), np.float32)
    gains, packed = scales.constant.reshape(-1, 1), np.ascontiguousarray(codes.constant, "<i4")
    top = start = 0
    for bits, rows in clusters.constant.tolist():
        for _ in range(bits):
            plane = slice(start, start + rows)
            signs = np.unpackbits(packed[plane].view(np.uint8), 1, width, bitorder="little")
            matrix[top : top + rows] += np.where(signs, gains[plane], -gains[plane])
            start += rows
        top += rows
    matrix.flags.writeable = False
    return Operand(replace(scales.info, name=codes.info.name, shape=matrix.shape), matrix)
