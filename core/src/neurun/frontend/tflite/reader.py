"""The file's subgraphs and signatures, as a Model."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import tflite
from flatbuffers.number_types import Int32Flags

from neurun.errors import ModelError, UnsupportedError, located
from neurun.frontend.tflite.allowance import NUMBER_BYTES, allowance_for, spend
from neurun.frontend.tflite.options import Context, read_op
from neurun.frontend.tflite.schema import (
    builtin_codes,
    enum_name,
    item,
    items,
    listed,
    numbers,
    text,
)
from neurun.frontend.tflite.storage import buffer_bytes
from neurun.frontend.tflite.tensors import has_scaled_int16, read_intermediate, read_operand
from neurun.ir import ABSENT, Array, Graph, Model, Node, Op, Operand, Signature, ops
from neurun.limits import MAX_NESTING, OPERANDS_PER_OP, check_op_count

_LEAST_SHARED_BYTES = 1024
_CASE, _CASE_CODE, _CASE_OPTIONS = "STABLEHLO_CASE", 209, 23  # newer than the bindings


class Reader:
    """Reads one .tflite file. A format that extends it overrides the public methods."""

    def __init__(self, data: bytes, label: str) -> None:
        self.data = data
        self.label = label
        self._graphs: dict[int, Graph] = {}
        self._open: list[int] = []  # the subgraphs that are being read, outermost first
        self._extents: dict[int, tuple[int, int]] = {}  # of each subgraph: its ops and its depth
        self._op_count = self._deepest = 0
        self._scales_int16: dict[int, bool] = {}  # by the place of a subgraph
        self._weights: dict[object, Operand] = {}

    @cached_property
    def root(self) -> Any:
        return tflite.Model.GetRootAs(self.data)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Any fault in the file becomes an error that names it."""
        try:
            with located(self.label), allowance_for(len(self.data)):
                yield
        except (struct.error, IndexError, TypeError, ValueError, OverflowError) as error:
            # This is how the bindings react to an offset that points outside the data.
            raise ModelError(f"{self.label} is truncated or damaged; download it again") from error

    def model(self) -> Model:
        with self.reading():
            if not self.root.SubgraphsLength():
                raise ModelError("it has no graph")
            tables = items(self.root, "SignatureDefs")
            main = self.graph(0)
            signatures = {text(t.SignatureKey()): self._signature(t) for t in tables}
            return Model(main, signatures, self._metadata(), text(self.root.Description()))

    def graph(self, index: int) -> Graph:
        if index in self._open:
            raise ModelError(f"subgraph {index} runs itself")
        ops_before, deepest = self._op_count, self._deepest
        count, depth = self._extents.get(index, (1, 0))
        self._count(count)
        self._deepest = len(self._open) + depth
        if self._deepest > MAX_NESTING:
            raise UnsupportedError(f"its subgraphs nest deeper than the limit of {MAX_NESTING}")
        if index not in self._graphs:
            self._open.append(index)
            self._graphs[index] = self.read_graph(item(self.root, "Subgraphs", index))
            self._open.pop()
            self._extents[index] = self._op_count - ops_before, self._deepest - len(self._open)
        self._deepest = max(deepest, self._deepest)
        return self._graphs[index]

    def _count(self, count: int) -> None:
        self._op_count += count
        check_op_count(self._op_count)

    def read_graph(self, subgraph: Any) -> Graph:
        operators = items(subgraph, "Operators")
        borders = numbers(subgraph, "Inputs"), numbers(subgraph, "Outputs")
        self._count(len(operators) + sum(map(len, borders)) // OPERANDS_PER_OP)
        results = [numbers(operator, "Outputs") for operator in operators]
        fed = set(borders[0])
        written = fed.union(*results)

        @cache
        def operand(index: int) -> Operand:
            tensor = item(subgraph, "Tensors", index)
            found = self.read_operand(subgraph, tensor)
            # Only its use tells an empty constant from a tensor that other inputs would fill.
            is_filled = index in fed or (found.info.size == 0 and index in written)
            found = Operand(replace(found.info, index=index), None if is_filled else found.value)
            return found if index in written else self._shared(found, tensor)

        nodes = []
        for index, operator in enumerate(operators):
            builtin = self.op_name(item(self.root, "OperatorCodes", operator.OpcodeIndex()))
            with located(f"op {index} ({builtin})"):
                inputs = tuple(
                    ABSENT if i == -1 else operand(i) for i in numbers(operator, "Inputs")
                )
                outputs = tuple(map(operand, results[index]))
                op = self.read_op(builtin, subgraph, operator, inputs)
                nodes.append(Node(op, inputs, outputs, index))
                self._count((len(inputs) + len(outputs)) // OPERANDS_PER_OP)
        inputs, outputs = (tuple(map(operand, indices)) for indices in borders)
        return Graph(inputs, outputs, tuple(nodes))

    def _shared(self, operand: Operand, tensor: Any) -> Operand:
        """Weights that several signatures have become one operand, and so are packed once."""
        info = operand.info
        is_weights = operand.is_constant and info.nbytes >= _LEAST_SHARED_BYTES
        if not is_weights or info.variable or tensor.Sparsity():
            return operand
        key = tensor.Buffer(), tensor.Type(), info.shape, info.quantization
        return self._weights.setdefault(key, operand)

    def read_operand(self, subgraph: Any, tensor: Any) -> Operand:
        def is_among_scaled_int16() -> bool:
            if (place := subgraph._tab.Pos) not in self._scales_int16:
                self._scales_int16[place] = has_scaled_int16(subgraph)
            return self._scales_int16[place]

        return read_operand(self.data, self.root, subgraph, tensor, is_among_scaled_int16)

    def op_name(self, code: Any) -> str:
        number = max(builtin_codes(code))
        return _CASE if number == _CASE_CODE else enum_name(tflite.BuiltinOperator, number)

    def options(self, operator: Any) -> Any:
        """The operator's table of options, if it has one that the bindings know."""
        for union in ("BuiltinOptions", "BuiltinOptions2"):
            name = enum_name(getattr(tflite, union), getattr(operator, f"{union}Type")())
            if hasattr(tflite, name) and (table := getattr(operator, union)()):
                options = getattr(tflite, name)()
                options.Init(table.Bytes, table.Pos)
                return options
        return None

    def read_op(
        self, builtin: str, subgraph: Any, operator: Any, inputs: tuple[Operand, ...]
    ) -> Op:
        if builtin not in ops.BUILTINS:  # a kernel may stand in for a built-in that we do not know
            code = self.root.OperatorCodes(operator.OpcodeIndex())
            id = text(code.CustomCode()) if builtin == "CUSTOM" else builtin
            userdata = self._userdata(operator)
            spend(NUMBER_BYTES * len(userdata))  # as it may be decoded
            return ops.Custom(id, userdata)
        if builtin == _CASE and inputs:
            return ops.Case(tuple(map(self.graph, _branches(operator))))
        tensors = [item(subgraph, "Tensors", i) for i in numbers(operator, "Intermediates")]
        context = Context(self.label, inputs, tuple(map(read_intermediate, tensors)), self.graph)
        return read_op(ops.BUILTINS[builtin], self.options(operator), context)

    def _userdata(self, operator: Any) -> bytes:
        if (start := operator.LargeCustomOptionsOffset()) > 1:
            return self.data[start : start + operator.LargeCustomOptionsSize()]
        return bytes(operator.CustomOptionsAsNumpy()) if operator.CustomOptionsLength() else b""

    def _metadata(self) -> dict[str, Array]:
        return {  # tools that strip buffers leave entries that point nowhere
            text(entry.Name()): buffer_bytes(self.data, self.root.Buffers(entry.Buffer()))
            for entry in items(self.root, "Metadata")
            if entry.Buffer() < self.root.BuffersLength()
        }

    def _signature(self, table: Any) -> Signature:
        subgraph = item(self.root, "Subgraphs", table.SubgraphIndex())

        def positions(field: str) -> dict[str, int]:
            first = {x: i for i, x in reversed(list(enumerate(numbers(subgraph, field))))}
            return {
                text(entry.Name()): first[entry.TensorIndex()]
                for entry in items(table, field)
                if entry.TensorIndex() in first
            }

        graph = self.graph(table.SubgraphIndex())
        return Signature(graph, positions("Inputs"), positions("Outputs"))


def _branches(operator: Any) -> tuple[int, ...]:
    table = operator.BuiltinOptions2Type() == _CASE_OPTIONS and operator.BuiltinOptions2()
    offset = table and table.Offset(4)  # of its only field
    if not (offset and table.VectorLen(offset)):
        raise ModelError("it has no branches")
    return listed(table.GetVectorAsNumpy(Int32Flags, offset))
