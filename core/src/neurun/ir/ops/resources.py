"""Variables and hash tables. The compiler turns them into inputs and outputs of the graph."""

from dataclasses import dataclass

import numpy as np

from neurun.errors import InputError, ModelError
from neurun.ir.graph import Graph, Node, Op
from neurun.ir.operand import STRING, Array, Shape
from neurun.ir.ops.checks import require_same_dtype


class StateAccess(Op):
    """An op of which nothing is left once the state is in the graph's inputs and outputs."""

    def output_shapes(self, node: Node) -> list[Shape]:
        return [operand.shape for operand in node.outputs]


@dataclass(frozen=True)
class Handle(StateAccess):
    """Names a resource. Ops that are equal name the same one."""

    required_inputs = 0

    file: str


@dataclass(frozen=True)
class VarHandle(Handle):
    builtin = "VAR_HANDLE"

    container: str = ""
    shared_name: str = ""


class ReadVariable(StateAccess):
    builtin = "READ_VARIABLE"


class AssignVariable(StateAccess):
    builtin = "ASSIGN_VARIABLE"
    required_inputs = 2
    output_count = 0


@dataclass(frozen=True)
class CallOnce(StateAccess):
    """Its graph gives the state its first values, at load and at each reset."""

    builtin = "CALL_ONCE"
    required_inputs = 0
    output_count = 0

    init: Graph


@dataclass(frozen=True)
class Hashtable(Handle):
    builtin = "HASHTABLE"

    table_id: int = 0


class TableOp(Op):
    """The first input is the table: a scalar that holds a dictionary, or None before an import."""

    def can_evaluate(self, node: Node) -> bool:
        return True


class HashtableImport(TableOp):
    """Inputs are (table, keys, values). Only the first import counts, and a key's first value."""

    builtin = "HASHTABLE_IMPORT"
    required_inputs = 3
    output_count = 0
    data_input = 1
    state_inputs = (0,)

    def output_shapes(self, node: Node) -> list[Shape]:
        _, keys, values = node.inputs
        if keys.shape != values.shape:
            raise ModelError(f"keys {keys} and values {values} must have the same shape")
        return [()]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        table, keys, values = inputs
        if table.item() is not None:
            return table
        pairs = zip(keys.ravel()[::-1].tolist(), values.ravel()[::-1].tolist(), strict=True)
        return np.array(dict(pairs), STRING)


class HashtableFind(TableOp):
    """Inputs are (table, keys, default)."""

    builtin = "HASHTABLE_FIND"
    required_inputs = 3
    data_input = 1

    def output_shapes(self, node: Node) -> list[Shape]:
        _, keys, default = node.inputs
        require_same_dtype(default, node.output)
        if default.info.size == 0:
            raise ModelError(f"its default {default} is empty")
        return [keys.shape]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        table, keys, default = inputs[0].item(), inputs[1], inputs[2].item(0)
        if table is None:
            raise InputError("its table has not been filled yet")
        if type(next(iter(table.values()), default)) is not type(default):
            raise ModelError(f"its table does not hold values like {node.output}")
        found = [table.get(key, default) for key in keys.ravel().tolist()]
        return np.array(found, node.output.dtype).reshape(keys.shape)


class HashtableSize(TableOp):
    builtin = "HASHTABLE_SIZE"

    def output_shapes(self, node: Node) -> list[Shape]:
        if node.output.dtype != np.int64:
            raise ModelError(f"its output {node.output} must be int64")
        return [(1,)]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.array([len(inputs[0].item() or ())], np.int64)
