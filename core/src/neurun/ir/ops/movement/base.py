"""The two kinds of data movement: any that NumPy can do, and what is one strided copy."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurun.errors import InputError, ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Operand


class Movement(Op):
    def can_evaluate(self, node: Node) -> bool:
        return True


class View(Movement):
    """Each output is a strided copy of the data, so one rule of a backend serves all these ops."""

    @abstractmethod
    def views(self, node: Node, data: Array) -> Sequence[Array]:
        """For each output, a view of `data` whose elements, in C order, are the output's.

        A view may have other axes than its output. It is never a copy if `data` is C-ordered, so
        its offset and strides describe the op. Raises ShapeUnknown if it needs a run-time value.
        """

    def evaluate(self, node: Node, *inputs: Array) -> tuple[Array, ...]:
        try:
            views = self.views(self._with_values(node, inputs), inputs[self.data_input])
        except ModelError as error:  # the constants have passed `output_shapes`
            raise InputError(str(error)) from None
        return tuple(
            np.asarray(view, order="C").reshape(output.shape)
            for view, output in zip(views, node.outputs, strict=True)
        )

    def _with_values(self, node: Node, values: Sequence[Array]) -> Node:
        """The node with constants for the run-time operands that steer it."""
        inputs = tuple(
            x if x.is_constant or i == self.data_input else Operand(x.info, values[i])
            for i, x in enumerate(node.inputs)
        )
        return node if inputs == node.inputs else replace(node, inputs=inputs)
