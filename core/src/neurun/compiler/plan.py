"""A compiled graph. It is immutable and holds no tensors, so all callers share it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from neurun.compiler.placement import Placement
from neurun.ir import Graph, Node, Operand
from neurun.plugin import MemoryPlan, Region, Stage, TensorBuilder

HOST = TensorBuilder()
"""A TensorBuilder stands for its memory; all backends that use the host's share this one."""


@dataclass(frozen=True)
class RunRegion:
    backend: str
    region: Region
    memory: TensorBuilder
    stage: Stage


@dataclass(frozen=True)
class Transfer:
    """A copy between the host and a backend's own memory."""

    operand: Operand
    memory: TensorBuilder
    to_host: bool


Step: TypeAlias = RunRegion | Transfer


@dataclass(frozen=True)
class Plan:
    graph: Graph  # each of its outputs is a different operand, which a step writes
    results: tuple[Operand, ...]  # picked from its inputs, its outputs and constants
    rest: Graph | None  # what must wait for the shapes of the results, and takes them as inputs
    placements: Mapping[Node, Placement]
    steps: tuple[Step, ...]
    arenas: Mapping[TensorBuilder, MemoryPlan[Operand]]
