"""Holds each op against the baseline's, and then the whole model against its own ops."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import neurun
from neurun import ir
from neurun.ir import Array, Graph, Node, Operand, ops
from neurun_cli.comparing.measure import (
    Difference,
    Tolerance,
    difference,
    least_scale,
    quantizes,
    rounds_inside,
)
from neurun_cli.comparing.probes import Probed, Tensors, computed_tensors

# Fused ops may round otherwise, and that grows as the drift from the baseline does.
_DRIFT_MARGIN = 2
_FLOAT_GROWTH = 10


@dataclass
class Check:
    """One tensor, in the first run where it diverges, or else in its worst."""

    node: Node
    tensor: Operand
    error: Difference = field(default_factory=Difference)
    limit: float = 0
    drift: float = 0  # from the baseline, with the errors of all earlier ops
    shape: ir.Shape | None = None  # None until it has been compared
    run: int = 0

    @property
    def diverges(self) -> bool:
        return self.error.size > self.limit

    def note(self, run: int, shape: ir.Shape, error: Difference, limit: float) -> None:
        is_worse = error.size > min(limit, self.error.size)
        if self.shape is None or (is_worse and not self.diverges):
            self.run, self.shape, self.error, self.limit = run, shape, error, limit


class Comparison:
    """Give it each run's inputs in turn, as the model may have state."""

    def __init__(self, graph: Graph, ops: Probed, tolerance: Tolerance) -> None:
        self._graph, self._ops, self._tolerance = graph, ops, tolerance
        self._nodes = computed_tensors(graph)
        random = set(filter(_is_unseeded, graph.nodes))
        self._by_chance = _downstream(graph, random)
        self._after_rounding = _downstream(graph, filter(quantizes, graph.nodes))
        self.layers = [Check(node, x) for x, node in self._nodes.items() if node not in random]
        self.outputs = self._checks(graph.outputs)
        self._runs = 0
        # Up to the first run in which an output diverges; and that run's tensors, op by op.
        self._feeds: list[Sequence[Array]] = []
        self._chained: Tensors = {}
        self._drifts: dict[Operand, float] = {}

    def add_run(self, inputs: Sequence[Array], outputs: Tensors, baseline: Tensors) -> None:
        """`outputs` are those of the model compiled as a whole."""
        fed = dict(zip(self._graph.inputs, inputs, strict=True))
        isolated, given = self._ops.run_isolated(inputs, baseline), fed | dict(baseline)
        chained, drifts = fed | dict(self._ops.run(inputs)), {}
        for check in (check for check in self.layers if check.tensor in baseline):
            x, scale = check.tensor, least_scale(check.node, given)
            limit = self._tolerance.limit(x.info, baseline[x], rounds_inside(check.node))
            error = difference(x.info, isolated[x], baseline[x], scale)
            check.note(self._runs, baseline[x].shape, error, limit)
            if x not in self._by_chance:
                drifts[x] = difference(x.info, chained[x], baseline[x], scale).size
                check.drift = max(check.drift, drifts[x])
        if not any(check.diverges for check in self.outputs):
            self._feeds.append(inputs)
            self._chained, self._drifts = chained, drifts
            self._note_fused(self.outputs, outputs)
        for check in (check for check in self.outputs if check.tensor in baseline):
            x, scale = check.tensor, least_scale(check.node, given)
            check.drift = max(check.drift, difference(x.info, outputs[x], baseline[x], scale).size)
        self._runs += 1

    def first_divergence(self, load: Callable[[Graph], neurun.Session]) -> Check | None:
        """In the earliest run that has one, as wrong state can spoil earlier ops of later runs."""
        if wrong := [check for check in self.layers if check.diverges]:
            return min(wrong, key=lambda check: check.run)
        if wrong := [check for check in self.outputs if check.diverges]:
            return self._first_fused(load) or wrong[0]
        return None

    def _first_fused(self, load: Callable[[Graph], neurun.Session]) -> Check | None:
        """Bisects for the fewest ops that go wrong, leaving them free to fuse with each other."""
        nodes = self._graph.nodes

        @cache
        def wrong_after(count: int) -> Check | None:
            later = {*self._graph.outputs, *(x for node in nodes[count:] for x in node.inputs)}
            checks = self._checks(x for node in nodes[:count] for x in node.outputs if x in later)
            tensors = tuple(check.tensor for check in checks)
            session = load(replace(self._graph, outputs=tensors))
            for inputs in self._feeds:
                results = session.run(*inputs)
            self._note_fused(checks, dict(zip(tensors, results, strict=True)))
            return next((check for check in checks if check.diverges), None)

        return wrong_after(bisect_left(range(len(nodes)), True, key=lambda n: bool(wrong_after(n))))

    def _checks(self, tensors: Iterable[Operand]) -> list[Check]:
        settled = (x for x in tensors if x in self._nodes and x not in self._by_chance)
        return [Check(self._nodes[x], x) for x in settled]

    def _note_fused(self, checks: Iterable[Check], fused: Tensors) -> None:
        grown = replace(self._tolerance, relative=_FLOAT_GROWTH * self._tolerance.relative)
        for check in checks:
            x, expected = check.tensor, self._chained[check.tensor]
            limit = grown.limit(x.info, expected, x in self._after_rounding and not x.is_quantized)
            limit = max(limit, _DRIFT_MARGIN * self._drifts.get(x, 0))
            error = difference(x.info, fused[x], expected, least_scale(check.node, self._chained))
            check.note(len(self._feeds) - 1, expected.shape, error, limit)


def _is_unseeded(node: Node) -> bool:
    op = node.op
    if isinstance(op, ops.ControlFlow):
        return any(_is_unseeded(x) for graph in op.subgraphs.values() for x in graph.nodes)
    return isinstance(op, ops.Random) and not (op.seed or op.seed2)


def _downstream(graph: Graph, sources: Iterable[Node]) -> set[Operand]:
    reached = {x for node in sources for x in node.outputs}
    for node in graph.nodes:
        if reached.intersection(node.inputs):
            reached.update(node.outputs)
    return reached
