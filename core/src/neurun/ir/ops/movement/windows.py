"""StableHLO's gather and scatter, which read or update a window at each of many starts."""

from dataclasses import dataclass

from neurun.errors import ModelError
from neurun.ir.graph import Graph, Node, Op
from neurun.ir.operand import Operand, Shape
from neurun.ir.ops.checks import require_same_dtype
from neurun.ir.ops.movement.operands import replaced, require_integers
from neurun.ir.ops.reduction.reducer import Reducer


@dataclass(frozen=True)
class StablehloGather(Op):
    """Inputs are (data, starts). A start is moved to where the window fits."""

    builtin = "STABLEHLO_GATHER"
    required_inputs = 2

    offset_dims: tuple[int, ...] = ()  # the axes of the output that run along a window
    collapsed_slice_dims: tuple[int, ...] = ()  # the axes of the data that the output lacks
    start_index_map: tuple[int, ...] = ()  # the axis of the data for each coordinate of a start
    index_vector_dim: int = 0  # the axis of the starts that holds the coordinates
    slice_sizes: tuple[int, ...] = ()

    def output_shapes(self, node: Node) -> list[Shape]:
        (data, starts), sizes = node.inputs, self.slice_sizes
        require_same_dtype(data, node.output)
        batch = _batch_shape(data, starts, self.index_vector_dim, self.start_index_map)
        kept = _other_axes(self.collapsed_slice_dims, len(data.shape))
        if len(sizes) != len(data.shape) or not all(
            0 <= size <= data.shape[axis] and (size == 1 or axis in kept)
            for axis, size in enumerate(sizes)
        ):
            raise ModelError(
                f"tensor {data} has no window of {list(sizes)} "
                f"with size 1 along axes {list(self.collapsed_slice_dims)}"
            )
        _require_one_each(self.offset_dims, kept)
        batch_axes = _other_axes(self.offset_dims, len(batch) + len(kept))
        axes = zip(
            [*batch_axes, *self.offset_dims], [*batch, *(sizes[a] for a in kept)], strict=True
        )
        return [tuple(size for _, size in sorted(axes))]


@dataclass(frozen=True)
class StablehloScatter(Op):
    """Inputs are (data, starts, updates). An update that falls outside the data is dropped."""

    builtin = "STABLEHLO_SCATTER"
    required_inputs = 3

    update_computation: Graph
    update_window_dims: tuple[int, ...] = ()  # the axes of the updates that run along a window
    inserted_window_dims: tuple[int, ...] = ()  # the axes of the data that the updates lack
    scatter_dims_to_operand_dims: tuple[int, ...] = ()  # as `start_index_map` in a gather
    index_vector_dim: int = 0

    def reducer(self) -> Reducer | None:
        """What combines an element with its update, or None to replace it."""
        return Reducer.of(self.update_computation) if self.update_computation.nodes else None

    def window_axes(self, node: Node) -> dict[int, int]:
        """The axis of the updates for each axis of the data that has one."""
        kept = _other_axes(self.inserted_window_dims, len(node.data.shape))
        _require_one_each(self.update_window_dims, kept)
        return dict(zip(kept, self.update_window_dims, strict=True))

    def output_shapes(self, node: Node) -> list[Shape]:
        data, starts, updates = node.inputs
        require_same_dtype(data, updates, node.output)
        self.reducer()
        self.window_axes(node)
        batch = _batch_shape(data, starts, self.index_vector_dim, self.scatter_dims_to_operand_dims)
        batch_axes = _other_axes(self.update_window_dims, len(updates.shape))
        if tuple(updates.shape[axis] for axis in batch_axes) != batch:
            raise ModelError(f"tensor {updates} does not have a window for each start in {starts}")
        return [data.shape]


def _batch_shape(data: Operand, starts: Operand, vector_axis: int, axes: tuple[int, ...]) -> Shape:
    """The shape of `starts` without its coordinates, which are for these axes of the data."""
    require_integers(starts)
    _other_axes(axes, len(data.shape))
    shape = (*starts.shape, 1)  # an axis after the last stands for starts with one coordinate
    if not 0 <= vector_axis < len(shape) or shape[vector_axis] != len(axes):
        raise ModelError(f"axis {vector_axis} of {starts} does not hold {len(axes)} coordinates")
    return replaced(starts.shape, vector_axis)


def _other_axes(axes: tuple[int, ...], rank: int) -> list[int]:
    others = [axis for axis in range(rank) if axis not in axes]
    if len(axes) + len(others) != rank:
        raise ModelError(f"{list(axes)} are not distinct axes of a tensor of rank {rank}")
    return others


def _require_one_each(axes: tuple[int, ...], window: list[int]) -> None:
    if len(axes) != len(window) or list(axes) != sorted(axes):
        raise ModelError(f"{list(axes)} must list the {len(window)} axes of a window, in order")
