"""Turns all state into extra inputs and outputs of a graph.

So every op is pure, backends know nothing of state, and a run that fails leaves it as it was.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neurun.errors import ModelError, UnsupportedError, located
from neurun.ir import STRING, Array, Graph, Node, Op, Operand, OperandInfo, ops
from neurun.limits import OPERANDS_PER_OP, check_memory, check_op_count


@dataclass(eq=False)
class Variable:
    info: OperandInfo
    initial: Callable[[], Array]
    is_tensor: bool  # of a graph, as opposed to a resource or an op's hidden state
    is_open: bool = False  # the file leaves its shape open, so runs may change that


@dataclass(frozen=True, eq=False)
class PureGraph:
    """`reads` stand for the graph's last inputs, and `writes` for its last outputs."""

    graph: Graph
    reads: tuple[Variable, ...]
    writes: tuple[Variable, ...]


class Variables:
    """The state of one model, which all its graphs share."""

    def __init__(self) -> None:
        self.by_key: dict[Hashable, Variable] = {}
        self.initializers: dict[Graph, PureGraph] = {}  # of CALL_ONCE, in the order to run them
        self.carried = 0  # operands that take state into and out of loops and branches

    def purified(self, graph: Graph) -> PureGraph:
        walk = _Walk(self, graph, {})
        check_memory(sum(variable.info.nbytes for variable in walk.reads))
        reads, writes = tuple(walk.reads), tuple(walk.writes)
        return PureGraph(walk.graph(reads, writes), reads, writes)

    def get(self, key: Hashable, like: Operand, initial: Callable[[], Array]) -> Variable:
        if key not in self.by_key:
            self.by_key[key] = Variable(replace(like.info, variable=False), initial, key is like)
        variable = self.by_key[key]
        if variable.info.dtype != like.dtype:
            raise ModelError(f"tensors {variable.info} and {like} share a variable, but no type")
        variable.is_open |= bool(like.info.open_axes) or like.info.open_rank
        return variable


def _first_value(operand: Operand) -> Array:
    """As in LiteRT, only int8 starts at its zero point."""
    if operand.is_constant and operand.info.variable:
        return operand.constant
    shape = operand.with_shape(operand.shape).shape  # within the limit on size
    if operand.is_quantized and operand.dtype == np.int8:
        return np.full(shape, operand.quantization.zero_points[0], np.int8)
    return (
        np.full(shape, b"", STRING) if operand.dtype == STRING else np.zeros(shape, operand.dtype)
    )


def _hidden_value(op: Op, position: int) -> Array:
    return op.hidden_state()[position]


_TABLE = Operand(OperandInfo("table", (), STRING))


