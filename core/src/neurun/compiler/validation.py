"""The structure that every later pass takes for granted."""

from neurun.errors import ModelError, located
from neurun.ir import ABSENT, Graph, Node, Operand, ops


def validate(graph: Graph) -> None:
    written: set[Operand] = set()

    def write(operand: Operand) -> None:
        if operand in written:
            raise ModelError(f"tensor {operand} is written twice")
        written.add(operand)

    def read(operand: Operand) -> None:
        if not (operand in written or operand.is_constant):
            raise ModelError(f"tensor {operand} is read before anything writes it")

    for operand in graph.inputs:
        write(operand)
    for node in graph.nodes:
        with located(node):
            _check_operand_counts(node)
            for operand in node.inputs:
                read(operand)
            for operand in node.outputs:
                write(operand)
    for operand in graph.outputs:
        read(operand)


def _check_operand_counts(node: Node) -> None:
    if isinstance(node.op, ops.Custom):
        return
    variadic = node.op.optional_inputs is None
    required = node.inputs if variadic else node.inputs[: node.op.required_inputs]
    if any(x is ABSENT and i not in node.op.may_omit for i, x in enumerate(required)):
        raise ModelError("it leaves out a required input")
    if node.op.output_count not in (None, len(node.outputs)):
        raise ModelError(f"it cannot have {len(node.outputs)} outputs")
