"""The rule for custom ops that come with OpenCL C."""

from neurun.ir import NodeOf, ops
from neurun_opencl.kernels.custom import custom, with_options
from neurun_opencl.lowering.limits import is_storable, wrong_types
from neurun_opencl.lowering.schedule import Schedule


def reject(node: NodeOf[ops.Custom]) -> str | None:
    if "opencl" not in node.op.sources or not node.outputs:
        return "it has no OpenCL C for that op"
    try:
        with_options(node.op.sources["opencl"], node.op.options)
    except KeyError as error:
        return f"the op's OpenCL C needs the option {error} as a number"
    return None if all(map(is_storable, (*node.inputs, *node.outputs))) else wrong_types(node)


def lower(schedule: Schedule, node: NodeOf[ops.Custom]) -> None:
    body = with_options(node.op.sources["opencl"], node.op.options)
    inputs = list(map(schedule.as_in_the_file, node.inputs))
    outputs = list(map(schedule.room_as_in_the_file, node.outputs))
    schedule.add(custom(schedule.tuning, body, inputs, outputs))
