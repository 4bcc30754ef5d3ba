"""Writes a graph op by op: to expand one op into others, or to try an op without a model file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neurun.errors import ModelError, located
from neurun.ir.graph import Graph, Node, Op
from neurun.ir.operand import ABSENT, Operand, OperandInfo
from neurun.ir.ops.special import Custom
from neurun.ir.quantization import Quantization

Input: TypeAlias = Operand | ArrayLike | None


class GraphBuilder:
    """`neurun.load` takes what `finish` gives. An expansion starts from its node's `inputs`."""

    def __init__(self, inputs: Sequence[Operand] = ()) -> None:
        self._inputs = list(inputs)
        self._nodes: list[Node] = []

    def tensor(
        self,
        shape: Sequence[int] = (),
        dtype: DTypeLike = np.float32,
        quantization: Quantization | None = None,
        name: str = "tensor",
    ) -> Operand:
        """A description, to pass as `like`."""
        return Operand(OperandInfo(name, tuple(map(int, shape)), np.dtype(dtype), quantization))

    def input(
        self,
        shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        quantization: Quantization | None = None,
        name: str | None = None,
    ) -> Operand:
        name = name or f"input{len(self._inputs)}"
        self._inputs.append(self.tensor(shape, dtype, quantization, name))
        return self._inputs[-1]

    def variable(
        self,
        shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        quantization: Quantization | None = None,
    ) -> Operand:
        """The state of a recurrent op. It starts at zero."""
        return Operand(
            replace(self.tensor(shape, dtype, quantization, "state").info, variable=True)
        )

    def constant(
        self,
        values: ArrayLike,
        dtype: DTypeLike | None = None,
        quantization: Quantization | None = None,
    ) -> Operand:
        """Python's numbers become float32 or int32, unless `dtype` says otherwise."""
        with np.errstate(over="ignore"):  # an op's options may lead to infinity
            array = np.array(values, dtype, order="C")
            if dtype is None and not hasattr(values, "dtype"):
                narrow = {"f": "float32", "i": "int32"}
                array = array.astype(narrow.get(array.dtype.kind, array.dtype))
        return self.tensor((), array.dtype, quantization, "constant").with_value(array)

    def apply(self, op: Op, *inputs: Input, like: Operand | None = None) -> Operand:
        """The op's one output. It has the type and quantisation of `like`, or else of the data.

        An input that is no operand becomes a constant, and None leaves an optional one out.
        """
        _require_instance(op)
        operands = list(map(self._operand, inputs))
        if like is None and len(operands) <= op.data_input:
            raise ModelError(f"{op.name} has no input to take its output's type from")
        (output,) = self.apply_many(op, *operands, like=[like or operands[op.data_input]])
        return output

    def apply_many(self, op: Op, *inputs: Input, like: Sequence[Operand]) -> tuple[Operand, ...]:
        """`apply`, for an op that has an output for each of `like`."""
        _require_instance(op)
        index = len(self._nodes)
        names = [f"{op.name}_{index}" + f":{i}" * (i > 0) for i in range(len(like))]
        outputs = (
            Operand(replace(x.info, name=name, variable=False, open_axes=(), index=None))
            for x, name in zip(like, names, strict=True)
        )
        node = Node(op, tuple(map(self._operand, inputs)), tuple(outputs), index)
        with located(node):
            op.check_input_count(len(inputs))
            self._nodes.append(replace(node, outputs=_shaped_outputs(node)))
        return self._nodes[-1].outputs

    def finish(self, *outputs: Operand) -> Graph:
        return Graph(tuple(self._inputs), outputs, tuple(self._nodes))

    def _operand(self, value: Any) -> Operand:
        if isinstance(value, Operand):
            return value
        return ABSENT if value is None else self.constant(value)


def _require_instance(op: object) -> None:
    if not isinstance(op, Op):
        raise ModelError(f"{op!r} is no op; make one by calling its class, as in ops.Add()")


def _shaped_outputs(node: Node) -> tuple[Operand, ...]:
    """Where only `load` or a run can tell, they keep their shapes as placeholders."""
    if isinstance(node.op, Custom) or any(x.info.dynamic for x in node.inputs):
        return tuple(operand.as_dynamic() for operand in node.outputs)
    hidden = [
        Operand(OperandInfo("state", array.shape, array.dtype)) for array in node.op.hidden_state()
    ]
    state = [*filter(None, map(node.optional_input, node.op.state_inputs)), *hidden]
    pure = replace(node, inputs=(*node.inputs, *hidden), outputs=(*node.outputs, *state))
    return pure.with_derived_shapes().outputs[: len(node.outputs)]
