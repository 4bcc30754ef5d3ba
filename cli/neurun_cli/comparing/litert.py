"""LiteRT as the baseline."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np

import neurun
from neurun.ir import STRING, Array, Graph, ops
from neurun_cli.comparing.probes import Tensors, computed_tensors

KERNEL_SETS = {
    "reference": "BUILTIN_REF",
    "optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "BUILTIN",
}


class LiteRT:
    def __init__(self, path: Path, graph: Graph, signature: str | None, kernels: str) -> None:
        try:
            module = import_module("ai_edge_litert.interpreter")
        except ImportError as error:
            advice = "add it with `pip install ai-edge-litert`"
            raise neurun.BackendError(f"LiteRT is not installed; {advice}") from error
        if not _is_tflite(path):
            raise neurun.BackendError("LiteRT reads only .tflite files; use --against reference")
        self._graph, used = graph, {*graph.readers(), *graph.outputs}
        self._tensors = [  # it leaves unwritten the results of a loop or a branch that nothing uses
            x
            for x, node in computed_tensors(graph).items()
            if x in used or not isinstance(node.op, ops.ControlFlow)
        ]
        with _blamed("load the model"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that keeping the tensors costs memory
            self._interpreter = module.Interpreter(
                str(path),
                experimental_op_resolver_type=module.OpResolverType[KERNEL_SETS[kernels]],
                experimental_preserve_all_tensors=True,
                # Or the tensors inside a delegated region are never written.
                **{"experimental_disable_delegate_node_fusion": True}
                if kernels == "xnnpack"
                else {},
            )
            self._runner = self._interpreter.get_signature_runner(signature) if signature else None
        self._shapes: list[tuple[int, ...]] | None = None

    def run(self, inputs: Sequence[Array]) -> Tensors:
        feed = {
            x.info.index: array.astype(bytes) if x.dtype == STRING else array
            for x, array in zip(self._graph.inputs, inputs, strict=True)
        }
        with _blamed("run the model"):
            subgraph = self._run_signature(feed) if self._runner else self._run_main(feed)
            found = {x: self._read(x.info.index, subgraph) for x in self._tensors}
        return {x: np.asarray(a, x.dtype) for x, a in found.items() if a is not None}

    def _run_main(self, feed: dict[int | None, Array]) -> int:
        interpreter, shapes = self._interpreter, [array.shape for array in feed.values()]
        if shapes != self._shapes:  # only then, as allocating resets the state
            for detail in interpreter.get_input_details():
                if (shape := feed[detail["index"]].shape) != tuple(detail["shape"]):
                    interpreter.resize_tensor_input(detail["index"], shape)
            interpreter.allocate_tensors()
            self._shapes = shapes
        for index, array in feed.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return 0

    def _run_signature(self, feed: dict[int | None, Array]) -> int:
        assert self._runner
        details = self._runner.get_input_details()
        self._runner(**{name: feed[detail["index"]] for name, detail in details.items()})
        return int(self._runner._subgraph_index)  # which no public call tells

    def _read(self, index: int | None, subgraph: int) -> Array | None:
        try:
            return np.asarray(self._interpreter.get_tensor(index, subgraph))
        except ValueError:  # it has no memory for a tensor that is empty, or that no op reads
            return None


def _is_tflite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3"


@contextmanager
def _blamed(action: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, TypeError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise neurun.BackendError(
            f"LiteRT cannot {action}: {reason}. "
            "Try other --litert-kernels, such as xnnpack, or --against reference"
        ) from error
