"""LiteRT's `Interpreter`, with the exception types that its callers catch."""

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NoReturn

from neurun.errors import BackendError, Error, UnsupportedError
from neurun.frontend import read_source
from neurun.interpreter.engine import Engine
from neurun.interpreter.signature_runner import SignatureRunner
from neurun.interpreter.subgraph import Subgraph
from neurun.interpreter.tables import Details, Tables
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


class Interpreter(Subgraph):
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
            own, wants_all = KernelRegistry(kernels), experimental_preserve_all_tensors
            engine = cache(partial(Engine, contents, settings, own, wants_all))
            super().__init__(Tables(contents.files[0]), 0, engine)
            with suppress(BackendError, UnsupportedError):  # `allocate_tensors` reports these
                engine()
        except Error as error:
            raise ValueError(str(error)) from error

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
