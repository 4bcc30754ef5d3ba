"""Derives every shape from the inputs' shapes, and computes what needs no input data.

The two are one forward pass, because a shape may depend on computed values (SHAPE, PACK, RESHAPE).
Kernels see only these shapes, never those that the file records for built-in ops' results.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurun.errors import UnsupportedError, located
from neurun.ir import Graph, Node, Operand, Shape, ops

MAX_TENSOR_BYTES = 1 << 34


def fold_constants(graph: Graph) -> Graph:
    """Computes what holds for all input shapes, so that they all share the results."""
    return _forward(graph, [operand.shape for operand in graph.inputs], shapes_are_final=False)


def specialize(graph: Graph, input_shapes: Sequence[Shape]) -> Graph:
    return _forward(graph, input_shapes, shapes_are_final=True)


def _forward(graph: Graph, input_shapes: Sequence[Shape], shapes_are_final: bool) -> Graph:
    new = {x: _resized(x, shape) for x, shape in zip(graph.inputs, input_shapes, strict=True)}
    nodes = []
    for old in graph.nodes:
        node = replace(old, inputs=tuple(new.get(x, x) for x in old.inputs))
        constant = all(operand.is_constant for operand in node.inputs)
        with located(node):
            known = shapes_are_final or constant
            shapes = node.op.output_shapes(node) if known else [x.shape for x in node.outputs]
            node = replace(node, outputs=tuple(map(_resized, node.outputs, shapes)))
        foldable = constant or (shapes_are_final and isinstance(node.op, ops.ShapeOf))
        if foldable and node.op.can_evaluate(node):
            new.update(zip(old.outputs, _evaluated(node), strict=True))
            node = ops.NOP.replacing(node, "computed at load")
        else:
            new.update(zip(old.outputs, node.outputs, strict=True))
        nodes.append(node)
    inputs, outputs = (tuple(new.get(x, x) for x in xs) for xs in (graph.inputs, graph.outputs))
    return Graph(inputs, outputs, tuple(nodes))


def _resized(operand: Operand, shape: Shape) -> Operand:
    resized = operand.with_shape(shape)
    if resized.with_shape(tuple(size or 1 for size in shape)).info.nbytes > MAX_TENSOR_BYTES:
        raise UnsupportedError(
            f"tensor {resized} is over the limit of {MAX_TENSOR_BYTES >> 30} GiB"
        )
    return resized


def _evaluated(node: Node) -> list[Operand]:
    values = [operand.constant for operand in node.inputs if operand.is_constant]
    with np.errstate(all="ignore"):
        results = node.op.evaluate(node, *values)
    arrays = map(np.asarray, results if isinstance(results, tuple) else [results])
    return [Operand(x.info, array) for x, array in zip(node.outputs, arrays, strict=True)]
