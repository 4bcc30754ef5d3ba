"""A plan, in words."""

from neurun.compiler.placement import Placement
from neurun.compiler.plan import Plan, RunRegion


def explain(plan: Plan) -> str:
    runs = [step for step in plan.steps if isinstance(step, RunRegion)]
    regions = {node.index: str(i) for i, run in enumerate(runs) for node in run.region.nodes}
    shapes = {
        node.index: ", ".join(f"{x.dtype} {list(x.shape)}" for x in node.outputs)
        for node in plan.graph.nodes
    }
    rows = [("op", "name", "output", "backend", "region", "note")]
    rows += [
        (str(p.index), p.op, shapes[p.index], p.backend or "-", regions.get(p.index, "-"), _note(p))
        for p in plan.placements
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _note(placement: Placement) -> str:
    if placement.backend is None:
        return f"NOP: {placement.reason}"
    notes = [placement.method, placement.reason and f"set by {placement.reason}"]
    notes += [f"not on {backend}: {why}" for backend, why in placement.rejections.items()]
    return "; ".join(filter(None, notes))
