"""Ops that combine the values under a window that slides along every axis."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from neurun.errors import ModelError
from neurun.ir.graph import Graph, Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_same_dtype, require_size, sizes
from neurun.ir.ops.reduction.reducer import Reducer
from neurun.ir.window import Sweep


class WindowReduce(Op):
    """Inputs begin with (data, initial value). That value joins each window, and fills any gaps."""

    @property
    @abstractmethod
    def reducer(self) -> Reducer: ...

    @abstractmethod
    def sweeps(self, node: Node) -> list[Sweep]:
        """One for each axis. Negative padding crops."""

    def spacings(self, node: Node) -> Sequence[int]:
        """How far apart the data's values are set along each axis, before the sweeps."""
        return [1] * len(node.data.shape)

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.inputs[1], node.output)
        require_size(node.inputs[1], 1)
        sweeps = self.sweeps(node)
        node.data.with_shape(self.padded_shape(sweeps))  # refuses a size that no backend could hold
        return [tuple(sweep.output for sweep in sweeps)]

    @staticmethod
    def padded_shape(sweeps: Sequence[Sweep]) -> Shape:
        return tuple(max(s.before, 0) + s.size + max(s.after, 0) for s in sweeps)


@dataclass(frozen=True)
class ReduceWindow(WindowReduce):
    """The other inputs are the window's (shape, strides, dilations)."""

    builtin = "REDUCE_WINDOW"
    required_inputs = 5

    reduce_function: Reducer

    @property
    def reducer(self) -> Reducer:
        return self.reduce_function

    def sweeps(self, node: Node) -> list[Sweep]:
        shape = node.data.shape
        window = (sizes(operand, len(shape), least=1) for operand in node.inputs[2:])
        return list(map(_sweep, shape, *window))


@dataclass(frozen=True)
class StablehloReduceWindow(WindowReduce):
    """`padding` has a (before, after) for each axis. Options that are left out have no effect."""

    builtin = "STABLEHLO_REDUCE_WINDOW"
    required_inputs = 2

    body: Graph
    window_dimensions: tuple[int, ...] = ()
    window_strides: tuple[int, ...] = ()
    base_dilations: tuple[int, ...] = ()
    window_dilations: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()

    @property
    def reducer(self) -> Reducer:
        return Reducer.of(self.body)

    def spacings(self, node: Node) -> Sequence[int]:
        return self._per_axis(node, "base_dilations")

    def sweeps(self, node: Node) -> list[Sweep]:
        shape = node.data.shape
        spaced = (max((n - 1) * s + 1, 0) for n, s in zip(shape, self.spacings(node), strict=True))
        names = ("window_dimensions", "window_strides", "window_dilations")
        window = (self._per_axis(node, name) for name in names)
        padding = self.padding or (0, 0) * len(shape)
        if len(padding) != 2 * len(shape):
            raise ModelError(f"padding {padding} must have a pair for each axis of {node.data}")
        return list(map(_sweep, spaced, *window, padding[::2], padding[1::2]))

    def output_shapes(self, node: Node) -> list[Shape]:
        _ = self.reducer  # refuses an unknown body at load
        return super().output_shapes(node)

    def _per_axis(self, node: Node, name: str) -> Sequence[int]:
        values = getattr(self, name) or (1,) * len(node.data.shape)
        if len(values) != len(node.data.shape) or min(values, default=1) < 1:
            raise ModelError(f"{name} {values} must be positive, one for each axis of {node.data}")
        return values


def _sweep(
    size: int, kernel: int, stride: int, dilation: int, before: int = 0, after: int = 0
) -> Sweep:
    room = before + size + after - ((kernel - 1) * dilation + 1)
    return Sweep(size, kernel, stride, dilation, before, after, max(room // stride + 1, 0))
