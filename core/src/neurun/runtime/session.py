"""`load`, and the Session that it returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from neurun.compiler.placement import Placement
from neurun.compiler.plan import Plan
from neurun.errors import InputError, SettingError, located
from neurun.frontend import Contents, Source, read_source
from neurun.ir import Layout, Signature
from neurun.plugin import KernelBuilder, KernelRegistry
from neurun.runtime.arguments import Ports, as_input
from neurun.runtime.explanation import explain
from neurun.runtime.io_description import IODescription
from neurun.runtime.outputs import Outputs, outputs_named
from neurun.runtime.specializations import Specializations
from neurun.runtime.user_tensor import UserTensor
from neurun.settings import Settings

Buffers: TypeAlias = Sequence[Any] | Mapping[str, Any]


class Session:
    """A compiled model. Any number of threads may run it at once."""

    def __init__(self, contents: Contents, settings: Settings, kernels: KernelRegistry) -> None:
        self._recipe = (contents, settings, kernels)
        self.settings = settings
        model, label = contents.parse(), contents.label
        graph = model.main
        signatures = (s for s in model.signatures.values() if s.graph is graph)
        signature = next(signatures, Signature(graph, {}, {}))
        self.inputs = tuple(operand.info for operand in graph.inputs)
        with located(label):
            self._specializations = Specializations(graph, settings, kernels)
        self._latest = self._specializations.recorded
        derived = self._latest.plan.graph if self._latest else graph
        self.outputs = tuple(operand.info for operand in derived.outputs)
        self._input_ports = Ports("input", self.inputs, signature.inputs)
        self._output_ports = Ports("output", self.outputs, signature.outputs)
        self._named = outputs_named(tuple(self._output_ports.positions.items()))

    def run(self, /, *inputs: Any, **named: Any) -> Outputs:
        """Runs the model on inputs given by position or by name, and returns new arrays."""
        if named or len(inputs) != len(self.inputs):
            inputs = tuple(self._input_ports.in_order(inputs, named))
        outputs = self._latest.try_run(inputs) if self._latest else None
        if outputs is None:
            arrays = list(map(as_input, inputs, self.inputs))
            self._latest = executable = self._specializations.get(tuple(x.shape for x in arrays))
            outputs = executable.new_outputs()
            executable.run(arrays + outputs)
        return self._named(outputs)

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
        return IODescription(self._specializations, sources, results, layouts[len(sources) :])

    @property
    def placements(self) -> tuple[Placement, ...]:
        """Where each op of the file runs, as `explain` shows it."""
        return self._plan.placements

    def explain(self) -> str:
        """A table of where each op runs, and why not on an earlier backend.

        It is for the input shapes of the last `run`, or before that for those in the file.
        """
        return explain(self._plan)

    @property
    def _plan(self) -> Plan:
        if self._latest is None:
            raise InputError("the file leaves the input's size open; run the model once first")
        return self._latest.plan

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model and its settings, and compiles again where it is opened."""
        return Session, self._recipe


def _buffers(ports: Ports, buffers: Buffers) -> list[Any]:
    if isinstance(buffers, Mapping):
        return ports.in_order((), buffers)
    return ports.in_order(buffers if isinstance(buffers, list | tuple) else [buffers], {})


def load(
    model: Source,
    *,
    backends: str | Sequence[str] | None = None,
    threads: int | None = None,
    kernels: Mapping[str, Callable[..., Any] | KernelBuilder] | None = None,
) -> Session:
    """Compiles a .tflite model, given as a path or as bytes.

    `backends` and `threads` override NEURUN_BACKENDS and NEURUN_NUM_THREADS. `kernels` supplies
    custom ops by id, and wins over installed plugins.
    """
    if not isinstance(kernels, Mapping | None):
        raise SettingError("kernels must be a mapping from custom op ids to functions")
    contents = read_source(model)
    settings = Settings.read(backends, threads, contents.config)
    return Session(contents, settings, KernelRegistry(kernels))
