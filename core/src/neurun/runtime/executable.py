"""One shared plan, and an executor for each caller that is running it at the same time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from neurun.compiler.plan import Plan
from neurun.errors import blamed_on
from neurun.ir import Array
from neurun.runtime.executor import LinearExecutor
from neurun.runtime.parallel import new_executor
from neurun.runtime.tracing.spans import Recording

if TYPE_CHECKING:
    from neurun.runtime.specializations import Specializations


class Executable:
    def __init__(self, plan: Plan, rest: Specializations | None) -> None:
        self.plan = plan
        self.rest = rest
        graph = plan.graph
        # Whether the results are just the arrays that a caller passes for the outputs.
        self.is_plain = (
            not rest
            and plan.results == graph.outputs
            and not any(operand.info.dynamic for operand in graph.outputs)
        )
        constants = [x for x in plan.results if x.is_constant]
        positions = {x: i for i, x in enumerate((*graph.inputs, *graph.outputs, *constants))}
        self._constants = [operand.constant for operand in constants]
        self._picks = [positions[operand] for operand in plan.results]
        self._output_types = [(x.shape, x.dtype) for x in graph.outputs]
        # list.pop and list.append are atomic, so the pool needs no lock for `fork` to strand.
        self._idle = [new_executor(plan)]
        self._idle_if_plain = self._idle if self.is_plain else []
        self._idle_traced: list[LinearExecutor] = []

    def close_short_cuts(self) -> None:
        """After this, callers come only through `call`."""
        self.is_plain, self._idle_if_plain = False, []

    def try_run(self, kind: type[tuple[Array, ...]], inputs: tuple[object, ...]) -> Any:
        """The plan's results as a `kind`, or False unless a backend takes just these inputs.

        It calls no helper, as Python calls are most of the time of a tiny model.
        """
        try:
            executor = self._idle_if_plain.pop()
        except IndexError:
            return False
        try:
            return executor.make(kind, inputs)
        except Exception:
            with blamed_on("a backend's direct call"):
                raise
        finally:
            self._idle.append(executor)

    def call(self, inputs: Sequence[Array], recording: Recording | None = None) -> list[Array]:
        """The plan's results, for checked inputs. They may be inputs, constants, or repeats."""
        outputs = [np.empty(shape, dtype) for shape, dtype in self._output_types]
        arrays = [*inputs, *outputs]
        values = [
            *(self._run_traced(arrays, recording) if recording else self.run(arrays)),
            *self._constants,
        ]
        return [values[i] for i in self._picks]

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """Runs on checked inputs, followed by the arrays for the outputs."""
        try:
            executor = self._idle.pop()
        except IndexError:
            executor = new_executor(self.plan)
        try:
            return executor.run(arrays)
        finally:
            if executor.is_reusable:
                self._idle.append(executor)

    def _run_traced(self, arrays: Sequence[Array], recording: Recording) -> Sequence[Array]:
        try:
            executor = self._idle_traced.pop()
        except IndexError:
            executor = new_executor(self.plan, is_traced=True)
        executor.record_into(recording)
        try:
            return executor.run(arrays)
        finally:
            executor.record_into(None)
            if executor.is_reusable:
                self._idle_traced.append(executor)
