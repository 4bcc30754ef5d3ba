"""Ops that run other graphs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar

from neurun.errors import ModelError
from neurun.ir.graph import Graph, Node, Op, ShapeUnknown
from neurun.ir.operand import Array, Operand, Shape


class ControlFlow(Op):
    """Each field is a graph, whose inputs stand for the node's arguments.

    If the node is not dynamic, then by the time a backend sees it, all shapes in them are final.
    """

    required_inputs = 0
    optional_inputs = None
    output_count = None
    first_argument: ClassVar[int] = 0

    @property
    def subgraphs(self) -> dict[str, Graph]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def with_subgraphs(self, graphs: Sequence[Graph]) -> ControlFlow:
        return replace(self, **dict(zip(self.subgraphs, graphs, strict=True)))

    def arguments(self, node: Node) -> tuple[Operand, ...]:
        return node.inputs[self.first_argument :]

    def multiply_adds(self, node: Node) -> int:
        """In one run of each graph."""
        inner = (x for graph in self.subgraphs.values() for x in graph.nodes)
        return sum(x.op.multiply_adds(x) for x in inner)

    def check(self, node: Node) -> None:
        """Raises unless the graphs take the node's arguments, and give its outputs."""
        for name, graph in self.subgraphs.items():
            _require_types(f"the inputs of its {name} graph", graph.inputs, self.arguments(node))
            if name != "cond":
                _require_types(f"the outputs of its {name} graph", graph.outputs, node.outputs)

    def output_shapes(self, node: Node) -> list[Shape]:
        """The compiler finds them, if it can, by deriving the shapes in the graphs."""
        raise ShapeUnknown


def _require_types(what: str, found: Sequence[Operand], wanted: Sequence[Operand]) -> None:
    ours, theirs = ([str(x.dtype) for x in operands] for operands in (found, wanted))
    if ours != theirs:
        raise ModelError(f"{what} have the types {ours}, and must have {theirs}")


@dataclass(frozen=True)
class Composite(ControlFlow):
    """Stands for a graph of other ops, which runs in its place."""

    builtin = "STABLEHLO_COMPOSITE"

    decomposition: Graph

    def expand(self, node: Node) -> Graph:
        return self.decomposition


@dataclass(frozen=True)
class While(ControlFlow):
    """Replaces its values by the outputs of `body`, for as long as `cond` says so.

    Inputs beyond the number of outputs stay as they are. If `cond` changes state, it has more
    outputs after its answer, which replace the last of the values.
    """

    builtin = "WHILE"

    cond: Graph
    body: Graph

    def check(self, node: Node) -> None:
        super().check(node)
        _require_types("its outputs", node.outputs, node.inputs)
        if [x.dtype for x in self.cond.outputs] != [bool]:
            raise ModelError("its cond graph must give one bool")


class Branch(ControlFlow):
    """Runs the one of its graphs that the first input chooses."""

    required_inputs = 1
    first_argument = 1
    selector_type: ClassVar[str]

    def choice(self, selector: Array) -> int:
        raise NotImplementedError

    def check(self, node: Node) -> None:
        super().check(node)
        if node.inputs[0].dtype != self.selector_type or not self.subgraphs:
            raise ModelError(f"it needs a graph to run, and a {self.selector_type} to choose it")

    def expand(self, node: Node) -> Graph | None:
        selector = node.inputs[0]
        if selector.info.size != 1:
            raise ModelError(f"tensor {selector} must hold one value")
        if not selector.is_constant:
            return None
        chosen = list(self.subgraphs.values())[self.choice(selector.constant)]
        return replace(chosen, inputs=(selector, *chosen.inputs))


@dataclass(frozen=True)
class If(Branch):
    builtin = "IF"
    selector_type = "bool"

    then: Graph
    otherwise: Graph

    def choice(self, selector: Array) -> int:
        return 0 if selector.item() else 1


@dataclass(frozen=True)
class Case(Branch):
    """An index that is out of range chooses the last graph."""

    builtin = "STABLEHLO_CASE"
    selector_type = "int32"

    branches: tuple[Graph, ...]

    @property
    def subgraphs(self) -> dict[str, Graph]:
        return {f"branch{i}": graph for i, graph in enumerate(self.branches)}

    def with_subgraphs(self, graphs: Sequence[Graph]) -> Case:
        return Case(tuple(graphs))

    def choice(self, selector: Array) -> int:
        index = int(selector.item())
        return index if 0 <= index < len(self.branches) else len(self.branches) - 1
