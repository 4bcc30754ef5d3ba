"""The executables of one graph, compiled on demand for each set of input shapes."""

import os
import threading
from collections import OrderedDict

from neurun.compiler.pipeline import Compiler
from neurun.compiler.plan import Plan
from neurun.errors import InputError, ModelError
from neurun.ir import Graph, OperandInfo, Shape
from neurun.plugin import KernelRegistry
from neurun.runtime.executable import Executable
from neurun.settings import Settings

MAX_SHAPES = 16

# Backends compile one graph at a time, and a fork never lands in the middle of that.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


class Specializations:
    """Keeps the executable for the recorded shapes, and the most recently used of the others."""

    recorded: Executable | None = None  # None if the graph cannot take the file's placeholders

    def __init__(self, graph: Graph, settings: Settings, kernels: KernelRegistry) -> None:
        self._inputs = graph.inputs
        self._recorded_shapes = tuple(operand.shape for operand in graph.inputs)
        self._others: OrderedDict[tuple[Shape, ...], Executable] = OrderedDict()
        with _compiling:
            self._compiler = Compiler(graph, settings, kernels)
            try:
                self.recorded = Executable(self._compiler.compile(self._recorded_shapes))
            except ModelError:
                if not any(_has_open_size(operand.info) for operand in graph.inputs):
                    raise

    def get(self, shapes: tuple[Shape, ...]) -> Executable:
        if self.recorded and shapes == self._recorded_shapes:
            return self.recorded
        try:  # without the lock, which another session may hold for seconds
            self._others.move_to_end(shapes)
            return self._others[shapes]
        except KeyError:
            pass
        with _compiling:
            executable = self._others.get(shapes) or self._compile(shapes)
            self._others[shapes] = executable
            if len(self._others) > MAX_SHAPES:
                self._others.popitem(last=False)
            return executable

    def _compile(self, shapes: tuple[Shape, ...]) -> Executable:
        pairs = list(zip((operand.info for operand in self._inputs), shapes, strict=True))
        changed = [(info, shape) for info, shape in pairs if shape != info.shape] or pairs
        complaint = "; ".join(f"input {x} cannot have shape {list(s)}" for x, s in changed)
        if any(len(shape) != len(info.shape) for info, shape in changed):
            raise InputError(f"{complaint}: the number of axes differs")
        try:
            plan = self._compiler.compile(shapes)
        except ModelError as error:
            raise InputError(f"{complaint}: {error}") from None
        if self.recorded and any(_spills(*change, self.recorded.plan, plan) for change in changed):
            raise InputError(f"{complaint}: the model would take one image for several; resize it")
        return Executable(plan)


def _has_open_size(info: OperandInfo) -> bool:
    """Besides the batch, for which the placeholder 1 suits any sound graph."""
    return any(axis > 0 or len(info.shape) == 1 for axis in info.open_axes)


def _spills(image: OperandInfo, shape: Shape, recorded: Plan, resized: Plan) -> bool:
    """Whether a model made for one image size turns the extra pixels into extra batch entries.

    A classifier that ends in a fixed pool and a reshape to [-1, classes] does that.
    """
    if len(shape) != 4 or all(
        shape[i] == image.shape[i] or i in image.open_axes for i in (1, 2, 3)
    ):
        return False
    return any(
        old.shape[:1] == image.shape[:1] and new.shape[:1] not in (old.shape[:1], shape[:1])
        for old, new in zip(recorded.graph.outputs, resized.graph.outputs, strict=True)
    )
