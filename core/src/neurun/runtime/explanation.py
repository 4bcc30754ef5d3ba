"""Plans, in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from neurun.compiler.placement import Placement
from neurun.compiler.plan import Plan, RunRegion, Transfer
from neurun.ir import Node, Operand, ops
from neurun.runtime.control_flow import ControlStage
from neurun.runtime.executable import Executable


class _Line(NamedTuple):
    path: tuple[int | str, ...]  # such as (3, "body", 0)
    node: Node
    placement: Placement
    region: RunRegion | None
    plan: Plan


def placements(executable: Executable) -> tuple[Placement, ...]:
    return tuple(line.placement for line in _lines(executable) if len(line.path) == 1)


def explain(executable: Executable) -> str:
    lines = _lines(executable)
    plans = list({id(x.plan): x.plan for x in lines}.values())
    runs = [step for plan in plans for step in plan.steps if isinstance(step, RunRegion)]
    numbers = {id(run): str(i) for i, run in enumerate(runs)}
    rows: list[Sequence[str]] = [("op", "name", "output", "backend", "region", "note")]
    rows += [
        (
            ".".join(map(str, path)),
            placement.op,
            ", ".join(map(_described, node.outputs)) if region else "",
            placement.backend or "-",
            numbers.get(id(region), "-"),
            _note(placement),
        )
        for path, node, placement, region, _ in lines
    ]
    verdicts = "\n".join(plan.verdict for plan in plans if plan.verdict)
    parts = [_table(rows), *(_spread(plans, numbers) if runs else ()), verdicts]
    return "\n\n".join(filter(None, parts))


@dataclass
class _Load:
    """What falls to one backend."""

    device: str = ""
    regions: int = 0
    ops: int = 0
    multiply_adds: int = 0
    copied: int = 0


def _spread(plans: Sequence[Plan], numbers: Mapping[int, str]) -> tuple[str, str]:
    """The regions and copies in running order, and each backend's totals. A loop counts once."""
    whole = sum(x.multiply_adds for plan in plans for x in plan.placements.values())

    def share(multiply_adds: int) -> str:
        return f"{multiply_adds / whole:.1%}" if whole else "-"

    loads = defaultdict[str, _Load](_Load)
    steps = [("step", "backend", "ops", "multiply-adds", "bytes", "tensor")]
    for plan, step in ((x, step) for x in plans for step in x.steps):
        load = loads[step.backend]
        if isinstance(step, Transfer):
            name, info = "copy out" if step.to_host else "copy in", step.operand.info
            steps.append((name, step.backend, "", "", str(info.nbytes), repr(info.name)))
            load.copied += info.nbytes
        elif isinstance(step, RunRegion):
            name, nodes = f"region {numbers[id(step)]}", step.region.nodes
            work = sum(plan.placements[node].multiply_adds for node in nodes)
            steps.append((name, step.backend, str(len(nodes)), share(work), "", ""))
            load.device = step.device
            load.regions += 1
            load.ops += len(nodes)
            load.multiply_adds += work
    totals = [("total", "regions", "ops", "multiply-adds", "bytes copied", "device")]
    totals += [
        (name, str(x.regions), str(x.ops), share(x.multiply_adds), str(x.copied), x.device)
        for name, x in loads.items()
    ]
    return _table(steps), _table(totals)


def _table(rows: Sequence[Sequence[str]]) -> str:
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
        elif line.region:
            lines += _inner_lines(line)
    return lines


def _inner_lines(whole: _Line) -> Iterator[_Line]:
    """Of a loop or a branch that a backend has taken whole."""
    op = whole.node.op
    for name, graph in op.subgraphs.items() if isinstance(op, ops.ControlFlow) else ():
        for node in graph.nodes:
            path = (*whole.path, name, node.index)
            if isinstance(node.op, ops.NOP):
                yield _Line(path, node, Placement.of_nop(node, node.op), None, whole.plan)
                continue
            placement = replace(whole.placement, index=node.index, op=node.op.name, rejections={})
            yield (line := whole._replace(path=path, node=node, placement=placement))
            yield from _inner_lines(line)


def _own_lines(executable: Executable, path: tuple[int | str, ...]) -> Iterator[_Line]:
    while True:
        plan, rest = executable.plan, executable.rest
        runs = [step for step in plan.steps if isinstance(step, RunRegion)]
        regions = {node: run for run in runs for node in run.region.nodes}
        for node, placement in plan.placements.items():
            yield _Line((*path, node.index), node, placement, regions.get(node), plan)
        if not (rest and rest.latest):
            break
        executable = rest.latest
    for node in rest.graph.nodes if rest else ():
        waiting = Placement(node.index, node.op.name, None, reason=_WAITING)
        yield _Line((*path, node.index), node, waiting, None, plan)


_WAITING = "placed once a run has found its shapes"


def _described(operand: Operand) -> str:
    return f"{operand.dtype} {'dynamic' if operand.info.dynamic else list(operand.shape)}"


def _note(placement: Placement) -> str:
    if placement.backend is None:
        return _WAITING if placement.reason == _WAITING else f"NOP: {placement.reason}"
    notes = [placement.method, placement.reason and f"set by {placement.reason}"]
    notes += [f"not on {backend}: {why}" for backend, why in placement.rejections.items()]
    return "; ".join(filter(None, notes))
