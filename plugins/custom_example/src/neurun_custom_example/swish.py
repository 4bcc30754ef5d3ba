"""A custom op that expands into built-in ones, so that any backend compiles it."""  # tutorial only

from neurun.ir import GraphBuilder, Operand, ops


def swish(graph: GraphBuilder, x: Operand, beta: float = 1.0) -> Operand:
    """x * logistic(beta * x), for floats."""
    scaled = graph.apply(ops.Mul(), x, graph.constant(beta, x.dtype))
    return graph.apply(ops.Mul(), x, graph.apply(ops.Logistic(), scaled))
