"""Ops, the nodes that apply them, and the graphs that the nodes form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, TypeVar

from neurun.errors import ModelError
from neurun.ir.operand import ABSENT, Array, Operand, Shape


class ShapeUnknown(Exception):
    """A shape rule raises this when the answer depends on values that only a run will have."""


@dataclass(frozen=True)
class Op(ABC):
    """An operation. Each subclass holds one op's attributes, validation and shape rule.

    Ops are pure. One that has state returns the next state, after the outputs that the file lists.
    """

    builtin: ClassVar[str] = ""  # the format's name for it
    required_inputs: ClassVar[int] = 1
    optional_inputs: ClassVar[int | None] = 0  # None: any number
    may_omit: ClassVar[tuple[int, ...]] = ()  # required inputs that may still be ABSENT
    output_count: ClassVar[int | None] = 1  # in the file; None: any number
    data_input: ClassVar[int] = 0  # the input whose type is "the op's type"
    state_inputs: ClassVar[tuple[int, ...]] = ()  # each that is present adds an output

    @property
    def name(self) -> str:
        return type(self).__name__

    @classmethod
    def check_input_count(cls, count: int) -> None:
        most = count if cls.optional_inputs is None else cls.required_inputs + cls.optional_inputs
        if not cls.required_inputs <= count <= most:
            raise ModelError(f"it cannot take {count} inputs")

    @abstractmethod
    def output_shapes(self, node: Node) -> list[Shape]:
        """Derives the shapes from the inputs, or raises ModelError if they do not suit the op."""

    def multiply_adds(self, node: Node) -> int:
        """The products that its definition sums, padding included, if it is made of such sums."""
        return 0

    def can_evaluate(self, node: Node) -> bool:
        """Whether `evaluate` computes this node."""
        return False

    def evaluate(self, node: Node, *inputs: Array) -> Array | tuple[Array, ...]:
        """Computes a light op with NumPy, so that the compiler can fold shapes and constants."""
        raise NotImplementedError

    def expand(self, node: Node) -> Graph | None:
        """Other ops to run instead, as a graph whose inputs and outputs stand for the node's."""
        return None

    def hidden_state(self) -> tuple[Array, ...]:
        """The first value of any state that the file has no tensor for.

        Each becomes a last input of the node, and its next value a last output.
        """
        return ()


OpT_co = TypeVar("OpT_co", bound=Op, covariant=True)


@dataclass(frozen=True, eq=False)
class NodeOf(Generic[OpT_co]):
    """An op applied to operands. Annotate with `NodeOf[Conv2D]` to have typed attributes."""

    op: OpT_co
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    index: int  # of the op in the model file
    part_of: str = ""  # the name of that op, if this one comes from its expansion

    @property
    def output(self) -> Operand:
        """The output of a node that has only one."""
        (output,) = self.outputs
        return output

    @property
    def data(self) -> Operand:
        """The input that the op works on, as opposed to its weights, indices or shapes."""
        return self.inputs[self.op.data_input]

    @property
    def type(self) -> str:
        """The data's type, or "hybrid" for float32 data with quantised weights.

        An op without inputs has the type of its output.
        """
        name = (self.data if self.inputs else next(iter(self.outputs), ABSENT)).type
        weights = (x.is_quantized and x.dtype.itemsize < 4 for x in self.inputs)  # no shape or bias
        return "hybrid" if name == "float32" and any(weights) else name

    @property
    def is_dynamic(self) -> bool:
        """Whether only a run decides the shapes of its outputs."""
        return any(operand.info.dynamic for operand in self.outputs)

    def with_derived_shapes(self) -> NodeOf[OpT_co]:
        """With new outputs, whose shapes follow from the inputs or are dynamic."""
        try:
            shapes = self.op.output_shapes(self)
        except ShapeUnknown:
            return replace(self, outputs=tuple(x.as_dynamic() for x in self.outputs))
        if len(shapes) != len(self.outputs):
            raise ModelError(f"it has {len(self.outputs)} outputs, and must have {len(shapes)}")
        return replace(self, outputs=tuple(map(Operand.with_shape, self.outputs, shapes)))

    def renamed(self, new: Mapping[Operand, Operand]) -> NodeOf[OpT_co]:
        """Reading other operands in place of the keys."""
        inputs = tuple(new.get(x, x) for x in self.inputs)
        return self if inputs == self.inputs else replace(self, inputs=inputs)

    def optional_input(self, position: int) -> Operand | None:
        present = position < len(self.inputs) and self.inputs[position] is not ABSENT
        return self.inputs[position] if present else None

    def __str__(self) -> str:
        whole = f", part of {self.part_of}" if self.part_of else ""
        return f"op {self.index} ({self.op.name}{whole})"


Node = NodeOf[Op]


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in an order in which each operand is written once, before it is read."""

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    nodes: tuple[Node, ...]

    def operands(self) -> list[Operand]:
        """Each once, in the order of first use."""
        used = (x for node in self.nodes for x in (*node.inputs, *node.outputs))
        return [x for x in dict.fromkeys([*self.inputs, *used, *self.outputs]) if x is not ABSENT]

    def readers(self) -> dict[Operand, list[Node]]:
        """The nodes that read each operand, once for each input that it feeds."""
        readers = defaultdict(list)
        for node in self.nodes:
            for operand in node.inputs:
                readers[operand].append(node)
        return readers

    @classmethod
    def enclosing(cls, nodes: Iterable[Node], outputs: Iterable[Operand]) -> Graph:
        """A graph whose inputs are whatever it needs at run time and `nodes` do not write."""
        nodes, outputs = tuple(nodes), tuple(outputs)
        written = {operand for node in nodes for operand in node.outputs}
        read = dict.fromkeys([*(x for node in nodes for x in node.inputs), *outputs])
        inputs = tuple(x for x in read if x not in written and not x.is_constant)
        return cls(inputs, outputs, nodes)


@dataclass(frozen=True)
class Signature:
    """A named way into a model, with the author's names for a graph's inputs and outputs."""

    graph: Graph
    inputs: Mapping[str, int]  # name to position
    outputs: Mapping[str, int]


@dataclass(frozen=True)
class Model:
    """Other graphs, such as the bodies of loops, belong to the ops that run them."""

    main: Graph
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    metadata: Mapping[str, Array] = field(default_factory=dict)  # the file's named bytes
    description: str = ""
