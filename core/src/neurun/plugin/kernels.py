"""Custom ops: the kernels that a model names by id."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from neurun.errors import BackendError, choices
from neurun.ir import ABSENT, Array, Graph, GraphBuilder, NodeOf, Operand, Shape, ops
from neurun.plugin.results import checked_results
from neurun.plugin.tensor import HostTensor

CustomNode: TypeAlias = NodeOf[ops.Custom]


@dataclass(frozen=True)
class KernelParams:
    """One use of a custom op by one caller. The tensors are on the host."""

    node: CustomNode
    inputs: tuple[HostTensor, ...]
    outputs: tuple[HostTensor, ...]

    @property
    def userdata(self) -> bytes:
        return self.node.op.userdata

    @property
    def options(self) -> dict[str, Any]:
        """`userdata` decoded, if it is a FlexBuffers map, and otherwise empty."""
        return self.node.op.options


class KernelBuilder:
    """Supplies a custom op. A subclass overrides `build_kernel`, `expand`, or both."""

    sources: Mapping[str, str] = {}  # the op as code for a device, by language, such as "opencl"

    def build_kernel(self, id: str, params: KernelParams) -> Callable[[], object]:
        """A function that reads the inputs' buffers and writes the outputs' in place."""
        raise NotImplementedError("it has no function for a node that it does not expand")

    def output_shapes(self, node: CustomNode) -> list[Shape] | None:
        """The shape rule. Without one, the kernel decides the shapes that the file leaves open."""
        return None

    def expand(self, node: CustomNode) -> Graph | None:
        """Built-in ops to run instead of a kernel, which any backend can then compile."""
        return None

    def initial_state(self, op: ops.Custom) -> tuple[Array, ...]:
        """What the op remembers between runs. Each array becomes a last input and a last output."""
        return ()


class Kernel(KernelBuilder):
    """A custom op from plain functions. Each gets the op's options as keywords.

    `function(*arrays)` returns an array, or a tuple of them. `shapes(*shapes)` returns the shape
    of each, in the same way. `expand(graph, *operands)` adds built-in ops to a GraphBuilder and
    returns their results; if it returns None, `function` runs. `opencl` is OpenCL C: the body of
    a kernel for one element.
    """

    def __init__(
        self,
        function: Callable[..., Any] | None = None,
        *,
        shapes: Callable[..., Any] | None = None,
        expand: Callable[..., Any] | None = None,
        opencl: str | None = None,
    ) -> None:
        given = [part for part in (function, shapes, expand) if part is not None]
        if not (function or expand) or not all(map(callable, given)):
            raise BackendError(f"a kernel needs a function or an expansion, not {function!r}")
        self._function, self._shapes, self._expand = function, shapes, expand
        self.sources = {"opencl": opencl} if opencl else {}

    def build_kernel(self, id: str, params: KernelParams) -> Callable[[], object]:
        function, expected = self._function, [tensor.info for tensor in params.outputs]
        if function is None:
            return super().build_kernel(id, params)
        inputs = list(zip(params.node.inputs, params.inputs, strict=True))

        def run() -> None:
            results = function(*(_argument(*pair) for pair in inputs), **params.options)
            for tensor, array in zip(
                params.outputs, checked_results(results, expected), strict=True
            ):
                tensor.write(array)

        return run

    def output_shapes(self, node: CustomNode) -> list[Shape] | None:
        if self._shapes is None:
            return None
        shapes = self._shapes(*(x.shape for x in node.inputs), **node.op.options)
        if not isinstance(shapes, tuple | list):
            raise TypeError(f"its shape rule must return a tuple of sizes, and not {shapes!r}")
        is_one = all(np.ndim(size) == 0 for size in shapes)
        return [tuple(shapes)] if is_one and node.outputs else list(shapes)

    def expand(self, node: CustomNode) -> Graph | None:
        graph = GraphBuilder(node.inputs)
        results = self._expand(graph, *node.inputs, **node.op.options) if self._expand else None
        if results is None or isinstance(results, Graph):
            return results
        operands = results if isinstance(results, tuple | list) else [results]
        if not all(isinstance(operand, Operand) for operand in operands):
            raise TypeError(f"its expansion must return operands, and not {results!r}")
        return graph.finish(*operands)


def _argument(operand: Operand, tensor: HostTensor) -> Array | None:
    """A copy, which the function may change or keep; or a constant, which is read-only."""
    if operand is ABSENT:
        return None
    return tensor.buffer if operand.is_constant else tensor.buffer.copy()


class KernelRegistry(Mapping[str, KernelBuilder]):
    """Kernel builders by id, made from plain functions where need be."""

    def __init__(
        self, kernels: Mapping[str, Callable[..., Any] | KernelBuilder] | None = None
    ) -> None:
        self._builders: dict[str, KernelBuilder] = {}
        for id, kernel in (kernels or {}).items():
            self.register_kernel(id, kernel)

    def register_kernel(
        self, id: str, kernel: Callable[..., Any] | KernelBuilder | None = None, **extras: Any
    ) -> None:
        """`kernel` is a builder, or with `extras` the arguments of `Kernel`."""
        if id in self._builders:
            raise BackendError(f"a kernel for {id!r} is registered already")
        if isinstance(kernel, KernelBuilder) and not extras:
            self._builders[id] = kernel
        elif isinstance(kernel, type) and issubclass(kernel, KernelBuilder):
            raise BackendError(f"the kernel for {id!r} is a class; pass {kernel.__name__}()")
        elif callable(kernel) or (kernel is None and extras):
            self._builders[id] = Kernel(kernel, **extras)
        else:
            raise BackendError(f"the kernel for {id!r} is neither a function nor a KernelBuilder")

    def get_builder(self, id: str) -> KernelBuilder:
        if id not in self._builders:
            raise BackendError(f"no kernel for {id!r} is registered; {choices(id, self)}")
        return self._builders[id]

    def __getitem__(self, id: str) -> KernelBuilder:
        return self._builders[id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._builders)

    def __len__(self) -> int:
        return len(self._builders)
