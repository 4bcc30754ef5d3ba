"""A model as compiled. It has no state, so clones of a session share it."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter_ns

from neurun.compiler.pipeline import Compiler, prepare
from neurun.errors import SettingError, located
from neurun.frontend import Contents
from neurun.ir import Array, Graph, Model
from neurun.plugin import KernelRegistry
from neurun.plugin.compiling import compiling
from neurun.plugin.discovery import Plugins
from neurun.runtime.auto.chooser import start_auto
from neurun.runtime.entry import Entry
from neurun.runtime.exhaustion import needs_memory
from neurun.runtime.specializations import Specializations
from neurun.runtime.stored import Prepared, Shelf
from neurun.runtime.tracing.continuous import Trace
from neurun.runtime.tracing.entry import TracedEntry
from neurun.settings import Settings


class Program:
    @needs_memory("loading the model")
    def __init__(
        self,
        contents: Contents,
        settings: Settings,
        kernels: KernelRegistry,
        plugins: Plugins | None = None,
    ) -> None:
        self.contents, self.settings, self.kernels = contents, settings, kernels
        self._trace, self._began = Trace.requested(), perf_counter_ns()
        with compiling:  # all of this imports modules, which a fork must not leave half done
            plugins = plugins or Plugins()
            with located(contents.label):
                start = start_auto if settings.is_auto else Compiler.start
                self._compiler = start(settings, plugins)
                self._shelf = Shelf(contents, self._compiler, kernels, plugins)
                stored = self._shelf.take()
            self._prepared = prepared = stored or self._prepare(plugins)
        self.model, self.variables = prepared.model, prepared.variables
        quick = self._compiler.for_passing_shapes().for_subgraphs()
        self._initializers = [
            (x, Specializations(quick, x.graph, 0)) for x in prepared.initializers
        ]
        self._entries: dict[Graph, Entry] = {}

    def _prepare(self, plugins: Plugins) -> Prepared:
        model = self.contents.parse()
        for index in self.settings.backend_by_index:
            if index >= len(model.main.nodes):
                last = len(model.main.nodes) - 1
                raise SettingError(f"NEURUN_OP_BACKEND_MAP names op {index}; the last op is {last}")
        graphs = [model.main, *(signature.graph for signature in model.signatures.values())]
        shells = {graph: replace(graph, nodes=()) for graph in graphs}
        with located(self.contents.label):
            pure, variables = prepare(list(shells), self.kernels, plugins)
        signatures = {key: replace(x, graph=shells[x.graph]) for key, x in model.signatures.items()}
        return Prepared(
            Model(shells[model.main], signatures),
            {shells[graph]: result for graph, result in pure.items()},
            list(variables.by_key.values()),
            list(variables.initializers.values()),
        )

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the model and its settings, and compiles again where it is opened."""
        return Program, (self.contents, self.settings, self.kernels)

    def initial_state(self) -> tuple[Array, ...]:
        with located(self.contents.label):
            values = {variable: variable.initial() for variable in self.variables}
            for pure, initializer in self._initializers:
                results = initializer.call([values[variable] for variable in pure.reads])
                values.update(zip(pure.writes, results, strict=True))
        return tuple(values.values())

    def entry(self, graph: Graph, state: Sequence[Array]) -> Entry:
        """Compiles the main graph or a signature's, the first time that it is needed."""
        if graph not in self._entries:
            with compiling, located(self.contents.label):
                if graph in self._entries:  # another thread was first
                    return self._entries[graph]
                pure, is_main = self._prepared.graphs[graph], graph is self.model.main
                start = self._began if is_main else perf_counter_ns()
                compiler = self._compiler if is_main else self._compiler.for_subgraphs()
                values = dict(zip(self.variables, state, strict=True))
                shapes = [values[variable].shape for variable in pure.reads]
                plans = self._prepared.plans
                parts, trace = (compiler, pure, shapes, plans.get(graph)), self._trace
                entry = TracedEntry(trace, self._name(graph), *parts) if trace else Entry(*parts)
                recorded = self._entries.setdefault(graph, entry).recorded
                if graph not in plans:
                    plans[graph] = recorded.plan if recorded else None
                    self._shelf.put(self._prepared)
                if isinstance(entry, TracedEntry):
                    entry.note("load", start)
        return self._entries[graph]

    def _name(self, graph: Graph) -> str:
        keys = [key for key, x in self.model.signatures.items() if x.graph is graph]
        return self.contents.label + ("" if graph is self.model.main else f", {keys[0]}")
