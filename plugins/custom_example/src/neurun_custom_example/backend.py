"""The backend: it says which nodes it takes, and turns each run of them into a stage."""

import numpy as np

from neurun.ir import Node
from neurun.plugin import ExecutionBuilder, Region, Stage, StageGenerator
from neurun_custom_example.functions import FUNCTIONS
from neurun_custom_example.memory import Memory, as_array


class Backend(StageGenerator):
    def __init__(self) -> None:
        self.tensor_builder = Memory()

    def reject(self, node: Node) -> str | None:
        """`explain` shows the reason, and the node goes to the next backend in the list."""
        if type(node.op) not in FUNCTIONS:
            return f"it has no {node.op.name}"
        _, types = FUNCTIONS[type(node.op)]
        return None if node.type in types else f"its {node.op.name} does not take {node.type}"

    def generate(self, region: Region) -> Stage:
        """Once for each region and input shape: the place to compile, and to upload weights."""
        steps = [(node, FUNCTIONS[type(node.op)][0]) for node in region.nodes]
        constants = {x: x.constant for node in region.nodes for x in node.inputs if x.is_constant}

        def stage(builder: ExecutionBuilder) -> None:
            """Once for each concurrent caller: the place for all that a run writes."""
            inputs = {x: as_array(builder.tensor(x)) for x in region.inputs}
            outputs = {x: as_array(builder.tensor(x)) for x in region.outputs}

            @np.errstate(all="ignore")  # NaN and infinity are results, not faults
            def run() -> None:
                values = constants | inputs
                for node, function in steps:
                    values[node.output] = function(node, *(values[x] for x in node.inputs))
                for operand, array in outputs.items():
                    array[...] = values[operand]

            builder.append(run)

        return stage
