"""What the rules for each op work with: views of operands, and the list of steps so far."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from neurun.ir import Activation, Graph, Node, Operand, Pair
from neurun.plugin import Chain, WeightStore, Work
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import DType
from neurun_cpu.kernels.elementwise import copy
from neurun_cpu.kernels.epilogue import Epilogue, Link
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.margins import fill_margins
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.steps import Step
from neurun_cpu.kernels.view import View
from neurun_cpu.lowering.homes import Home, assign_homes, coding_of, outset


@dataclass(frozen=True)
class Job:
    """What a region shares with the graphs that its loops and branches hold."""

    target: Target
    threads: int
    weights: WeightStore
    may_spread_nan: bool  # NumPy can take over a run in which that happens
    steps: list[Step] = field(default_factory=list)
    within: str = ""  # where an inner graph is, for messages
    path: tuple[int | str, ...] = ()  # and for traces
    works: list[Work] = field(default_factory=list)  # for each step; a chain's steps share one

    def attribute(self, nodes: Sequence[Node]) -> None:
        """The steps since the last call are the work of these nodes."""
        if count := len(self.steps) - len(self.works):
            self.works.extend([Work.of(nodes, self.path)] * count)


class Schedule:
    def __init__(
        self, graph: Graph, chains: Sequence[Chain], given: Mapping[Operand, View], job: Job
    ) -> None:
        self.job, self.target, self.weights, self.steps = job, job.target, job.weights, job.steps
        self._results = set(graph.outputs)
        self._homes = assign_homes(graph, chains, given, job.target)

    def start(self, chain: Chain) -> None:
        """Makes `chain` the one that `destination`, `epilogue` and `write` refer to."""
        self._chain = chain

    @property
    def destination(self) -> View:
        return self._homes[self._chain.output].view

    def view(self, operand: Operand) -> View:
        """The operand as it lies: any type and strides, but contiguous on the last axis."""
        return self._home(operand).view

    def dense(self, operand: Operand) -> View:
        view = self.view(operand)
        return view if view.is_dense else self.copied(view, view.dtype)

    def padded(self, operand: Operand, margins: Sequence[Pair]) -> View:
        """The operand with zeros round it."""
        home = self._home(operand)
        view = (
            home.view if home.covers(margins) else self.copied(home.view, home.view.dtype, margins)
        )
        return outset(view, margins)

    def copied(self, view: View, dtype: DType, margins: Sequence[Pair] = ()) -> View:
        """Adds a step that copies the view to a new block of the arena."""
        home = Home.new(view.shape, dtype, view.coding, margins)
        self.fill(home, [copy(self.target, view, home.view)])
        return home.view

    def epilogue(self, first: Rounding | None = None) -> Epilogue:
        """Rounds the head's result and applies the links. With `first`, the head is a link too."""
        head, shape = self._chain.head, self._chain.output.shape
        nodes = [head, *self._chain.links] if first else self._chain.links
        running = head.inputs[0] if first else head.output
        links = []
        for node in nodes:
            views = [
                None if x is running else self.view(x).broadcast_to(shape) for x in node.inputs
            ]
            links.append(Link(node.op, tuple(views), _rounding(node), node.output.dtype))
            running = node.output
        return Epilogue(self.destination, first or _rounding(head), tuple(links))

    def write(self, *kernels: Kernel) -> None:
        """Adds the step in which these kernels fill the destination."""
        self.fill(self._homes[self._chain.output], list(kernels))

    @contextmanager
    def dense_destination(self) -> Iterator[View]:
        """For steps that cannot follow the destination's strides. If need be, it adds a copy."""
        result = destination = self.destination
        if not destination.is_dense:
            result = Home.new(destination.shape, destination.dtype, destination.coding).view
        yield result
        self.write(*self.moves(result, destination))

    def moves(self, source: View, destination: View) -> list[Kernel]:
        """A copy, unless the source is in its place already."""
        return [] if source == destination else [copy(self.target, source, destination)]

    def adopt(self, view: View) -> bool:
        """Makes memory that is already filled the destination, if its readers can work on that."""
        output = self._chain.output
        suits = view.strides[-1:] in ((), (1,)) and not self._homes[output].margins
        if suits and output not in self._results:
            self._homes[output] = Home(view)
        return self._homes[output].view is view

    def fill(self, home: Home, kernels: list[Kernel]) -> None:
        """Adds a step of these kernels, which also clears the margins of what they write."""
        if home.margins:  # on each run, since other tensors share the arena
            kernels.append(fill_margins(self.target, outset(home.view, home.margins), home.margins))
        if kernels:
            self.steps.append(kernels)

    def _home(self, operand: Operand) -> Home:
        if operand.is_constant:
            value = np.asarray(operand.constant, order="C")
            return Home(View.of_constant(value, coding_of(operand)))
        return self._homes[operand]


def _rounding(node: Node) -> Rounding:
    output = node.output
    activation = getattr(node.op, "activation", Activation.NONE)
    low, high = activation.bounds(output) if output.is_quantized else activation.value
    lowest = int(np.iinfo(output.dtype).min) if output.is_quantized else 0
    return Rounding(coding_of(output), low - lowest, high - lowest)
