"""One way into a model: its main graph, or a signature."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from numbers import Integral
from time import perf_counter_ns
from typing import Any, TypeAlias

from neurun.compiler.placement import Placement
from neurun.errors import InputError, SettingError
from neurun.ir import STRING, Array, Layout, OperandInfo, Shape, Signature
from neurun.plugin import Work
from neurun.runtime.arguments import Ports, as_input
from neurun.runtime.background import RunQueue
from neurun.runtime.executable import Executable
from neurun.runtime.exhaustion import needs_memory
from neurun.runtime.explanation import explain, placements
from neurun.runtime.io_description import Binding, IODescription
from neurun.runtime.outputs import Outputs, outputs_named
from neurun.runtime.program import Program
from neurun.runtime.state import State, picker
from neurun.runtime.tracing.profile import Profile
from neurun.runtime.tracing.spans import Recording
from neurun.runtime.user_tensor import UserTensor

Buffers: TypeAlias = Sequence[Any] | Mapping[str, Any]


class Runner:
    """Any number of threads may run it at once. Runs that use state take turns."""

    def __init__(self, program: Program, state: State, signature: Signature, rename: bool) -> None:
        graph = signature.graph
        self._state, self._label = state, program.contents.label
        self._entry = entry = program.entry(graph, state.values)
        places = {variable: i for i, variable in enumerate(program.variables)}
        self._read = picker([places[variable] for variable in entry.reads])
        places |= {x: i for i, x in enumerate(entry.writes, len(places) + len(graph.outputs))}
        self._advance = picker(list(places.values()))  # from the old values and a run's results
        self._has_state = bool(entry.reads or entry.writes)
        # Two at least, so that one run's copies and Python overlap another's kernels.
        width = max(2, (os.cpu_count() or 1) // program.settings.threads)
        self._queue = state.queue if self._has_state else RunQueue(width)
        inputs, outputs = ([x.info for x in xs] for xs in (graph.inputs, graph.outputs))
        if entry.recorded:
            outputs = _derived(outputs, entry.recorded, entry.has_open_state)
        self._input_ports = Ports("input", inputs, signature.inputs, rename)
        self._output_ports = Ports("output", outputs, signature.outputs, rename)
        self.inputs, self.outputs = self._input_ports.infos, self._output_ports.infos
        self._named = outputs_named(tuple(self._output_ports.positions.items()))

    def run(self, /, *inputs: Any, **named: Any) -> Outputs:
        """Runs the model on inputs given by position or by name, and returns new arrays."""
        if named:
            inputs = self._input_ports.in_order(inputs, named)
        if self._has_state:
            return self._named(self._run_in_turn(inputs))
        latest = self._entry.latest
        outputs = latest and latest.try_run(self._named, inputs)
        return outputs or self._named(self._run_checked(inputs, ()))

    @needs_memory("copying the inputs")
    def run_async(self, /, *inputs: Any, **named: Any) -> Future[Outputs]:
        """Queues a `run` on copies of the inputs.

        A wrong count, name or type raises at once. Any other error, such as a wrong shape, comes
        through the future.
        """
        arrays = map(as_input, self._input_ports.in_order(inputs, named), self.inputs)
        return self._queue.submit(partial(self.run, *[array.copy() for array in arrays]))

    @needs_memory("the run")
    def profile(self, /, *inputs: Any, runs: int = 10, **named: Any) -> Profile:
        """Times each op or fused group in `runs` runs, after one more that warms up.

        Each run starts from the present state, and leaves it as it is.
        """
        if not isinstance(runs, Integral) or runs < 1:
            raise SettingError(f"runs is {runs!r}; give a whole number from 1")
        arrays = list(map(as_input, self._input_ports.in_order(inputs, named), self.inputs))
        if self._has_state:
            self._state.catch_up()
        arrays += self._read(self._state.values)
        self._entry.call(arrays, Recording())
        recordings = [Recording() for _ in range(runs)]
        for recording in recordings:
            start = perf_counter_ns()
            self._entry.call(arrays, recording)
            recording.add("run", "", Work(self._label), start)
        return Profile([recording.in_order() for recording in recordings])

    def _run_in_turn(
        self, inputs: Sequence[Any], deliver: Callable[[Sequence[Array]], None] | None = None
    ) -> Sequence[Array]:
        """The state moves on only once the run has succeeded, and `deliver` has too."""
        if self._queue.unfinished:
            self._state.catch_up()
        with self._state.turn:
            values, latest = self._state.values, self._entry.latest
            state = self._read(values)
            results = latest and latest.try_run(tuple, (*inputs, *state))
            results = results or tuple(self._run_checked(inputs, state))
            outputs = results[: len(self.outputs)]
            if deliver:
                deliver(outputs)
            advanced = self._advance(values + results)
            if self._state.values is not values:
                self._state.require_same(values)
            self._state.values = advanced
        return outputs

    @needs_memory("the run")
    def _run_checked(self, inputs: Sequence[Any], state: Sequence[Array]) -> list[Array]:
        arrays = [*map(as_input, self._input_ports.in_order(inputs, {}), self.inputs), *state]
        results, taken = self._entry.call(arrays), set(map(id, arrays))
        for i, array in enumerate(results):  # each must be the only user of its memory
            if id(array) in taken or not array.flags.writeable:
                results[i] = array.copy()
            taken.add(id(array))
        return results

    @needs_memory("binding the buffers")
    def bind(
        self,
        inputs: Buffers,
        outputs: Buffers | None = None,
        layout: Layout | str | Sequence[Layout | str] = Layout.NHWC,
    ) -> IODescription:
        """Ties the caller's own buffers to the model; outputs are allocated if none are given.

        `layout` is one for all tensors, or one for each: the inputs' and then the outputs'.
        """
        count = len(self.inputs) + len(self.outputs)
        names: Sequence[Any] = layout if isinstance(layout, list | tuple) else [layout] * count
        if len(names) != count:
            raise InputError(f"got {len(names)} layouts for {count} inputs and outputs")
        layouts = list(map(Layout, names))
        sources = list(map(UserTensor, self.inputs, _buffers(self._input_ports, inputs), layouts))
        results = None if outputs is None else _buffers(self._output_ports, outputs)
        return IODescription(self._binding, sources, results, layouts[len(sources) :])

    def _binding(self, shapes: Sequence[Shape]) -> Binding:
        state = [array.shape for array in self._read(self._state.values)]
        executable = self._entry.get((*shapes, *state), settled=True)
        infos = _derived(self.outputs, executable, self._entry.has_open_state)
        if self._has_state:
            return Binding(infos, None, self._run_in_turn)

        def run(inputs: Sequence[Array], deliver: Callable[[Sequence[Array]], None]) -> None:
            deliver(self._run_checked(inputs, ()))

        # Each run has to check and encode the items of a string input.
        is_plain = executable.is_plain and all(x.dtype != STRING for x in self.inputs)
        return Binding(infos, executable.run if is_plain else None, run)

    @property
    def placements(self) -> tuple[Placement, ...]:
        """Where each op runs, as `explain` shows it."""
        return placements(self._latest)

    def explain(self) -> str:
        """Tables of where each op runs and why, of the regions and copies, and of their totals.

        It is for the shapes of the last run, or before that for those in the file.
        """
        return explain(self._latest)

    def __repr__(self) -> str:
        return self._described("signature")

    def _described(self, title: str, *notes: str) -> str:
        lines = [
            f"{kind} {_in_words(info)}"
            for kind, infos in [("input ", self.inputs), ("output", self.outputs)]
            for info in infos
        ]
        state = ["keeps state from run to run"] * self._has_state
        return "<" + "\n  ".join([title, *lines, *state, *notes]) + ">"

    @property
    def _latest(self) -> Executable:
        if self._entry.latest is None:
            raise InputError("the file leaves the input's size open; run the model once first")
        return self._entry.latest


def _in_words(info: OperandInfo) -> str:
    parts = [str(info), repr(info.quantization) if info.quantization else ""]
    parts.append(
        "dynamic" if info.dynamic else f"open axes {list(info.open_axes)}" * bool(info.open_axes)
    )
    return ", ".join(filter(None, parts))


def _derived(
    outputs: Sequence[OperandInfo], executable: Executable, has_open_state: bool
) -> list[OperandInfo]:
    """With the shapes that the plan gives them, or marked as dynamic."""
    plan = executable.plan
    known = {x: x.shape for x in plan.results if not x.info.dynamic}
    results = plan.rest.outputs if plan.rest else plan.results
    shapes = [x.shape if x.is_constant else known.get(x) for x in results]
    return [
        replace(info, dynamic=True)
        if shape is None or (has_open_state and info.open_axes)
        else replace(info, shape=shape, dynamic=False)
        for info, shape in zip(outputs, shapes, strict=False)
    ]


def _buffers(ports: Ports, buffers: Buffers) -> Sequence[Any]:
    if isinstance(buffers, Mapping):
        return ports.in_order((), buffers)
    return ports.in_order(buffers if isinstance(buffers, list | tuple) else [buffers], {})
