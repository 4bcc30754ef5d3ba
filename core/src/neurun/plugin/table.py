"""The shortest way to a backend: a table of NumPy functions."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from neurun.ir import ABSENT, Node, Op
from neurun.plugin.results import checked_results
from neurun.plugin.stage import ExecutionBuilder, Region, Stage, StageGenerator

OpFunction: TypeAlias = Callable[..., Any]
"""`function(node, *inputs)` returns an array or a tuple of them. An absent input is None."""


class TableBackend(StageGenerator):
    """Runs each node by calling the function for its op, and rejects all other ops."""

    def __init__(self, functions: Mapping[type[Op], OpFunction]) -> None:
        self.functions = functions

    def reject(self, node: Node) -> str | None:
        return None if type(node.op) in self.functions else f"it has no {node.op.name}"

    def function(self, node: Node) -> OpFunction:
        return self.functions[type(node.op)]

    def generate(self, region: Region) -> Stage:
        last_reader = {x: nodes[-1] for x, nodes in region.readers().items()}
        constants = {x: None if x is ABSENT else x.value for x in last_reader if x.is_constant}
        for operand in region.outputs:
            last_reader.pop(operand, None)
        steps = [
            (
                node,
                self.function(node),
                {x for x in node.inputs if last_reader.get(x) is node},
            )
            for node in region.nodes
        ]

        def stage(builder: ExecutionBuilder) -> None:
            inputs = {operand: builder.tensor(operand) for operand in region.inputs}
            outputs = {operand: builder.tensor(operand) for operand in region.outputs}

            def run() -> None:
                values = constants | {operand: tensor.buffer for operand, tensor in inputs.items()}
                with np.errstate(all="ignore"):  # NaN and infinity are results, not faults
                    for node, function, finished in steps:
                        results = function(node, *(values[operand] for operand in node.inputs))
                        arrays = checked_results(node, results, [x.info for x in node.outputs])
                        values.update(zip(node.outputs, arrays, strict=True))
                        for operand in finished:
                            del values[operand]
                for operand, tensor in outputs.items():
                    tensor.buffer[...] = values[operand]

            builder.append(run)

        return stage
