"""Where a model's ops would run, as far as that can be found out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import neurun
from neurun import OperandInfo, Placement, ir
from neurun.ir import ops

NO_KERNEL = "no kernel"
_MODEL_FAULTS = (neurun.UnsupportedError, neurun.ModelError, neurun.InputError)


@dataclass(frozen=True)
class Placing:
    by_index: Mapping[int, Sequence[Placement]] = field(default_factory=dict)  # an op may expand
    outputs: Sequence[OperandInfo] = ()  # with the shapes that compiling derives
    problem: str = ""

    def backend(self, index: int) -> str:
        """Empty if it is unknown, or if nothing is left of the op."""
        return ",".join(dict.fromkeys(x.backend for x in self._running(index) if x.backend))

    def reason(self, index: int) -> str:
        notes = (note for placement in self._running(index) for note in _notes(placement))
        return "; ".join(dict.fromkeys(filter(None, notes)))

    def _running(self, index: int) -> Sequence[Placement]:
        parts = self.by_index.get(index, ())
        return [part for part in parts if part.backend] or parts[:1]


def _notes(placement: Placement) -> list[str]:
    if placement.backend is None:
        return [placement.reason]
    refusals = [f"not on {backend}: {why}" for backend, why in placement.rejections.items()]
    return [placement.method, placement.reason and f"set by {placement.reason}", *refusals]


def place(
    path: Path, nodes: Iterable[ir.Node], signature: str | None, backends: str | None
) -> Placing:
    """If only custom kernels are missing, stand-ins for them let the other ops be placed."""
    compiled = partial(_compiled, path, signature, backends)
    try:
        return compiled({})
    except _MODEL_FAULTS as error:
        problem = str(error)
    installed = {kernel.id for kernel in neurun.installed_kernels() if not kernel.problem}
    customs = (node.op for node in nodes if isinstance(node.op, ops.Custom))
    if missing := {op.id: op.name for op in customs if op.id not in installed}:
        with suppress(*_MODEL_FAULTS, neurun.BackendError):
            return replace(compiled(missing), problem=problem)
    return Placing(problem=problem)


def _compiled(
    path: Path, signature: str | None, backends: str | None, missing: Mapping[str, str]
) -> Placing:
    session = neurun.load(path, backends=backends, kernels=dict.fromkeys(missing, _stand_in))
    runner = session.signatures[signature] if signature else session
    by_index = defaultdict(list)
    for placement in runner.placements:
        if placement.op in missing.values():
            placement = Placement(placement.index, placement.op, NO_KERNEL)
        by_index[placement.index].append(placement)
    return Placing(dict(by_index), runner.outputs)


def _stand_in(*inputs: object, **options: object) -> None:
    raise NotImplementedError
