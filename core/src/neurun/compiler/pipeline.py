"""The passes, in order."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from neurun.compiler.borders import add_transfers, plan_arenas
from neurun.compiler.custom import supply_custom_ops
from neurun.compiler.folding import Room, fold_constants
from neurun.compiler.host_kernels import CustomKernels
from neurun.compiler.inference import specialize
from neurun.compiler.lanes import lanes_of, schedule
from neurun.compiler.placement import Placement, place
from neurun.compiler.plan import Plan, RunRegion, memory_of
from neurun.compiler.regions import cut_regions
from neurun.compiler.rewrites import rewrite, without_unused
from neurun.compiler.state import PureGraph, Variables
from neurun.compiler.tensor_lists import set_items
from neurun.compiler.validation import validated
from neurun.compiler.wide_integers import ignore_scales_of_wide_integers
from neurun.errors import blamed_on
from neurun.ir import Graph, Node, Shape
from neurun.plugin import (
    CompileContext,
    KernelBuilder,
    Region,
    StageGenerator,
    StoredStage,
    WeightStore,
)
from neurun.plugin.discovery import CORE, CUSTOM, Plugins
from neurun.settings import Settings


def prepare(
    graphs: Sequence[Graph], kernels: Mapping[str, KernelBuilder], plugins: Plugins
) -> tuple[dict[Graph, PureGraph], Variables]:
    """The passes that hold for all input shapes, on the graphs that callers can run."""
    variables, room, prepared = Variables(), Room(), {}
    for graph, supplied in zip(graphs, supply_custom_ops(graphs, kernels, plugins), strict=True):
        pure = variables.purified(validated(supplied))
        folded = fold_constants(ignore_scales_of_wide_integers(pure.graph), room)
        prepared[graph] = replace(pure, graph=without_unused(set_items(folded)))
    return prepared, variables


Chooser: TypeAlias = Callable[["Compiler", Graph, StageGenerator], Plan]
"""Plans a specialised graph in place of the backend list. It gets what `Compiler.compile` got."""


@dataclass(frozen=True)
class Compiler:
    """Compiles prepared graphs, for any input shapes, with the selected backends."""

    settings: Settings
    generators: Mapping[str, StageGenerator]
    chooser: Chooser | None = None
    weights: Mapping[str, WeightStore] = field(default_factory=dict)

    @staticmethod
    def start(settings: Settings, plugins: Plugins) -> Compiler:
        contexts = {name: CompileContext(settings) for name in settings.selected_backends}
        generators = {name: plugins.create_backend(name, x) for name, x in contexts.items()}
        return Compiler(settings, generators, weights={n: x.weights for n, x in contexts.items()})

    def for_subgraphs(self) -> Compiler:
        """Indices in the settings mean ops of the main graph."""
        return replace(self, settings=replace(self.settings, backend_by_index={}))

    def for_passing_shapes(self) -> Compiler:
        quick = {name: x.for_passing_shapes() for name, x in self.generators.items()}
        return replace(self, generators=quick, chooser=None)

    def compile(self, graph: Graph, input_shapes: Sequence[Shape], core: StageGenerator) -> Plan:
        """`core` runs the control flow that no backend takes."""
        whole, rest = specialize(graph, input_shapes)
        whole = rewrite(whole)
        written = {operand for node in whole.nodes for operand in node.outputs}
        outputs = tuple(dict.fromkeys(x for x in whole.outputs if x in written))
        graph = replace(whole, outputs=outputs)
        if self.chooser:
            plan = self.chooser(self, graph, core)
        else:
            generators = self.with_own(core)
            placements = place(graph, self.settings, generators)
            plan = build_plan(graph, placements, generators, self.settings.is_parallel)
        return replace(plan, results=whole.outputs, rest=rest)

    def complete(self, plan: Plan, core: StageGenerator) -> Plan:
        """Generates the stages that a stored plan has left out."""
        generators = self.with_own(core)
        steps = (
            _generate(x.backend, generators[x.backend], x.region)
            if isinstance(x, RunRegion) and not isinstance(x.stage, StoredStage)
            else x
            for x in plan.steps
        )
        return replace(plan, steps=tuple(steps))

    def with_own(self, core: StageGenerator) -> dict[str, StageGenerator]:
        """The backends, and the core's own ways to run ops."""
        return {**self.generators, CUSTOM: CustomKernels(), CORE: core}


def build_plan(
    graph: Graph,
    placements: Mapping[Node, Placement],
    generators: Mapping[str, StageGenerator],
    parallel: bool,
) -> Plan:
    lanes = lanes_of(generators) if parallel else None
    regions = cut_regions(graph, placements, lanes)
    runs = [_generate(name, generators[name], region) for name, region in regions]
    steps = tuple(add_transfers(graph, runs, prompt_waits=parallel))
    overlap = schedule(steps, lanes) if lanes else None
    arenas = plan_arenas(graph, steps, overlap.horizons if overlap else None)
    return Plan(graph, graph.outputs, placements, steps, arenas, overlap)


def _generate(backend: str, generator: StageGenerator, region: Region) -> RunRegion:
    with blamed_on(f"compiling from {region.nodes[0]} on backend {backend!r}"):
        stage = generator.generate(region)
    return RunRegion(backend, memory_of(generator), region, stage, generator.device)
