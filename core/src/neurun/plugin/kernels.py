"""Custom ops: the kernels that a model names by id."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flatbuffers import flexbuffers

from neurun.errors import BackendError, choices
from neurun.plugin.results import checked_results
from neurun.plugin.tensor import Tensor


@dataclass(frozen=True)
class KernelParams:
    """One use of a custom op by one caller. The tensors are on the host."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    userdata: bytes

    @cached_property
    def options(self) -> dict[str, Any]:
        """`userdata` decoded, if it is a FlexBuffers map, and otherwise empty."""
        try:
            root = flexbuffers.GetRoot(self.userdata)
            return dict(root.Value) if root.IsMap else {}
        except Exception:  # userdata may be any bytes, and the decoder has no error of its own
            return {}


class KernelBuilder(ABC):
    @abstractmethod
    def build_kernel(self, id: str, params: KernelParams) -> Callable[[], object]:
        """A function that reads the inputs' buffers and writes the outputs' in place."""


@dataclass(frozen=True)
class _FunctionKernel(KernelBuilder):
    function: Callable[..., Any]

    def build_kernel(self, id: str, params: KernelParams) -> Callable[[], None]:
        name, expected = f"the kernel for {id!r}", [tensor.info for tensor in params.outputs]

        def run() -> None:
            results = self.function(*(x.buffer for x in params.inputs), **params.options)
            arrays = checked_results(name, results, expected)
            for tensor, array in zip(params.outputs, arrays, strict=True):
                tensor.buffer[...] = array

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
