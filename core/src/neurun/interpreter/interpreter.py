"""LiteRT's `Interpreter`, with the exception types that its callers catch."""

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from neurun.errors import BackendError, Error, UnsupportedError
from neurun.frontend import read_source
from neurun.interpreter.engine import Engine
from neurun.interpreter.signature_runner import SignatureRunner
from neurun.interpreter.subgraph import Subgraph
from neurun.interpreter.tables import Details, Tables
from neurun.ir import Array
from neurun.plugin import KernelBuilder, KernelRegistry
from neurun.settings import Settings

_NO_DELEGATES = (
    "neurun has backends in place of delegates. Install one with pip, and select it with "
    "NEURUN_BACKENDS or backends=, as in 'opencl,cpu'; `neurun backends` lists them"
)


class OpResolverType(enum.Enum):
    """BUILTIN_REF selects the `reference` backend. The others leave the choice to the settings."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: object, options: object = None) -> NoReturn:
    """Raises ValueError, as LiteRT does when a delegate is of no use."""
    raise ValueError(f"Failed to load delegate from {library}: {_NO_DELEGATES}")


class Interpreter:
    """Serves one thread at a time. `backends` and `kernels` are those of `neurun.load`."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        backends: str | Sequence[str] | None = None,
        kernels: Mapping[str, Callable[..., Any] | KernelBuilder] | None = None,
    ) -> None:
        if not (source := model_path or model_content) or (model_path and model_content):
            raise ValueError("give either `model_path` or `model_content`")
        if experimental_delegates:
            raise ValueError(_NO_DELEGATES)
        resolver = getattr(experimental_op_resolver_type, "name", None)  # LiteRT's own will do
        if resolver not in OpResolverType.__members__:
            raise ValueError(f"{experimental_op_resolver_type!r} is no OpResolverType")
        backends = backends or ("reference" if resolver == "BUILTIN_REF" else None)
        try:
            contents = read_source(source)
            if len(contents.files) != 1:
                raise ValueError(f"{contents.label} is not one model; use neurun.load")
            settings = Settings.read(backends, num_threads, contents.config)
            self._tables = Tables(contents.files[0])
            engine = cache(partial(Engine, contents, settings, KernelRegistry(kernels)))
            keeps_inner = not experimental_preserve_all_tensors
            self._subgraphs = cache(
                partial(Subgraph, self._tables, engine=engine, keeps_inner=keeps_inner)
            )
            self._main = self._subgraphs(0)
            with suppress(BackendError, UnsupportedError):  # `allocate_tensors` reports these
                engine()
        except Error as error:
            raise ValueError(str(error)) from error

    def allocate_tensors(self) -> None:
        """Compiles for the inputs' shapes."""
        self._main.allocate()

    def resize_tensor_input(
        self, input_index: int, tensor_size: ArrayLike, strict: bool = False
    ) -> None:
        """With `strict`, only the axes that are -1 in `shape_signature` may change."""
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"a shape is a list of sizes, unlike {tensor_size!r}")
        self._main.resize(input_index, tuple(sizes.tolist()), strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies an array of just the tensor's shape and dtype into an input or a variable."""
        self._main.set(tensor_index, value)

    def invoke(self) -> None:
        self._main.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy. Any tensor of the main graph has its value from the last run."""
        return (self._subgraph(subgraph_index) if subgraph_index else self._main).get(tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor, through which an input can be written."""
        return partial(self._main.view, tensor_index)

    def reset_all_variables(self) -> None:
        """Rewinds the variable tensors of recurrent ops. Resource variables keep their values."""
        self._main.reset()

    def get_input_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.inputs))

    def get_output_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.outputs))

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        subgraph = self._subgraph(subgraph_index)
        return list(map(subgraph.details, range(subgraph.size)))

    def num_subgraphs(self) -> int:
        return self._tables.subgraph_count

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = self._get_full_signature_list().items()
        return {key: {kind: list(x) for kind, x in ports.items()} for key, ports in signatures}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has only one."""
        signatures = self._tables.signatures
        if signature_key is None and len(signatures) == 1:
            (signature_key,) = signatures
        if signature_key not in signatures:
            raise ValueError(
                f"signature_key is {signature_key!r}; the model has {list(signatures)}"
            )
        table = signatures[signature_key]
        return SignatureRunner(self._subgraph(table.subgraph), table)

    # LiteRT keeps the next two private, and many programs call them.
    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        tables = self._tables.signatures.items()
        return {key: {"inputs": dict(x.inputs), "outputs": dict(x.outputs)} for key, x in tables}

    def _get_ops_details(self) -> list[Details]:
        types = [details["dtype"] for details in self.get_tensor_details()]
        return [
            {
                "index": index,
                "op_name": name,
                "inputs": inputs,
                "outputs": outputs,
                "operand_types": [types[i] for i in inputs if i >= 0],
                "result_types": [types[i] for i in outputs if i >= 0],
            }
            for index, (name, inputs, outputs) in enumerate(self._tables.ops())
        ]

    def _subgraph(self, number: int) -> Subgraph:
        if not 0 <= number < self.num_subgraphs():
            raise ValueError(f"subgraph_index is {number}; the model has {self.num_subgraphs()}")
        return self._subgraphs(int(number))
