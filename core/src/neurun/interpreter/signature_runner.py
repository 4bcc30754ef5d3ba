"""Runs one signature by the names of its inputs."""

from typing import Any

from neurun.interpreter.subgraph import Subgraph
from neurun.interpreter.tables import Details, SignatureTable


class SignatureRunner:
    """`Interpreter.get_signature_runner` makes it."""

    def __init__(self, subgraph: Subgraph, table: SignatureTable) -> None:
        self._subgraph, self._inputs, self._outputs = subgraph, table.inputs, table.outputs

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        """Resizes the inputs to the arrays given, and returns the outputs by name."""
        subgraph = self._subgraph
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"the signature takes {list(self._inputs)}, not {list(inputs)}")
        for name, index in self._inputs.items():
            if inputs[name].shape != subgraph._shapes[index]:
                subgraph.resize_tensor_input(index, inputs[name].shape)
        subgraph.allocate_tensors()
        for name, index in self._inputs.items():
            subgraph.set_tensor(index, inputs[name])
        subgraph.invoke()
        return {name: subgraph.get_tensor(index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph._details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph._details(index) for name, index in self._outputs.items()}
