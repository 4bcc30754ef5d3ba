"""The structure that every later pass takes for granted."""

from neurun.compiler.subgraphs import within
from neurun.errors import ModelError, located
from neurun.ir import ABSENT, Graph, Node, Operand, ops


def validated(graph: Graph) -> Graph:
    fed: set[Operand] = set()
    written: set[Operand] = set()

    def write(operand: Operand) -> None:
        if operand.is_constant and not operand.info.variable:
            raise ModelError(f"tensor {operand} is a constant, so nothing may write it")
        if operand in fed or (operand in written and not operand.info.variable):
            raise ModelError(f"tensor {operand} is written twice")
        written.add(operand)

    def read(operand: Operand) -> None:
        if not (operand in written or operand.is_constant or operand.info.variable):
            raise ModelError(f"tensor {operand} is read before anything writes it")

    for operand in graph.inputs:
        write(operand)
        fed.add(operand)
    for node in graph.nodes:
        within(node, validated)
        with located(node):
            _check_operands(node)
            for operand in node.inputs:
                read(operand)
            for operand in node.outputs:
                write(operand)
    for operand in graph.outputs:
        read(operand)
    return graph


def _check_operands(node: Node) -> None:
    op = node.op
    if isinstance(op, ops.Custom):
        return
    required = node.inputs if op.optional_inputs is None else node.inputs[: op.required_inputs]
    if any(x is ABSENT and i not in op.may_omit for i, x in enumerate(required)):
        raise ModelError("it leaves out a required input")
    if op.output_count not in (None, len(node.outputs)):
        raise ModelError(f"it cannot have {len(node.outputs)} outputs")
    if isinstance(op, ops.ControlFlow):
        op.check(node)
    if isinstance(op, ops.CallOnce) and (op.init.inputs or op.init.outputs):
        raise ModelError("its graph may have no inputs and no outputs")
