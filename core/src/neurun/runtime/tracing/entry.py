"""An entry whose every run is traced."""

from collections.abc import Sequence
from time import perf_counter_ns

from neurun.compiler.pipeline import Compiler
from neurun.compiler.plan import Plan
from neurun.compiler.state import PureGraph
from neurun.ir import Array, Shape
from neurun.plugin import Work
from neurun.runtime.entry import Entry
from neurun.runtime.executable import Executable
from neurun.runtime.specializations import Shapes
from neurun.runtime.tracing.continuous import Trace
from neurun.runtime.tracing.spans import Recording


class TracedEntry(Entry):
    """Its executables offer no short cuts, so `run`, `run_async` and `bind` all come to `call`."""

    def __init__(
        self,
        trace: Trace,
        name: str,
        compiler: Compiler,
        pure: PureGraph,
        state: Sequence[Shape],
        stored: Plan | None,
    ) -> None:
        super().__init__(compiler, pure, state, stored)
        self._trace, self._work = trace, Work(name)
        if self.recorded:
            self.recorded.close_short_cuts()

    def note(self, kind: str, start_ns: int, recording: Recording | None = None) -> None:
        """Writes a span that ends now, and those inside it."""
        own = Recording()
        own.add(kind, "", self._work, start_ns)
        self._trace.add(own.spans + (recording.spans if recording else []))

    def call(self, arrays: Sequence[Array], recording: Recording | None = None) -> list[Array]:
        if recording or not self._trace.has_room:
            return super().call(arrays, recording)
        recording, start = Recording(), perf_counter_ns()
        try:
            return super().call(arrays, recording)
        finally:
            self.note("run", start, recording)

    def _compile(self, shapes: Shapes, in_full: bool, stored: Plan | None = None) -> Executable:
        executable = super()._compile(shapes, in_full, stored)
        executable.close_short_cuts()
        return executable
