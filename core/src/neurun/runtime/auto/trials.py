"""Builds and times the plans of one graph, and of parts of it, compiling no region twice."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from neurun.compiler.pipeline import Compiler, build_plan
from neurun.compiler.placement import Placement, place
from neurun.compiler.plan import Plan
from neurun.errors import BackendError, Error
from neurun.ir import Graph, Node, ops
from neurun.plugin import ExecutionBuilder, Region, Stage, StageGenerator
from neurun.plugin.discovery import CORE, CUSTOM
from neurun.runtime.auto.timing import Timer, plan_timer, sample

logger = logging.getLogger(__name__)


class Trials:
    """A choice names, for each node, the backend to try first. The others follow as fallbacks."""

    def __init__(self, compiler: Compiler, graph: Graph, core: StageGenerator) -> None:
        self.graph = graph
        self.parallel = compiler.settings.is_parallel
        own = compiler.with_own(core)
        self.generators: dict[str, StageGenerator] = {x: _Thrifty(own[x]) for x in own}
        # The core can run these, which is a nearer fallback than another backend.
        nodes = (x for x in graph.nodes if isinstance(x.op, ops.Custom | ops.ControlFlow))
        hosted = replace(graph, nodes=tuple(nodes))
        self.placements: dict[str, dict[Node, Placement]] = {}
        for name in (backends := compiler.settings.backends):
            try:
                listed = replace(compiler.settings, backends=(name, *backends))
                alone = replace(compiler.settings, backends=(name,))
                self.placements[name] = place(graph, listed, own) | place(hosted, alone, own)
            except BackendError as error:
                if name == backends[0]:
                    raise
                logger.info("auto passes over backend %r: %s", name, error)
        self.backends = list(self.placements)
        self._untimed = set(filter(self._is_untimed, graph.nodes))

    def takers(self, node: Node) -> list[str | None]:
        """Where the node goes under each first choice."""
        return [placements[node].backend for placements in self.placements.values()]

    def _is_untimed(self, node: Node) -> bool:
        """Made-up data could run a loop for ever, or ask for a huge tensor.

        A user's kernel that has no rival would only add the same time to every placement.
        """
        takers = set(self.takers(node))
        return node.is_dynamic or isinstance(node.op, ops.ControlFlow) or takers == {CUSTOM}

    def plan(self, choice: Sequence[str]) -> Plan:
        return build_plan(
            self.graph, self._placed(self.graph, choice), self.generators, self.parallel
        )

    def outcome(self, graph: Graph, choice: Sequence[str]) -> tuple[str | None, ...]:
        """Where the nodes go, which two choices may have in common."""
        return tuple(x.backend for x in self._placed(graph, choice).values())

    def start(self, graph: Graph, choice: Sequence[str]) -> tuple[Plan, Timer] | None:
        """Compiles and runs the whole graph or a part of it. None if that fails."""
        placements = self._placed(graph, choice)
        for node in self._untimed.intersection(placements):
            placements[node] = replace(placements[node], backend=CORE)

        def plan_for(integer: int) -> Plan:
            generators = self.generators | {CORE: _StandIn(integer)}
            return build_plan(graph, placements, generators, self.parallel)

        try:
            return plan_timer(plan_for)
        except Error as error:
            logger.info("auto cannot time %s: %s", " and ".join(dict.fromkeys(choice)), error)
            return None

    def _placed(self, graph: Graph, choice: Sequence[str]) -> dict[Node, Placement]:
        return {x: self.placements[name][x] for x, name in zip(graph.nodes, choice, strict=True)}


class _Thrifty(StageGenerator):
    """Hands out again the stages that a backend has generated."""

    def __init__(self, backend: StageGenerator) -> None:
        self.tensor_builder, self.device = backend.tensor_builder, backend.device
        self._backend = backend
        self._stages: dict[object, Stage] = {}

    def reject(self, node: Node) -> str | None:
        return self._backend.reject(node)

    def generate(self, region: Region) -> Stage:
        key = region.inputs, region.outputs, region.nodes
        if key not in self._stages:
            self._stages[key] = self._backend.generate(region)
        return self._stages[key]


class _StandIn(StageGenerator):
    """Writes samples in place of a node's results."""

    def __init__(self, integer: int) -> None:
        self._integer = integer

    def reject(self, node: Node) -> str | None:
        return None

    def generate(self, region: Region) -> Stage:
        samples = {x: sample(x, self._integer) for x in region.outputs if not x.info.dynamic}

        def stage(builder: ExecutionBuilder) -> None:
            for operand, values in samples.items():
                builder.append(partial(builder.host_tensor(operand).write, values))

        return stage
