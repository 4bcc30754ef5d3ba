"""Finds out which nodes a case offers to a backend, without compiling any."""

from neurun.errors import ModelError, UnsupportedError
from neurun.frontend import read_source
from neurun.ir import Graph, Node
from neurun.plugin import CompileContext, KernelRegistry, Region, Stage, StageGenerator
from neurun.plugin.discovery import Plugins
from neurun.runtime.program import Program
from neurun.runtime.session import Session
from neurun.settings import Settings

REFERENCE = "reference"


def load(graph: Graph, settings: Settings, plugins: Plugins) -> Session:
    """`neurun.load`, deaf to the environment and without a new search for plugins."""
    return Session(Program(read_source(graph), settings, KernelRegistry(), plugins))


class Survey(Plugins, StageGenerator):
    """Stands in for every backend, to see the nodes as the compiler offers them.

    Unlike a session's placements, these include the nodes of loops and branches.
    """

    runs_dynamic_nodes = True

    def __init__(self, reference: StageGenerator) -> None:
        self.all = []
        self._reference = reference
        self._nodes: list[Node] = []

    def nodes(self, graph: Graph) -> list[Node]:
        """None at all if `reference` cannot run the graph."""
        self._nodes = []
        try:
            load(graph, Settings((REFERENCE,)), self)
        except (ModelError, UnsupportedError):
            return []
        return self._nodes

    def create_backend(self, name: str, context: CompileContext) -> StageGenerator:
        return self

    def reject(self, node: Node) -> str | None:
        self._nodes.append(node)
        return self._reference.reject(node)

    def generate(self, region: Region) -> Stage:
        return lambda builder: None
