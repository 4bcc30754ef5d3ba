"""The session behind an interpreter, and the way to tensors that it has fused away."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from neurun.compiler.inference import specialize
from neurun.frontend import Contents
from neurun.ir import Array, OperandInfo, Shape
from neurun.plugin import KernelRegistry
from neurun.runtime.entry import Entry
from neurun.runtime.program import Program
from neurun.runtime.runner import Runner
from neurun.runtime.session import Session
from neurun.runtime.state import State
from neurun.settings import Settings

_MOST_KEPT = 4  # a program that wants more inner tensors is looking at them all


Key: TypeAlias = tuple[int | None, str]


def key_of(info: OperandInfo) -> Key:
    """The index alone will not do, as state may stand for a tensor of another graph."""
    return info.index, info.name


class Engine:
    """`signature` is a key, or None for the main graph."""

    def __init__(
        self, contents: Contents, settings: Settings, kernels: KernelRegistry, wants_all: bool
    ) -> None:
        self._most_kept = 0 if wants_all else _MOST_KEPT
        self._program = Program(contents, settings, kernels)
        self._whole: Program | None = None  # which returns every tensor
        self.state = State(self._program.initial_state())
        self.session = Session(self._program, self.state)

    def runner(self, signature: str | None) -> Runner:
        return self.session if signature is None else self.session.signatures[signature]

    def prepare(self, signature: str | None, shapes: Sequence[Shape]) -> None:
        """Compiles for these input shapes."""
        entry, all_shapes = self._entry(signature, shapes)
        entry.get(all_shapes)

    def shapes(self, signature: str | None, shapes: Sequence[Shape]) -> dict[Key, Shape]:
        """Of the tensors that need no run to tell."""
        entry, all_shapes = self._entry(signature, shapes)
        operands = tuple(x for x in entry.graph.operands() if not x.is_constant)
        graph, rest = specialize(replace(entry.graph, outputs=operands), all_shapes)
        pairs = zip(operands, (rest or graph).outputs, strict=True)
        return {key_of(old.info): new.shape for old, new in pairs if not new.info.dynamic}

    def _entry(
        self, signature: str | None, shapes: Sequence[Shape]
    ) -> tuple[Entry, tuple[Shape, ...]]:
        model, values = self._program.model, self.state.values
        graph = model.main if signature is None else model.signatures[signature].graph
        entry = self._program.entry(graph, values)
        state = dict(zip(self._program.variables, values, strict=True))
        return entry, (*shapes, *(state[variable].shape for variable in entry.reads))

    @property
    def kept(self) -> Sequence[int]:
        """The inner tensors that a run of the main graph returns after its outputs."""
        return [int(index) for index in self._program.contents.extra_outputs]

    def replay(
        self, wanted: int, inputs: Sequence[Array], state: tuple[Array, ...]
    ) -> Mapping[int, Array]:
        """Inner tensors of an earlier run. Later runs return the first few that are wanted."""
        if len(self.kept) < self._most_kept:
            program = self._program = self._returning([*self.kept, wanted])
            self.session = Session(program, self.state)
        else:
            program = self._whole = self._whole or self._returning(self._computed())
        indices = list(map(int, program.contents.extra_outputs))
        results = Session(program, State(state)).run(*inputs)
        return dict(zip(indices, results[len(results) - len(indices) :], strict=True))

    def _returning(self, indices: Sequence[int]) -> Program:
        old = self._program
        return Program(
            replace(old.contents, extra_outputs=tuple(indices)), old.settings, old.kernels
        )

    def _computed(self) -> list[int]:
        outputs = (x for node in self._program.contents.parse().main.nodes for x in node.outputs)
        return [x.info.index for x in outputs if x.info.index is not None]

    def variable(self, info: OperandInfo) -> int | None:
        """The place in the state of a variable tensor."""
        keys = [x.is_tensor and key_of(x.info) for x in self._program.variables]
        return keys.index(key_of(info)) if key_of(info) in keys else None

    def reset_tensors(self) -> None:
        """As in LiteRT, resource variables keep their values."""
        pairs = zip(self._program.variables, self.state.values, strict=True)
        self.state.values = tuple(x.initial() if x.is_tensor else value for x, value in pairs)
