"""`load`, and the Session that it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import index
from typing import Any

from neurun.errors import SettingError, choices
from neurun.frontend import Source, read_source
from neurun.ir import Signature
from neurun.plugin import KernelBuilder, KernelRegistry
from neurun.runtime.exhaustion import needs_memory
from neurun.runtime.outputs import UnknownNameError
from neurun.runtime.program import Program
from neurun.runtime.runner import Runner
from neurun.runtime.state import State
from neurun.settings import Settings


class Session(Runner):
    """A compiled model and its state. It runs the main graph, and `signatures` has the others."""

    def __init__(self, program: Program, state: State | None = None) -> None:
        self._program = program
        self.settings = program.settings
        state = state or State(program.initial_state())
        model = program.model
        signatures = (s for s in model.signatures.values() if s.graph is model.main)
        main = next(signatures, Signature(model.main, {}, {}))
        super().__init__(program, state, main, rename=False)
        self.signatures: Mapping[str, Runner] = _Signatures(program, state)

    def reset(self) -> None:
        """Puts the state back to what it was after `load`."""
        self._state.catch_up()
        with self._state.turn:
            self._state.values = self._program.initial_state()

    def clone(self) -> Session:
        """Another session with fresh state of its own, which shares the code and the weights."""
        return Session(self._program)

    def __repr__(self) -> str:
        backends, threads = ",".join(self.settings.backends), self.settings.threads
        title = f"Session of {self._program.contents.label} on {backends}, threads={threads}"
        lines = [f"signatures {list(self.signatures)}"] if self.signatures else []
        return self._described(title, *lines)

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self._program, self._state)

    def __copy__(self) -> Session:
        return Session(self._program, State(self._state.settled()))


class _SignatureRunner(Runner):
    def __init__(self, program: Program, state: State, key: str) -> None:
        super().__init__(program, state, program.model.signatures[key], rename=True)
        self._arguments = program, state, key

    def __reduce__(self) -> tuple[Any, ...]:
        return _SignatureRunner, self._arguments


class _Signatures(Mapping[str, Runner]):
    """Each compiles when it is first asked for."""

    def __init__(self, program: Program, state: State) -> None:
        self._program = program
        self._state = state
        self._runners: dict[str, Runner] = {}

    def __getitem__(self, key: str) -> Runner:
        if key not in self._runners:
            if key not in self:
                way_out = choices(str(key), self) if self else "the model has none"
                raise UnknownNameError(f"no signature is named {key!r}; {way_out}")
            self._runners[key] = _SignatureRunner(self._program, self._state, key)
        return self._runners[key]

    def __contains__(self, key: object) -> bool:
        return key in self._program.model.signatures

    def __iter__(self) -> Iterator[str]:
        return iter(self._program.model.signatures)

    def __len__(self) -> int:
        return len(self._program.model.signatures)

    def __repr__(self) -> str:
        return f"<signatures {list(self)}>"


@needs_memory("loading the model")
def load(
    model: Source,
    *,
    backends: str | Sequence[str] | None = None,
    threads: int | None = None,
    kernels: Mapping[str, Callable[..., Any] | KernelBuilder] | None = None,
    extra_outputs: str | Iterable[str | int] = (),
) -> Session:
    """Compiles a .tflite or .circle model, or an nnpackage, given as a path or as bytes.

    It also takes a graph from `neurun.ir.GraphBuilder`.

    `backends` and `threads` override NEURUN_BACKENDS and NEURUN_NUM_THREADS. `kernels` supplies
    custom ops by id, and wins over installed plugins. `extra_outputs` are tensors of the main
    graph, by name or by index, that a run returns after the model's own outputs.
    """
    if not isinstance(kernels, Mapping | None):
        raise SettingError("kernels must be a mapping from custom op ids to functions")
    contents = replace(read_source(model), extra_outputs=_tensor_keys(extra_outputs))
    settings = Settings.read(backends, threads, contents.config)
    return Session(Program(contents, settings, KernelRegistry(kernels)))


def _tensor_keys(keys: str | Iterable[str | int]) -> tuple[str | int, ...]:
    try:
        listed = [keys] if isinstance(keys, str) else keys
        return tuple(str(key) if isinstance(key, str) else index(key) for key in listed)
    except TypeError:
        raise SettingError(f"extra_outputs is {keys!r}; give tensors' names or indices") from None
