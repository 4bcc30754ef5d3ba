"""What a backend is: a generator of stages, one for each region that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter_ns
from typing import Any, TypeAlias, cast

from neurun.ir import Graph, Node, Operand
from neurun.plugin.tensor import HostTensor, Tensor, TensorBuilder
from neurun.plugin.tracer import Tracer, Work

Region: TypeAlias = Graph
"""Nodes that one backend runs together. Only its inputs and outputs get tensors from the core."""

DirectCall: TypeAlias = Callable[..., Any]


class ExecutionBuilder:
    """Collects the functions that run one region for one caller."""

    def __init__(self, tensors: Mapping[Operand, Tensor], tracer: Tracer | None = None) -> None:
        self._tensors = tensors
        self.tracer = tracer  # only if this caller's runs are to be timed
        self.functions: list[Callable[[], object]] = []
        self.call: DirectCall | None = None
        self.make: DirectCall | None = None

    def tensor(self, operand: Operand) -> Tensor:
        """The caller's tensor for an input or output of the region."""
        return self._tensors[operand]

    def host_tensor(self, operand: Operand) -> HostTensor:
        """`tensor`, for a backend that works in host memory. It serves for constants too."""
        if operand.is_constant:
            return HostTensor(operand.info, operand.value)
        return cast(HostTensor, self._tensors[operand])

    def append(self, function: Callable[[], object], covers: Sequence[Node] = ()) -> None:
        """With `covers`, a trace gives the function's time to those nodes."""
        if self.tracer and covers:
            function = partial(_timed, function, Work.of(covers), self.tracer)
        self.functions.append(function)

    def offer_call(self, call: DirectCall, make: DirectCall | None = None) -> None:
        """Offers a short cut for when the region is the whole model.

        `call(*inputs, *outputs)` gets the user's inputs unchecked, and new arrays for the outputs.
        It runs the region and returns True, or returns False if an input is not exactly what it
        takes; the session then converts the inputs or explains what is wrong with them.

        `make(kind, inputs)` does the same for a tuple of any length, but makes the outputs itself.
        In place of True, it returns them as `kind`, a subclass of tuple.
        """
        self.call, self.make = call, make


def _timed(function: Callable[[], object], work: Work, tracer: Tracer) -> None:
    start = perf_counter_ns()
    function()
    tracer.report(work, start, perf_counter_ns())


Stage: TypeAlias = Callable[[ExecutionBuilder], None]
"""Binds a compiled region to one caller's tensors. It runs once for each concurrent caller."""


class StoredStage(ABC):
    """A stage that can be pickled, so that a later `load` need not generate it again."""

    @abstractmethod
    def __call__(self, builder: ExecutionBuilder) -> None: ...


class StageGenerator(ABC):
    tensor_builder: TensorBuilder = TensorBuilder()
    device = ""  # what it runs on, such as a GPU and its driver, if that can vary
    runs_dynamic_nodes = False  # those whose outputs take their shapes from `HostTensor.write`
    # All that its answers depend on, besides its files and the settings. None: store no plans.
    fingerprint: str | None = None

    @abstractmethod
    def reject(self, node: Node) -> str | None:
        """Why this backend cannot run the node, or None if it can. `explain` shows the reason."""

    @abstractmethod
    def generate(self, region: Region) -> Stage:
        """Does the costly work for a region, once: its code and its packed weights."""

    def method(self, node: Node) -> str:
        """For a backend with several ways to run ops: which one this node gets.

        `explain` shows it, and nodes with different methods never share a region.
        """
        return ""

    def for_passing_shapes(self) -> "StageGenerator":
        """What to use for shapes that may never come again, if `generate` is costly."""
        return self
