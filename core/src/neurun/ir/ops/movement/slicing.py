"""Ops that cut one box out of a tensor. A box of fixed shape may start at a run-time place."""

from dataclasses import dataclass

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import integers, require_same_dtype
from neurun.ir.ops.movement.base import View
from neurun.ir.ops.movement.operands import require_integers, require_one_per_axis


def _cut(data: Array, spans: list[range]) -> Array:
    """The view with these indices along each axis."""
    slices = [
        slice(s.start, None if s.stop < 0 else s.stop, s.step) if s else slice(0) for s in spans
    ]
    return data[(*slices, ...)]  # without the ellipsis, rank 0 would not give an array


class Slice(View):
    """Inputs are (data, begin, size). A size of -1 reaches to the end."""

    builtin = "SLICE"
    required_inputs = 3

    def _spans(self, node: Node, begins: list[int]) -> list[range]:
        sizes, spans = integers(node.inputs[2]), []
        for begin, size, limit in zip(begins, sizes, node.data.shape, strict=True):
            end = limit if size == -1 else begin + size
            if not 0 <= begin <= end <= limit:
                raise ModelError(f"tensor {node.data} has no slice of size {sizes} at {begins}")
            spans.append(range(begin, end))
        return spans

    def output_shapes(self, node: Node) -> list[Shape]:
        data, begin, size = node.inputs
        require_same_dtype(data, node.output)
        require_one_per_axis(begin, data)
        require_one_per_axis(size, data)
        sizes = integers(size)
        if begin.is_constant or min(sizes, default=0) < 0:
            return [tuple(map(len, self._spans(node, integers(begin))))]
        return [tuple(sizes)]

    def views(self, node: Node, data: Array) -> list[Array]:
        return [_cut(data, self._spans(node, integers(node.inputs[1])))]


@dataclass(frozen=True)
class StridedSlice(View):
    """Python's slicing. Inputs are (data, begin, end, strides); bit i of a mask is for entry i."""

    builtin = "STRIDED_SLICE"
    required_inputs = 4

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    end_is_length: bool = False

    def output_shapes(self, node: Node) -> list[Shape]:
        data, begin, end, strides = node.inputs
        require_same_dtype(data, node.output)
        require_integers(begin, end, strides)
        if not begin.info.size == end.info.size == strides.info.size:
            raise ModelError(f"tensors {begin}, {end} and {strides} must have the same length")
        shape = []
        for entry, size in self._axes(node):
            if entry is None:
                shape.append(size)
            elif self.shrink_axis_mask >> entry & 1:
                if begin.is_constant:
                    self._span(node, entry, size)
            elif self._has_length(entry) and not begin.is_constant:
                shape.append(len(range(0, integers(end)[entry], self._stride(node, entry))))
            else:
                shape.append(len(self._span(node, entry, size)))
        return [tuple(shape)]

    def views(self, node: Node, data: Array) -> list[Array]:
        axes = self._axes(node)
        spans = [range(size) if i is None else self._span(node, i, size) for i, size in axes]
        return [_cut(data.reshape([size for _, size in axes]), spans)]

    def _axes(self, node: Node) -> list[tuple[int | None, int]]:
        """The entry that slices it, if any, and the size, for each axis and each new axis."""
        entries = range(node.inputs[1].info.size)
        ellipses = [i for i in entries if self.ellipsis_mask >> i & 1]
        slicing = [i for i in entries if not (self.ellipsis_mask | self.new_axis_mask) >> i & 1]
        sizes = list(node.data.shape)
        if len(ellipses) > 1:
            raise ModelError("it has more than one ellipsis")
        if len(slicing) > len(sizes):
            raise ModelError(f"tensor {node.data} cannot be sliced along {len(slicing)} axes")
        skipped = len(sizes) - len(slicing)
        axes: list[tuple[int | None, int]] = []
        for i in entries:
            if i in ellipses:
                axes += [(None, sizes.pop(0)) for _ in range(skipped)]
            else:
                axes.append((i, sizes.pop(0)) if i in slicing else (None, 1))
        return axes + [(None, size) for size in sizes]

    def _span(self, node: Node, entry: int, size: int) -> range:
        """The indices that an entry takes. It reads no operand that the masks make irrelevant."""
        begin = None if self.begin_mask >> entry & 1 else integers(node.inputs[1])[entry]
        if self.shrink_axis_mask >> entry & 1:
            index = begin or 0
            if not -size <= index < size:
                raise ModelError(f"index {index} is outside an axis of size {size} in {node.data}")
            return range(index % size, index % size + 1)
        stride = self._stride(node, entry)
        end = None if self.end_mask >> entry & 1 else integers(node.inputs[2])[entry]
        if end is None or not self.end_is_length:
            return range(size)[begin:end:stride]
        rest, count = range(size)[begin::stride], len(range(0, end, stride))
        if count > len(rest):
            raise ModelError(f"length {end} from {begin or 0} is outside an axis of size {size}")
        return rest[:count]

    def _has_length(self, entry: int) -> bool:
        return self.end_is_length and not self.end_mask >> entry & 1

    def _stride(self, node: Node, entry: int) -> int:
        if not (stride := integers(node.inputs[3])[entry]):
            raise ModelError(f"tensor {node.inputs[3]} holds a stride of 0")
        return stride
