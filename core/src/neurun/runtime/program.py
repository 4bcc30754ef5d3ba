"""A model as compiled. It has no state, so clones of a session share it."""

from collections.abc import Sequence

from neurun.compiler.pipeline import Compiler, prepare
from neurun.errors import SettingError, located
from neurun.frontend import Contents
from neurun.ir import Array, Graph
from neurun.plugin import KernelRegistry
from neurun.plugin.discovery import Plugins
from neurun.runtime.auto.chooser import start_auto
from neurun.runtime.entry import Entry
from neurun.runtime.specializations import Specializations, compiling
from neurun.settings import Settings


class Program:
    def __init__(
        self,
        contents: Contents,
        settings: Settings,
        kernels: KernelRegistry,
        plugins: Plugins | None = None,
    ) -> None:
        self.contents, self.settings, self.kernels = contents, settings, kernels
        self.model = model = contents.parse()
        for index in settings.backend_by_index:
            if index >= len(model.main.nodes):
                last = len(model.main.nodes) - 1
                raise SettingError(f"NEURUN_OP_BACKEND_MAP names op {index}; the last op is {last}")
        graphs = list(dict.fromkeys([model.main, *(x.graph for x in model.signatures.values())]))
        with compiling, located(contents.label):
            plugins = plugins or Plugins()
            self._compiler = (start_auto if settings.is_auto else Compiler.start)(settings, plugins)
            self._graphs, variables = prepare(graphs, kernels, plugins)
        self.variables = list(variables.by_key.values())
        self._initializers = [
            (
                pure,
                Specializations(self._compiler.for_passing_shapes().for_subgraphs(), pure.graph, 0),
            )
            for pure in variables.initializers.values()
        ]
        self._entries: dict[Graph, Entry] = {}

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
                pure, is_main = self._graphs[graph], graph is self.model.main
                compiler = self._compiler if is_main else self._compiler.for_subgraphs()
                values = dict(zip(self.variables, state, strict=True))
                shapes = [values[variable].shape for variable in pure.reads]
                self._entries.setdefault(graph, Entry(compiler, pure, shapes))
        return self._entries[graph]
