"""One small graph, and inputs for it."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TypeAlias
from zlib import crc32

import numpy as np

from neurun.ir import ABSENT, Array, Graph, Node, Operand

Source: TypeAlias = Callable[[np.random.Generator], Array]


@dataclass(frozen=True, repr=False)
class Case:
    """Run it with `neurun.load(case.graph, backends=...).run(*case.feeds)`."""

    op: str
    type: str
    seed: int
    graph: Graph
    sources: tuple[Source, ...]  # of the inputs' values
    constants: tuple[Operand, ...]

    @property
    def id(self) -> str:
        return f"{self.op}-{self.type}-{self.seed}"

    @property
    def feeds(self) -> list[Array]:
        """An array for each input of the graph."""
        return self.other_feeds(0)

    def other_feeds(self, number: int) -> list[Array]:
        """Each number gives other values in the same shapes. Number 0 gives `feeds`."""
        rng = np.random.default_rng([crc32(self.id.encode()), number])
        return [source(rng) for source in self.sources]

    def __repr__(self) -> str:
        return f"<Case {self.id}>"

    def __str__(self) -> str:
        return "\n  ".join([self.id, *map(_described_node, self.graph.nodes)])


def _described_node(node: Node) -> str:
    values = {field.name: getattr(node.op, field.name) for field in fields(node.op)}
    options = [f"{name}={x}" for name, x in values.items() if not _has_graph(x)]
    inputs, outputs = (", ".join(map(_described, xs)) for xs in (node.inputs, node.outputs))
    return f"{node.op.name}({', '.join(options)}): {inputs} -> {outputs}"


def _has_graph(option: object) -> bool:
    return isinstance(option[0] if isinstance(option, tuple) and option else option, Graph)


def _described(operand: Operand) -> str:
    if operand is ABSENT:
        return "absent"
    text = f"{operand.type} {'dynamic' if operand.info.dynamic else list(operand.shape)}"
    if not operand.is_constant:
        return f"{operand.info.name} {text}"
    is_setting = operand.type in ("int32", "int64") and operand.info.size <= 12
    return f"constant {text}" + (f" = {operand.constant.tolist()}" if is_setting else "")
