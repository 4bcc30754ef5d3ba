"""Writes a graph op by op: how one op is expanded into others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neurun.ir.graph import Graph, Node, Op
from neurun.ir.operand import Operand, OperandInfo


class GraphBuilder:
    def __init__(self, inputs: Sequence[Operand]) -> None:
        self._inputs = tuple(inputs)
        self._nodes: list[Node] = []

    def constant(self, values: ArrayLike, dtype: DTypeLike) -> Operand:
        array = np.array(values, dtype)
        array.flags.writeable = False
        return Operand(OperandInfo("constant", array.shape, array.dtype), array)

    def apply(self, op: Op, *inputs: Operand, like: Operand | None = None) -> Operand:
        """The op's one output. It has the type and quantisation of `like`, or else of the data."""
        info = replace((like or inputs[op.data_input]).info, variable=False)
        node = Node(op, inputs, (Operand(info),), len(self._nodes))
        self._nodes.append(node.with_derived_shapes())
        return self._nodes[-1].output

    def finish(self, *outputs: Operand) -> Graph:
        return Graph(self._inputs, outputs, tuple(self._nodes))
