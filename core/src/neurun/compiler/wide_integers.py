"""Has ops take int32 and int64 as they are stored, as LiteRT does whatever scale the file gives.

A scale counts only on a bias, and for the ops that convert.
"""

from dataclasses import replace

from neurun.compiler.subgraphs import within
from neurun.ir import Graph, Node, Operand, ops

_WIDE = ("int32", "int64", "qint32", "qint64")


def ignore_scales_of_wide_integers(graph: Graph) -> Graph:
    nodes = []
    for node in graph.nodes:
        scaled = [x for x in (*node.inputs, *node.outputs) if x.is_quantized and x.type in _WIDE]
        if scaled and _takes_stored_values(node):
            plain = {x: Operand(replace(x.info, quantization=None)) for x in scaled}
            nodes += [_relabelled(x, plain[x], node) for x in plain if x in node.inputs]
            outputs = tuple(plain.get(x, x) for x in node.outputs)
            nodes.append(replace(node.renamed(plain), outputs=outputs))
            nodes += [_relabelled(plain[x], x, node) for x in plain if x in node.outputs]
        else:
            nodes.append(within(node, ignore_scales_of_wide_integers))
    return replace(graph, nodes=tuple(nodes))


def _takes_stored_values(node: Node) -> bool:
    others = (ops.ControlFlow, ops.Custom, ops.Dequantize, ops.Identity, ops.Movement, ops.Quantize)
    return not isinstance(node.op, others) and node.type in _WIDE


def _relabelled(source: Operand, result: Operand, node: Node) -> Node:
    return Node(ops.Identity(), (source,), (result,), node.index, node.op.name)
