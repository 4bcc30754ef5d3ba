"""The executables of one graph, compiled on demand for each set of input shapes."""

import os
import threading
from collections import OrderedDict

from neurun.compiler.pipeline import Compiler
from neurun.errors import InputError, ModelError
from neurun.ir import Graph, Shape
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

    def __init__(self, graph: Graph, settings: Settings, kernels: KernelRegistry) -> None:
        self._inputs = graph.inputs
        self._recorded_shapes = tuple(operand.shape for operand in graph.inputs)
        self._others: OrderedDict[tuple[Shape, ...], Executable] = OrderedDict()
        with _compiling:
            self._compiler = Compiler(graph, settings, kernels)
            self.recorded = Executable(self._compiler.compile(self._recorded_shapes))

    def get(self, shapes: tuple[Shape, ...]) -> Executable:
        if shapes == self._recorded_shapes:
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
        changed = [(x, s) for x, s in zip(self._inputs, shapes, strict=True) if s != x.shape]
        complaint = "; ".join(f"input {x} cannot have shape {list(s)}" for x, s in changed)
        if any(len(shape) != len(info.shape) for info, shape in changed):
            raise InputError(f"{complaint}: the number of axes differs")
        try:
            return Executable(self._compiler.compile(shapes))
        except ModelError as error:
            raise InputError(f"{complaint}: {error}") from None
