"""Loops and branches. A backend may take them whole, or only the ops in their graphs."""

from neurun.ir import Graph, GraphBuilder, Op, Operand, ops
from neurun.testing.draw import Draw, Theme
from neurun.testing.families.registry import draws
from neurun.testing.values import between, normal


def _like(*operands: Operand) -> tuple[GraphBuilder, list[Operand]]:
    graph = GraphBuilder()
    return graph, [graph.input(x.shape, x.dtype) for x in operands]


def _mixed(d: Draw, graph: GraphBuilder, a: Operand, b: Operand) -> list[Operand]:
    """Two results. The second is an input as it came, and must not be overwritten."""
    binary: Op = d.pick(ops.Add(), ops.Sub(), ops.Mul(), ops.Maximum())
    unary: Op = d.pick(ops.Relu(), ops.Tanh(), ops.Neg(), ops.Logistic())
    return [graph.apply(unary, graph.apply(binary, a, b)), d.pick(a, b)]


def _values(d: Draw) -> list[Operand]:
    shape = d.shape(1)
    return [d.input(shape, values=normal()) for _ in range(2)]


@draws(ops.While, types=["float32"])
def loop(d: Draw) -> tuple[Operand, ...]:
    values = [*_values(d), d.input((), d.coded("int32"), between(0, 4))]
    cond, (_, _, turns) = _like(*values)
    goes_on = cond.apply(ops.Greater(), turns, 0, like=d.coded("bool"))
    body, (a, b, turns) = _like(*values)
    results = _mixed(d, body, a, b)
    if d.theme is Theme.RUN_TIME:  # the shapes change with each turn
        results = [body.apply(ops.Concat(), x, x) for x in results]
    results.append(body.apply(ops.Sub(), turns, 1))
    return d.apply_many(*values, like=values, cond=cond.finish(goes_on), body=body.finish(*results))


@draws(ops.If, ops.Case, types=["float32"], weight=0.75)
def branch(d: Draw) -> tuple[Operand, ...]:
    values = _values(d)

    def any_graph() -> Graph:
        graph, inputs = _like(*values)
        return graph.finish(*_mixed(d, graph, *inputs))

    if d.op is ops.If:
        selector = d.input((), d.coded("bool"))
        return d.apply_many(selector, *values, like=values, then=any_graph(), otherwise=any_graph())
    selector = d.input((), d.coded("int32"), between(-1, 3))
    branches = tuple(any_graph() for _ in range(d.size(3)))
    return d.apply_many(selector, *values, like=values, branches=branches)
