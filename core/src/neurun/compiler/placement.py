"""Gives each node to a backend, and remembers why."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile

from neurun.errors import UnsupportedError, blamed_on
from neurun.ir import Graph, Node, ops
from neurun.plugin import StageGenerator
from neurun.plugin.discovery import CORE, CUSTOM
from neurun.settings import Settings


@dataclass(frozen=True)
class Placement:
    """Where one op of the file runs."""

    index: int
    op: str
    backend: str | None  # None if nothing is left of the op to run
    method: str = ""  # how the backend runs it, if it has several ways
    reason: str = ""  # the setting that put it there, or why nothing is left of it
    rejections: Mapping[str, str] = field(default_factory=dict)  # by each earlier backend
    multiply_adds: int = 0  # in one run of it; 0 if only a run can tell
    type: str = ""  # of its data, such as "qint8", if it has multiply-adds

    @staticmethod
    def of_nop(node: Node, op: ops.NOP) -> "Placement":
        return Placement(node.index, op.replaces, None, reason=op.reason)


def place(
    graph: Graph, settings: Settings, generators: Mapping[str, StageGenerator]
) -> dict[Node, Placement]:
    return {node: _place(node, settings, generators) for node in graph.nodes}


def _place(node: Node, settings: Settings, generators: Mapping[str, StageGenerator]) -> Placement:
    if isinstance(node.op, ops.NOP):
        return Placement.of_nop(node, node.op)
    candidates, setting = _candidates(node, settings)
    rejections: dict[str, str] = {}
    for name in candidates:
        with blamed_on(f"offering {node} to backend {name!r}"):
            rejection = _rejection(node, generators[name])
            if rejection is None and name != CORE and not setting:
                rejection = _wanted_elsewhere(node, name, settings, generators)
            if rejection is None:
                method = generators[name].method(node)
                work = 0 if node.is_dynamic or name == CORE else node.op.multiply_adds(node)
                how = name, method, setting, rejections, work, node.type if work else ""
                return Placement(node.index, node.op.name, *how)
        rejections[name] = rejection
    reasons = "; ".join(f"{name}: {reason}" for name, reason in rejections.items())
    way_out = f"Change {setting}" if setting else "Add a backend that does to NEURUN_BACKENDS"
    raise UnsupportedError(f"no selected backend takes {node} ({reasons}). {way_out}")


def _rejection(node: Node, generator: StageGenerator) -> str | None:
    if node.is_dynamic and not generator.runs_dynamic_nodes:
        return "the shape of its output depends on the data"
    return generator.reject(node)


def _wanted_elsewhere(
    node: Node, backend: str, settings: Settings, generators: Mapping[str, StageGenerator]
) -> str | None:
    """A backend gets a whole loop or branch only if no op in it would go to another one first."""
    graphs = node.op.subgraphs.values() if isinstance(node.op, ops.ControlFlow) else ()
    for inner in (x for graph in graphs for x in graph.nodes if not isinstance(x.op, ops.NOP)):
        candidates, _ = _candidates(inner, replace(settings, backend_by_index={}))
        for other in takewhile(backend.__ne__, candidates):
            if _rejection(inner, generators[other]) is None:
                return f"{inner} in its graphs goes to {other}"
        if reason := _wanted_elsewhere(inner, backend, settings, generators):
            return reason
    return None


def _candidates(node: Node, settings: Settings) -> tuple[tuple[str, ...], str]:
    """The backends to try, and the variable that chose them if it was not the list."""
    last = [CORE] if isinstance(node.op, ops.ControlFlow) else []
    if isinstance(node.op, ops.Custom):
        if not node.op.sources:
            return (CUSTOM,), ""
        last = [CUSTOM]
    if node.index in settings.backend_by_index:
        return (settings.backend_by_index[node.index], *last), "NEURUN_OP_BACKEND_MAP"
    for name in (node.part_of, node.op.name):
        if name in settings.backend_by_op:
            return (settings.backend_by_op[name], *last), f"NEURUN_OP_BACKEND_{name}"
    return (*settings.backends, *last), ""
