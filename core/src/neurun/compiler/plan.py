"""A compiled graph. It is immutable and holds no tensors, so all callers share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from neurun.compiler.placement import Placement
from neurun.ir import Graph, Node, Operand
from neurun.plugin import MemoryPlan, Region, Stage, StageGenerator, TensorBuilder

HOST = TensorBuilder()
"""A TensorBuilder stands for its memory; all backends that use the host's share this one."""


def memory_of(generator: StageGenerator) -> TensorBuilder:
    return HOST if generator.tensor_builder.on_host else generator.tensor_builder


@dataclass(frozen=True)
class RunRegion:
    backend: str
    memory: TensorBuilder
    region: Region
    stage: Stage
    device: str


@dataclass(frozen=True)
class Transfer:
    """A copy between the host and a backend's own memory. It may only be queued."""

    backend: str
    memory: TensorBuilder
    operand: Operand
    to_host: bool


@dataclass(frozen=True)
class Wait:
    """For all the work that is queued in a backend's own memory."""

    backend: str
    memory: TensorBuilder


Step: TypeAlias = RunRegion | Transfer | Wait


@dataclass(frozen=True)
class Schedule:
    """How a plan's steps, given by position, spread over threads."""

    lanes: Sequence[Sequence[int]]  # the first has any custom kernels and loops
    awaited: Sequence[Sequence[int]]  # for each step, those of other lanes that it must follow
    horizons: Sequence[int]  # for each step, the last that need not follow it


@dataclass(frozen=True)
class Plan:
    graph: Graph  # each of its outputs is a different operand, which a step writes
    results: tuple[Operand, ...]  # picked from its inputs, its outputs and constants
    placements: Mapping[Node, Placement]
    steps: tuple[Step, ...]
    arenas: Mapping[TensorBuilder, MemoryPlan[Operand]]
    schedule: Schedule | None  # if steps are to overlap
    rest: Graph | None = None  # what must wait for the shapes of the results, and takes them
    verdict: str = ""  # what `auto` chose, and why
