"""What happens to a kernel's results while they are in registers: elementwise ops, then a store."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from neurun.ir import Node
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.value import Value
from neurun_opencl.codegen.view import Place, View
from neurun_opencl.kernels.formulas import computed, rounded


@dataclass(frozen=True)
class Link:
    node: Node
    inputs: tuple[View | None, ...]  # None is the result so far


@dataclass(frozen=True)
class Epilogue:
    """All its views have the destination's shape."""

    destination: View
    head: Node | None  # whose result the kernel computes; None if it only loads a link's input
    links: tuple[Link, ...] = ()
    factors: tuple[View, ...] = ()  # from a layer's sums to real numbers
    bias: View | None = None

    @property
    def views(self) -> list[View]:
        extras = [*self.factors, self.bias, *(x for link in self.links for x in link.inputs)]
        return [self.destination, *filter(None, extras)]

    def mapped(self, change: Callable[[View], View]) -> Epilogue:
        """With the same change to each view, such as taking a slice of it."""
        links = [replace(x, inputs=tuple(v and change(v) for v in x.inputs)) for x in self.links]
        factors, bias = tuple(map(change, self.factors)), self.bias and change(self.bias)
        return Epilogue(change(self.destination), self.head, tuple(links), factors, bias)

    def finish(self, k: Kernel, place: Place, real: Value) -> None:
        width = real.width
        for factor in self.factors:
            real = real * k.load(factor, place, width)
        if self.bias:
            real = real + k.load(self.bias, place, width)
        number, node = rounded(k, self.head, real) if self.head else k.let(real), self.head
        for link in self.links:
            coding = node and node.outputs[0].info.quantization
            so_far = k.let(number * coding.scale) if coding else number
            inputs = [k.let(k.load_real(x, place, width)) if x else so_far for x in link.inputs]
            number, node = rounded(k, link.node, computed(link.node, *inputs)), link.node
        k.store(self.destination, place, number)
