"""Finds out where the nodes of a case would run, without compiling any."""

from neurun.compiler.placement import Placement, place
from neurun.errors import ModelError, UnsupportedError
from neurun.frontend import read_source
from neurun.ir import Graph, Node
from neurun.plugin import CompileContext, KernelRegistry, Region, Stage, StageGenerator
from neurun.plugin.discovery import CORE, Plugins
from neurun.runtime.program import Program
from neurun.runtime.session import Session
from neurun.settings import Settings

REFERENCE = "reference"


def program(graph: Graph, settings: Settings, plugins: Plugins) -> Program:
    """As in `neurun.load`, but deaf to the environment and without a new search for plugins."""
    return Program(read_source(graph), settings, KernelRegistry(), plugins)


class _Idle(StageGenerator):
    """Takes every node, and does nothing with it."""

    runs_dynamic_nodes = True

    def reject(self, node: Node) -> str | None:
        return None

    def generate(self, region: Region) -> Stage:
        return lambda builder: None


class Survey(Plugins, _Idle):
    """Stands in for the plugins and their backends, to see the nodes as the compiler offers them.

    Unlike a session's placements, these include the nodes inside loops and branches.
    """

    def __init__(self, reference: StageGenerator) -> None:
        self.all, self._cache_folder = [], None
        self._reference = reference
        self._nodes: list[Node] = []

    def nodes(self, graph: Graph) -> list[Node]:
        """None at all if `reference` cannot run the graph."""
        self._nodes = []
        try:
            Session(program(graph, Settings((REFERENCE,)), self))
        except (ModelError, UnsupportedError):
            return []
        return self._nodes

    def create_backend(self, name: str, context: CompileContext) -> StageGenerator:
        return self

    def reject(self, node: Node) -> str | None:
        self._nodes.append(node)
        return self._reference.reject(node)


def placements(nodes: list[Node], name: str, backend: StageGenerator) -> dict[Node, Placement]:
    """Each node is on the backend, or else on the core."""
    generators = {name: backend, CORE: _Idle()}
    return place(Graph((), (), tuple(nodes)), Settings((name, CORE)), generators)
