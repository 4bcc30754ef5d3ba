"""One shared plan, and an executor for each caller that is running it at the same time."""

from collections.abc import Sequence

import numpy as np

from neurun.compiler.plan import Plan
from neurun.errors import blamed_on
from neurun.ir import Array
from neurun.runtime.executor import LinearExecutor


class Executable:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._output_types = [(x.shape, x.dtype) for x in plan.graph.outputs]
        # list.pop and list.append are atomic, so the pool needs no lock for `fork` to strand.
        self._idle = [LinearExecutor(plan)]

    def new_outputs(self) -> list[Array]:
        return [np.empty(shape, dtype) for shape, dtype in self._output_types]

    def try_run(self, inputs: Sequence[object]) -> list[Array] | None:
        """Runs on unchecked inputs if a backend takes them directly.

        It calls no helper, as Python calls are most of the time of a tiny model.
        """
        try:
            executor = self._idle.pop()
        except IndexError:
            return None
        try:
            outputs = []
            for shape, dtype in self._output_types:
                outputs.append(np.empty(shape, dtype))
            return outputs if executor.call(*inputs, *outputs) else None
        except Exception:
            with blamed_on("a backend's direct call"):
                raise
        finally:
            self._idle.append(executor)

    def run(self, arrays: Sequence[Array]) -> None:
        """Runs on checked inputs, followed by the arrays for the outputs."""
        try:
            executor = self._idle.pop()
        except IndexError:
            executor = LinearExecutor(self.plan)
        try:
            executor.run(arrays)
        finally:
            self._idle.append(executor)
