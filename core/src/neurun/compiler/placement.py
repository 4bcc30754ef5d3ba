"""Gives each node to a backend, and remembers why."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from neurun.errors import SettingError, UnsupportedError, blamed_on
from neurun.ir import Graph, Node, ops
from neurun.plugin import StageGenerator
from neurun.settings import Settings

CUSTOM = "custom"


@dataclass(frozen=True)
class Placement:
    """Where one op of the file runs."""

    index: int
    op: str
    backend: str | None  # None if nothing is left of the op to run
    method: str = ""  # how the backend runs it, if it has several ways
    reason: str = ""  # the setting that put it there, or why nothing is left of it
    rejections: Mapping[str, str] = field(default_factory=dict)  # by each earlier backend


def place(
    graph: Graph, settings: Settings, generators: Mapping[str, StageGenerator]
) -> dict[Node, Placement]:
    for index in settings.backend_by_index:
        if index >= len(graph.nodes):
            raise SettingError(
                f"NEURUN_OP_BACKEND_MAP names op {index}; the last op is {len(graph.nodes) - 1}"
            )
    return {node: _place(node, settings, generators) for node in graph.nodes}


def _place(node: Node, settings: Settings, generators: Mapping[str, StageGenerator]) -> Placement:
    if isinstance(node.op, ops.NOP):
        return Placement(node.index, node.op.replaces, None, reason=node.op.reason)
    candidates, setting = _candidates(node, settings)
    rejections: dict[str, str] = {}
    for name in candidates:
        with blamed_on(f"offering {node} to backend {name!r}"):
            rejection = generators[name].reject(node)
            if rejection is None:
                method = generators[name].method(node)
                return Placement(node.index, node.op.name, name, method, setting, rejections)
        rejections[name] = rejection
    if isinstance(node.op, ops.Custom):
        raise UnsupportedError(f"{node} cannot run: {rejections[CUSTOM]}")
    reasons = "; ".join(f"{name}: {reason}" for name, reason in rejections.items())
    way_out = f"Change {setting}" if setting else "Add a backend that does to NEURUN_BACKENDS"
    raise UnsupportedError(f"no selected backend takes {node} ({reasons}). {way_out}")


def _candidates(node: Node, settings: Settings) -> tuple[tuple[str, ...], str]:
    """The backends to try, and the variable that chose them if it was not the list."""
    if isinstance(node.op, ops.Custom):
        return (CUSTOM,), ""
    if node.index in settings.backend_by_index:
        return (settings.backend_by_index[node.index],), "NEURUN_OP_BACKEND_MAP"
    if node.op.name in settings.backend_by_op:
        return (settings.backend_by_op[node.op.name],), f"NEURUN_OP_BACKEND_{node.op.name}"
    return settings.backends, ""
