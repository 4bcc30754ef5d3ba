"""What the rules for each op work with: views of operands, and the list of kernels so far."""

from neurun.ir import Operand, Shape
from neurun.plugin import Chain, Region, WeightStore
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.tuning import Tuning
from neurun_opencl.codegen.view import Buffer, View
from neurun_opencl.kernels.elementwise import copy
from neurun_opencl.kernels.epilogue import Epilogue, Link


class Schedule:
    chain: Chain  # the one that `destination` and `epilogue` refer to

    def __init__(self, region: Region, tuning: Tuning, weights: WeightStore) -> None:
        self.tuning = tuning
        self.weights = weights
        self.kernels: list[Kernel] = []
        borders = (*region.inputs, *region.outputs)
        self._views = {x: View.of(x, Buffer(x.info.nbytes, border=x)) for x in borders}

    def add(self, kernel: Kernel) -> None:
        self.kernels.append(kernel)

    def copy(self, source: View, destination: View) -> None:
        self.add(copy(self.tuning, source, destination))

    def view(self, operand: Operand) -> View:
        """The operand as it lies, with any strides. One that is yet to be written gets its room."""
        if operand.is_constant:
            return self.weights.get(operand, "as it is", lambda: _constant(operand))
        if operand not in self._views:
            self._views[operand] = View.new(operand.shape, operand.dtype, operand.info.quantization)
        return self._views[operand]

    @property
    def destination(self) -> View:
        return self.view(self.chain.output)

    def adopt(self, view: View) -> None:
        """Makes memory that is already filled the destination, or copies it where it must be."""
        if self.chain.output in self._views or view.strides[-1:] not in ((), (1,)):
            self.copy(view, self.destination)
        else:
            self._views[self.chain.output] = view

    def copied(self, view: View) -> View:
        """A dense copy in the arena."""
        new = View.new(view.shape, view.dtype, view.coding)
        self.copy(view, new)
        return new

    def reshaped(self, view: View, shape: Shape) -> View:
        if view.shape == shape:
            return view
        return (view if view.is_dense else self.copied(view)).reshaped(shape)

    def as_in_the_file(self, operand: Operand) -> View:
        """Dense, and of the operand's own dtype."""
        view = self.view(operand)
        if view == View.of(operand, view.buffer):
            return view
        new = View.of(operand, Buffer(operand.info.nbytes))
        self.copy(view, new)
        return new

    def room_as_in_the_file(self, operand: Operand) -> View:
        return self._views.setdefault(operand, View.of(operand, Buffer(operand.info.nbytes)))

    def epilogue(self, head_is_link: bool = False) -> Epilogue:
        head, shape = self.chain.head, self.chain.output.shape
        running = head.inputs[0] if head_is_link else head.outputs[0]
        links = []
        for node in [head] * head_is_link + self.chain.links:
            views = (
                None if x is running else self.view(x).broadcast_to(shape) for x in node.inputs
            )
            links.append(Link(node, tuple(views)))
            running = node.output
        return Epilogue(self.destination, None if head_is_link else head, tuple(links))


def _constant(operand: Operand) -> View:
    return View.of(operand, View.of_constant(operand.constant).buffer)
