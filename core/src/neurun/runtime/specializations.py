"""The executables of one graph, compiled on demand for each set of input shapes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter_ns
from typing import TypeAlias

from neurun.compiler.pipeline import Compiler
from neurun.compiler.plan import Plan
from neurun.errors import InputError, ModelError
from neurun.ir import Array, Graph, Shape
from neurun.plugin import Work
from neurun.plugin.compiling import compiling
from neurun.runtime.control_flow import ControlFlow
from neurun.runtime.executable import Executable
from neurun.runtime.tracing.spans import Recording

Shapes: TypeAlias = tuple[Shape, ...]

MAX_SHAPES = 16
# A graph gets backends' full effort for its first few shapes. After those, a shape has to show
# that it comes back, as otherwise each run of a growing loop would wait for a compiler.
TRUSTED_INNER_SHAPES = 2
USES_TO_SETTLE = 3


@dataclass
class _Kept:
    executable: Executable
    uses_left: int | None  # before it is compiled in full; None once it is


class Specializations:
    """Keeps the most recently used."""

    latest: Executable | None = None
    _compiled = 0  # how many times

    def __init__(self, compiler: Compiler, graph: Graph, trusted: int) -> None:
        self.graph = graph
        self._compiler = compiler
        self._trusted = trusted
        self._kept: OrderedDict[Shapes, _Kept] = OrderedDict()

    def call(self, arrays: Sequence[Array], recording: Recording | None = None) -> list[Array]:
        """The graph's outputs, for checked inputs. They may be inputs, constants, or repeats."""
        part: Specializations | None = self
        values = list(arrays)
        while part:
            shapes = tuple([array.shape for array in values])
            try:
                executable = part._get_traced(shapes, recording) if recording else part.get(shapes)
            except ModelError as error:
                raise InputError(str(error)) from None  # it is this run's shapes that do not suit
            values, part = executable.call(values, recording), executable.rest
        return values

    def get(self, shapes: Shapes, settled: bool = False) -> Executable:
        """`settled` says that the shapes will come again."""
        try:  # without the lock, which another session may hold for seconds
            self._kept.move_to_end(shapes)
            kept = self._kept[shapes]
        except KeyError:
            kept = self._keep(shapes, settled or self._trusted > 0)
        if kept.uses_left is not None:
            kept.uses_left -= 1
            if settled or kept.uses_left <= 0:
                kept = self._keep(shapes, in_full=True)
        self.latest = kept.executable
        return kept.executable

    def _get_traced(self, shapes: Shapes, recording: Recording) -> Executable:
        start, compiled = perf_counter_ns(), self._compiled
        executable = self.get(shapes)
        if self._compiled != compiled:
            recording.add("compile", "", Work(f"for {[list(x) for x in shapes]}"), start)
        return executable

    def _keep(self, shapes: Shapes, in_full: bool) -> _Kept:
        with compiling:
            kept = self._kept.get(shapes)
            if kept is None or (in_full and kept.uses_left is not None):
                kept = _Kept(self._compile(shapes, in_full), None if in_full else USES_TO_SETTLE)
                self._trusted -= 1
                self._compiled += 1
                self._kept[shapes] = kept
                if len(self._kept) > MAX_SHAPES:
                    self._kept.popitem(last=False)
            return kept

    def _compile(self, shapes: Shapes, in_full: bool, stored: Plan | None = None) -> Executable:
        compiler = self._compiler if in_full else self._compiler.for_passing_shapes()
        inner = partial(Specializations, trusted=TRUSTED_INNER_SHAPES)
        core = ControlFlow(partial(inner, compiler.for_subgraphs()))
        plan = (
            compiler.complete(stored, core)
            if stored
            else compiler.compile(self.graph, shapes, core)
        )
        return Executable(plan, inner(compiler, plan.rest) if plan.rest else None)