class _Walk:
    """One pass over a graph, which knows the operand that holds each variable's latest value."""

    def __init__(
        self, variables: Variables, graph: Graph, handles: Mapping[Operand, Hashable]
    ) -> None:
        self._variables = variables
        self._inputs = dict.fromkeys(graph.inputs)
        self._nodes: list[Node] = []
        self._new: dict[Operand, Operand] = {}
        self.handles = dict(handles)  # what each resource tensor names, which no run can change
        self.reads: dict[Variable, Operand] = {}
        self.writes: dict[Variable, Operand] = {}
        for node in graph.nodes:
            with located(node):
                self._visit(node)
        self.outputs = graph.outputs
        self._results = tuple(map(self._value, graph.outputs))

    def graph(self, reads: Sequence[Variable], writes: Sequence[Variable]) -> Graph:
        inputs = (*self._inputs, *map(self._input_for, reads))
        return Graph(inputs, (*self._results, *map(self._latest, writes)), tuple(self._nodes))

    def _visit(self, node: Node) -> None:
        op = node.op
        if isinstance(op, ops.ControlFlow):
            return self._control_flow(node, op)
        if not isinstance(op, ops.StateAccess):
            return self._stateful(node)
        self._nodes.append(ops.NOP.replacing(node, "the session keeps the state"))
        if isinstance(op, ops.Handle):
            self.handles[node.output] = op
            self._new[node.output] = node.output.with_value(np.zeros((), node.output.dtype))
        elif isinstance(op, ops.ReadVariable):
            latest = self._latest(self._resource(node.inputs[0], like=node.output))
            self._append(replace(node, op=ops.Identity()), [latest])
        elif isinstance(op, ops.AssignVariable):
            handle, value = node.inputs
            self.writes[self._resource(handle, like=value)] = self._value(value)
        elif isinstance(op, ops.CallOnce) and op.init not in self._variables.initializers:
            self._variables.initializers[op.init] = self._variables.purified(op.init)
        return None

    def _stateful(self, node: Node) -> None:
        op, inputs = node.op, list(map(self._value, node.inputs))
        owners = [self._tensor_variable(operand) for operand in node.inputs]
        if isinstance(op, ops.TableOp):
            table = self._resource(node.inputs[0], _TABLE, partial(np.array, None, STRING))
            owners[0], inputs[0] = table, self._latest(table)
        updated = [i for i in op.state_inputs if node.optional_input(i)]
        for i, array in enumerate(op.hidden_state()):
            like = Operand(OperandInfo(f"state of {node}", array.shape, array.dtype))
            hidden = self._variables.get((node, i), like, partial(_hidden_value, op, i))
            updated.append(len(inputs))
            owners.append(hidden)
            inputs.append(self._latest(hidden))
        self._append(node, inputs, [(owners[i], inputs[i].info) for i in updated])

    def _control_flow(self, node: Node, op: ops.ControlFlow) -> None:
        walks = []
        for graph in op.subgraphs.values():
            pairs = zip(graph.inputs, op.arguments(node), strict=True)
            handles = {
                inner: self.handles[outer] for inner, outer in pairs if outer in self.handles
            }
            walks.append(_Walk(self._variables, graph, handles))
        writes = list(dict.fromkeys(variable for walk in walks for variable in walk.writes))
        reads = list(dict.fromkeys([*writes, *(v for walk in walks for v in walk.reads)]))
        self._variables.carried += len(walks) * len(reads)
        check_op_count(self._variables.carried // OPERANDS_PER_OP)
        graphs = [walk.graph(reads, writes) for walk in walks]
        sources = [[walk.handles.get(x) for x in walk.outputs] for walk in walks]
        if isinstance(op, ops.While):
            graphs[0] = walks[0].graph(reads, writes if walks[0].writes else [])
            sources[0] = [self.handles.get(x) for x in node.inputs]
        for operand, *named in zip(node.outputs, *sources, strict=True):
            if len(set(named)) > 1:
                raise UnsupportedError(f"only a run could tell which resource {operand} names")
            if named[0] is not None:
                self.handles[operand] = named[0]
        inputs = [*map(self._value, node.inputs), *map(self._latest, reads)]
        node = replace(node, op=op.with_subgraphs(graphs))
        self._append(node, inputs, [(variable, variable.info) for variable in writes])

    def _append(
        self,
        node: Node,
        inputs: Sequence[Operand],
        updates: Sequence[tuple[Variable | None, OperandInfo]] = (),
    ) -> None:
        """Adds the node, with new outputs in place of variables, and more for `updates`."""
        outputs = []
        own = [(self._tensor_variable(x), x.info) for x in node.outputs]
        for i, (variable, info) in enumerate([*own, *updates]):
            is_plain = i < len(own) and variable is None
            outputs.append(node.outputs[i] if is_plain else Operand(replace(info, variable=False)))
            if variable:
                self.writes[variable] = outputs[-1]
        self._nodes.append(Node(node.op, tuple(inputs), tuple(outputs), node.index))

    def _value(self, operand: Operand) -> Operand:
        variable = self._tensor_variable(operand)
        return self._latest(variable) if variable else self._new.get(operand, operand)

    def _latest(self, variable: Variable) -> Operand:
        return self.writes.get(variable) or self._input_for(variable)

    def _input_for(self, variable: Variable) -> Operand:
        return self.reads.setdefault(variable, Operand(variable.info))

    def _tensor_variable(self, operand: Operand) -> Variable | None:
        if not operand.info.variable or operand in self._inputs:
            return None
        return self._variables.get(operand, operand, partial(_first_value, operand))

    def _resource(
        self, handle: Operand, like: Operand, initial: Callable[[], Array] | None = None
    ) -> Variable:
        if handle not in self.handles:
            raise UnsupportedError(f"only a run could tell which resource {handle} names")
        if isinstance(self.handles[handle], ops.Hashtable) != (like is _TABLE):
            raise ModelError(f"tensor {handle} names another kind of resource")
        return self._variables.get(
            self.handles[handle], like, initial or partial(_first_value, like)
        )
