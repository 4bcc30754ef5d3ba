"""The shortest path through the segments, each on one backend, with the copies between them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from neurun.compiler.plan import HOST
from neurun.ir import Operand
from neurun.plugin import TensorBuilder

_MAX_PATHS = 64  # branches multiply the ways in which live tensors can be spread
_SWITCH_SECONDS = 5e-6  # for one more region, so that noise does not cut the graph up

CopyCost: TypeAlias = Callable[[TensorBuilder, Operand, bool], float]


class Option(NamedTuple):
    """A way to run one segment."""

    backend: str
    seconds: float  # without the copies of its inputs and outputs
    reads: Sequence[tuple[Operand, TensorBuilder]]
    writes: Sequence[tuple[Operand, TensorBuilder]]


class _Live(NamedTuple):
    ready: float
    home: TensorBuilder
    holders: frozenset[TensorBuilder]


_INPUT = _Live(0.0, HOST, frozenset([HOST]))


@dataclass(frozen=True)
class _Path:
    backends: tuple[str, ...]
    clocks: Mapping[str, float]  # when each lane is free
    live: Mapping[Operand, _Live]

    @property
    def cost(self) -> tuple[float, float]:
        return max(self.clocks.values()), sum(self.clocks.values())

    def then(
        self,
        option: Option,
        lane: str,
        results: Collection[Operand],
        needed: Collection[Operand],
        copy: CopyCost,
    ) -> "_Path":
        live = dict(self.live)
        now = max(
            [self.clocks.get(lane, 0.0), *(live.get(x, _INPUT).ready for x, _ in option.reads)]
        )

        def bring(operand: Operand, memory: TensorBuilder) -> float:
            ready, home, holders = live.get(operand, _INPUT)
            seconds = 0.0
            if memory not in holders:
                seconds += 0.0 if HOST in holders else copy(home, operand, True)
                seconds += 0.0 if memory is HOST else copy(memory, operand, False)
                live[operand] = _Live(ready, home, holders | {HOST, memory})
            return seconds

        now += sum(bring(*read) for read in option.reads) + option.seconds
        now += _SWITCH_SECONDS * (self.backends[-1:] != (option.backend,))
        live.update({x: _Live(now, memory, frozenset([memory])) for x, memory in option.writes})
        now += sum(bring(x, HOST) for x, _ in option.writes if x in results)
        live = {x: where for x, where in live.items() if x in needed}
        return _Path((*self.backends, option.backend), {**self.clocks, lane: now}, live)


def quickest_path(
    segments: Sequence[Sequence[Option]],
    results: Collection[Operand],
    parallel: bool,
    copy: CopyCost,
) -> tuple[str, ...]:
    """A backend for each segment. `results` must end up on the host."""
    paths = [_Path((), {}, {})]
    for i, options in enumerate(segments):
        needed = {x for later in segments[i + 1 :] for x, _ in later[0].reads}
        longer = [
            path.then(option, option.backend if parallel else "", results, needed, copy)
            for path in paths
            for option in options
        ]
        # On one lane, a path's future depends only on its last backend and where its tensors are.
        best: dict[object, _Path] = {}
        for path in sorted(longer, key=lambda path: path.cost):
            away = frozenset((x, v.holders) for x, v in path.live.items() if v.holders != {HOST})
            best.setdefault(path.backends if parallel else (path.backends[-1], away), path)
        paths = list(best.values())[:_MAX_PATHS]
    return paths[0].backends
