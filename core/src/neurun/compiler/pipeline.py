"""The passes, in order."""

from collections.abc import Mapping, Sequence

from neurun.compiler.borders import add_transfers, plan_arenas
from neurun.compiler.custom import CustomKernels
from neurun.compiler.inference import fold_constants, specialize
from neurun.compiler.placement import CUSTOM, place
from neurun.compiler.plan import HOST, Plan, RunRegion
from neurun.compiler.regions import cut_regions
from neurun.compiler.rewrites import rewrite
from neurun.compiler.validation import validate
from neurun.errors import blamed_on
from neurun.ir import Graph, Shape
from neurun.plugin import CompileContext, KernelBuilder, Region
from neurun.plugin.discovery import Plugins
from neurun.settings import Settings


class Compiler:
    """Compiles one graph, for any input shapes, with the backends that the settings select."""

    def __init__(
        self, graph: Graph, settings: Settings, kernels: Mapping[str, KernelBuilder]
    ) -> None:
        plugins = Plugins()
        self._settings = settings
        self._generators = {
            name: plugins.create_backend(name, CompileContext(settings))
            for name in settings.selected_backends
        }
        self._generators[CUSTOM] = CustomKernels(kernels, plugins)
        validate(graph)
        self._graph = fold_constants(graph)

    def compile(self, input_shapes: Sequence[Shape]) -> Plan:
        graph = rewrite(specialize(self._graph, input_shapes))
        placements = place(graph, self._settings, self._generators)
        runs = [self._generate(*region) for region in cut_regions(graph, placements)]
        steps = add_transfers(graph, runs)
        return Plan(graph, tuple(placements.values()), tuple(steps), plan_arenas(graph, steps))

    def _generate(self, backend: str, region: Region) -> RunRegion:
        generator = self._generators[backend]
        with blamed_on(f"compiling from {region.nodes[0]} on backend {backend!r}"):
            stage = generator.generate(region)
        memory = HOST if generator.tensor_builder.on_host else generator.tensor_builder
        return RunRegion(backend, region, memory, stage)
