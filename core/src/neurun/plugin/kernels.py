"""Custom ops: the kernels that a model names by id."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from neurun.errors import BackendError, choices
from neurun.ir import Array, Graph, NodeOf, Shape, ops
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

    def build_kernel(self, id: str, params: KernelParams) -> Callable[[], object]:
        """A function that reads the inputs' buffers and writes the outputs' in place."""
        raise NotImplementedError("it has neither a kernel nor an expansion")

    def output_shapes(self, node: CustomNode) -> list[Shape] | None:
        """The shape rule. Without one, the kernel decides the shapes that the file leaves open."""
        return None

    def expand(self, node: CustomNode) -> Graph | None:
        """Built-in ops to run instead of a kernel, which any backend can then compile."""
        return None

    def initial_state(self, op: ops.Custom) -> tuple[Array, ...]:
        """What the op remembers between runs. Each array becomes a last input and a last output."""
        return ()


@dataclass(frozen=True)
class _FunctionKernel(KernelBuilder):
    function: Callable[..., Any]

    def build_kernel(self, id: str, params: KernelParams) -> Callable[[], None]:
        name, expected = f"the kernel for {id!r}", [tensor.info for tensor in params.outputs]

        def run() -> None:
            results = self.function(*(x.buffer for x in params.inputs), **params.options)
            arrays = checked_results(name, results, expected)
            for tensor, array in zip(params.outputs, arrays, strict=True):
                tensor.write(array)

        return run


class KernelRegistry(Mapping[str, KernelBuilder]):
    """Kernel builders by id, made from plain functions where need be."""

    def __init__(
        self, kernels: Mapping[str, Callable[..., Any] | KernelBuilder] | None = None
    ) -> None:
        self._builders: dict[str, KernelBuilder] = {}
        for id, kernel in (kernels or {}).items():
            self.register_kernel(id, kernel)

    def register_kernel(self, id: str, kernel: Callable[..., Any] | KernelBuilder) -> None:
        """`kernel(*input_arrays, **options)` returns an array or a tuple of them."""
        if id in self._builders:
            raise BackendError(f"a kernel for {id!r} is registered already")
        if not isinstance(kernel, KernelBuilder) and not callable(kernel):
            raise BackendError(f"the kernel for {id!r} is neither a function nor a KernelBuilder")
        self._builders[id] = (
            kernel if isinstance(kernel, KernelBuilder) else _FunctionKernel(kernel)
        )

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
