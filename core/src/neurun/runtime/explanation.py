"""Plans, in words."""

from collections.abc import Iterator
from typing import NamedTuple

from neurun.compiler.placement import Placement
from neurun.compiler.plan import RunRegion
from neurun.ir import Node, Operand
from neurun.runtime.control_flow import ControlStage
from neurun.runtime.executable import Executable


class _Line(NamedTuple):
    path: tuple[int | str, ...]  # such as (3, "body", 0)
    node: Node
    placement: Placement
    region: RunRegion | None


def placements(executable: Executable) -> tuple[Placement, ...]:
    return tuple(line.placement for line in _lines(executable) if len(line.path) == 1)


def explain(executable: Executable) -> str:
    lines = _lines(executable)
    regions = {id(x.region): None for x in lines if x.region}
    numbers = {region: str(i) for i, region in enumerate(regions)}
    rows = [("op", "name", "output", "backend", "region", "note")]
    rows += [
        (
            ".".join(map(str, path)),
            placement.op,
            ", ".join(map(_described, node.outputs)) if region else "",
            placement.backend or "-",
            numbers.get(id(region), "-"),
            _note(placement),
        )
        for path, node, placement, region in lines
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _lines(executable: Executable, path: tuple[int | str, ...] = ()) -> list[_Line]:
    """In the file's order, with the ops of a loop or a branch under it."""
    lines = []
    for line in sorted(_own_lines(executable, path), key=lambda line: line.node.index):
        lines.append(line)
        if line.region and isinstance(line.region.stage, ControlStage):
            for name, graph in line.region.stage.graphs.items():
                lines += _lines(graph.latest, (*line.path, name)) if graph.latest else []
    return lines


def _own_lines(executable: Executable, path: tuple[int | str, ...]) -> Iterator[_Line]:
    while True:
        plan, rest = executable.plan, executable.rest
        runs = [step for step in plan.steps if isinstance(step, RunRegion)]
        regions = {node: run for run in runs for node in run.region.nodes}
        for node, placement in plan.placements.items():
            yield _Line((*path, node.index), node, placement, regions.get(node))
        if not (rest and rest.latest):
            break
        executable = rest.latest
    for node in rest.graph.nodes if rest else ():
        waiting = Placement(node.index, node.op.name, None, reason=_WAITING)
        yield _Line((*path, node.index), node, waiting, None)


_WAITING = "placed once a run has found its shapes"


def _described(operand: Operand) -> str:
    return f"{operand.dtype} {'dynamic' if operand.info.dynamic else list(operand.shape)}"


def _note(placement: Placement) -> str:
    if placement.backend is None:
        return _WAITING if placement.reason == _WAITING else f"NOP: {placement.reason}"
    notes = [placement.method, placement.reason and f"set by {placement.reason}"]
    notes += [f"not on {backend}: {why}" for backend, why in placement.rejections.items()]
    return "; ".join(filter(None, notes))
