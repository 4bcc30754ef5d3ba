"""The file's subgraphs and signatures, as a Model."""

import struct
from functools import cache
from typing import Any

import tflite

from neurun.errors import ModelError, UnsupportedError, located
from neurun.frontend.tflite.options import READERS, read_op
from neurun.frontend.tflite.schema import builtin_code, enum_name, item, numbers, text
from neurun.frontend.tflite.tensors import read_operand
from neurun.ir import ABSENT, Graph, Model, Node, Op, Operand, Signature, ops


def read_tflite(data: bytes, label: str) -> Model:
    try:
        with located(label):
            return _Reader(data).model()
    except (struct.error, IndexError, TypeError, ValueError, OverflowError) as error:
        # This is how the bindings react to an offset that points outside the data.
        raise ModelError(f"{label} is truncated or damaged; download it again") from error


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.root = tflite.Model.GetRootAs(data)

    def model(self) -> Model:
        subgraphs = [self.root.Subgraphs(i) for i in range(self.root.SubgraphsLength())]
        if not subgraphs:
            raise ModelError("it has no graph")
        self._require_known_ops(subgraphs)
        graphs = tuple(map(self._graph, subgraphs))
        tables = [self.root.SignatureDefs(i) for i in range(self.root.SignatureDefsLength())]
        return Model(graphs, {text(t.SignatureKey()): self._signature(t) for t in tables})

    def _code(self, operator: Any) -> tuple[str, Any]:
        code = item(self.root, "OperatorCodes", operator.OpcodeIndex())
        return enum_name(tflite.BuiltinOperator, builtin_code(code)), code

    def _require_known_ops(self, subgraphs: list[Any]) -> None:
        """Names all that is missing at once, so that nobody has to find it out one op at a time."""
        missing: dict[str, int] = {}
        for subgraph in subgraphs:
            for index in range(subgraph.OperatorsLength()):
                builtin, _ = self._code(subgraph.Operators(index))
                if builtin not in READERS and builtin != ops.Custom.builtin:
                    missing.setdefault(builtin, index)
        if missing:
            listed = ", ".join(f"{builtin} (op {index})" for builtin, index in missing.items())
            raise UnsupportedError(
                f"unsupported ops: {listed}. Export it with only {', '.join(READERS)}"
            )

    def _graph(self, subgraph: Any) -> Graph:
        @cache
        def operand(index: int) -> Operand:
            return read_operand(self.data, self.root, item(subgraph, "Tensors", index))

        nodes = []
        for index in range(subgraph.OperatorsLength()):
            operator = subgraph.Operators(index)
            builtin, code = self._code(operator)
            with located(f"op {index} ({builtin})"):
                inputs = tuple(
                    ABSENT if i == -1 else operand(i) for i in numbers(operator, "Inputs")
                )
                outputs = tuple(map(operand, numbers(operator, "Outputs")))
                nodes.append(Node(_op(builtin, code, operator, inputs), inputs, outputs, index))
        inputs, outputs = (tuple(map(operand, numbers(subgraph, f))) for f in ("Inputs", "Outputs"))
        return Graph(inputs, outputs, tuple(nodes))

    def _signature(self, table: Any) -> Signature:
        subgraph = item(self.root, "Subgraphs", table.SubgraphIndex())

        def positions(field: str) -> dict[str, int]:
            indices = numbers(subgraph, field)
            entries = [item(table, field, i) for i in range(getattr(table, f"{field}Length")())]
            return {
                text(entry.Name()): indices.index(entry.TensorIndex())
                for entry in entries
                if entry.TensorIndex() in indices
            }

        return Signature(table.SubgraphIndex(), positions("Inputs"), positions("Outputs"))


def _op(builtin: str, code: Any, operator: Any, inputs: tuple[Operand, ...]) -> Op:
    if builtin == ops.Custom.builtin:
        return ops.Custom(text(code.CustomCode()), bytes(numbers(operator, "CustomOptions")))
    return read_op(builtin, operator, inputs)
