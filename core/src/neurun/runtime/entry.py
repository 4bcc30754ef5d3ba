"""The executables of a graph that callers run, and which input shapes it refuses them."""

from collections.abc import Sequence

from neurun.compiler.inference import specialize
from neurun.compiler.pipeline import Compiler
from neurun.compiler.plan import Plan
from neurun.compiler.state import PureGraph
from neurun.errors import InputError, ModelError
from neurun.ir import OperandInfo, Shape, ops
from neurun.plugin.compiling import compiling
from neurun.runtime.executable import Executable
from neurun.runtime.specializations import MAX_SHAPES, Shapes, Specializations


class Entry(Specializations):
    """It compiles for the shapes in the file at once, and never drops that."""

    recorded: Executable | None = None  # None if the graph cannot take the file's placeholders

    def __init__(
        self, compiler: Compiler, pure: PureGraph, state: Sequence[Shape], stored: Plan | None
    ) -> None:
        super().__init__(compiler, pure.graph, trusted=MAX_SHAPES)
        self.reads, self.writes = pure.reads, pure.writes
        self.has_open_state = any(variable.is_open for variable in pure.reads)
        inputs = pure.graph.inputs
        self._infos = [operand.info for operand in inputs[: len(inputs) - len(state)]]
        self._recorded_shapes = (*(info.shape for info in self._infos), *state)
        try:
            with compiling:
                self.recorded = super()._compile(self._recorded_shapes, in_full=True, stored=stored)
                self.latest = self.recorded
        except ModelError as error:
            if not self._is_due_to_placeholders(error):
                raise

    def get(self, shapes: Shapes, settled: bool = False) -> Executable:
        if self.recorded and shapes == self._recorded_shapes:
            self.latest = self.recorded
            return self.recorded
        return super().get(shapes, settled)

    def _is_due_to_placeholders(self, error: ModelError) -> bool:
        """Whether the file leaves more open than a batch, or other sizes change the complaint."""
        if self.has_open_state or any(map(_is_open_beyond_batch, self._infos)):
            return True
        others = [*map(_with_other_sizes, self._infos), *self._recorded_shapes[len(self._infos) :]]
        if tuple(others) == self._recorded_shapes:
            return False
        try:
            specialize(self.graph, others)
        except ModelError as other:
            return str(other) != str(error)
        return True

    def _needs_its_rank(self, info: OperandInfo) -> bool:
        """With another, the axes that ops name would be other ones, and nothing might complain.

        A single element is how converters record an unknown rank.
        """
        nameless = (ops.NOP, ops.Cast, ops.Dequantize, ops.Elementwise, ops.Quantize)
        return info.size != 1 and not all(isinstance(x.op, nameless) for x in self.graph.nodes)

    def _compile(self, shapes: Shapes, in_full: bool, stored: Plan | None = None) -> Executable:
        pairs = list(zip(self._infos, shapes, strict=False))
        changed = [(info, shape) for info, shape in pairs if shape != info.shape] or pairs
        complaint = "; ".join(f"input {x} cannot have shape {list(s)}" for x, s in changed)
        complaint = complaint or "the state does not suit the graph"
        if any(len(shape) != len(x.shape) and self._needs_its_rank(x) for x, shape in changed):
            raise InputError(f"{complaint}: the number of axes differs")
        try:
            executable = super()._compile(shapes, in_full, stored)
        except ModelError as error:
            raise InputError(f"{complaint}: {error}") from None
        plans = (self.recorded or executable).plan, executable.plan
        if any(_spills(*change, *plans) for change in changed):
            raise InputError(f"{complaint}: the model would take one image for several; resize it")
        return executable


def _is_open_beyond_batch(info: OperandInfo) -> bool:
    return info.open_rank or any(axis > 0 for axis in info.open_axes)


def _with_other_sizes(info: OperandInfo) -> Shape:
    """Older files do not mark their placeholders, which are then 1."""
    sizes = range(len(info.shape) > 1, len(info.shape))  # a batch of 1 suits any sound graph
    placeholders = info.open_axes or [axis for axis in sizes if info.shape[axis] == 1]
    return tuple(size + (axis in placeholders) for axis, size in enumerate(info.shape))


def _spills(image: OperandInfo, shape: Shape, recorded: Plan, resized: Plan) -> bool:
    """Whether a model made for one image size turns the extra pixels into extra batch entries.

    A classifier that ends in a fixed pool and a reshape to [-1, classes] does that.
    """
    if recorded.rest or resized.rest or not len(shape) == len(image.shape) == 4:
        return False
    if all(shape[i] == image.shape[i] or i in image.open_axes for i in (1, 2, 3)):
        return False
    return image.shape[1:3] != (1, 1) and any(
        old.shape[:1] == image.shape[:1] and new.shape[:1] not in (old.shape[:1], shape[:1])
        for old, new in zip(recorded.results, resized.results, strict=True)
    )
