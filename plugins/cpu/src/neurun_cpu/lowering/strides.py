"""Avoids computing pixels that a later stride drops, by moving that stride up the graph."""

from collections import defaultdict
from dataclasses import replace

from neurun.ir import Node, Operand, Pair, Window, ops
from neurun.plugin import Region

_NO_STRIDE = (1, 1)


def hoist_strides(region: Region) -> Region:
    """Works backwards, so that a node's readers have all said what they need of it."""
    needs = defaultdict[Operand, set[Pair]](set)
    for operand in region.outputs:
        needs[operand].add(_NO_STRIDE)
    thinning: dict[Operand, Pair] = {}
    for node in reversed(region.nodes):
        if _can_thin(node) and len(needs[node.output]) == 1:
            (strides,) = needs[node.output]
            if strides != _NO_STRIDE:
                thinning[node.output] = strides
        for operand in node.inputs:
            needs[operand].add(_strides_read(node, thinning.get(node.outputs[0], _NO_STRIDE)))

    thinned = {operand: _thinned(operand, strides) for operand, strides in thinning.items()}
    nodes = []
    for node in region.nodes:
        op, inputs = node.op, [thinned.get(operand, operand) for operand in node.inputs]
        strides = thinning.get(node.outputs[0], _NO_STRIDE)
        if isinstance(op, ops.Convolution):
            op = replace(op, window=_window(node, op, strides, node.inputs[0] in thinned))
        elif strides != _NO_STRIDE:
            for i, operand in enumerate(node.inputs):
                if operand not in thinned:  # others read all of it, so pick our pixels out
                    inputs[i] = _thinned(operand, strides)
                    pick = ops.MaxPool2D(window=Window(strides))
                    nodes.append(
                        Node(pick, (operand,), (inputs[i],), node.index, node.part_of or op.name)
                    )
        outputs = tuple(thinned.get(operand, operand) for operand in node.outputs)
        nodes.append(Node(op, tuple(inputs), outputs, node.index, node.part_of))
    return replace(region, nodes=tuple(nodes))


def _can_thin(node: Node) -> bool:
    if isinstance(node.op, ops.Arithmetic):
        return all(operand.shape == node.output.shape for operand in node.inputs)
    return isinstance(node.op, ops.Convolution)


def _strides_read(node: Node, own: Pair) -> Pair:
    """How far apart the pixels are that a node reads, if its own output is thinned by `own`."""
    if isinstance(node.op, ops.Arithmetic):
        return own
    if node.type == "hybrid":  # every pixel counts towards the range
        return _NO_STRIDE
    if isinstance(node.op, ops.Convolution) and all(
        sweep.kernel == 1 and sweep.before == sweep.after == 0 for sweep in node.op.sweeps(node)
    ):
        return _times(node.op.window.strides, own)
    return _NO_STRIDE


def _window(node: Node, op: ops.Convolution, own: Pair, input_is_thinned: bool) -> Window:
    if input_is_thinned:
        return Window()
    rows, columns = op.sweeps(node)
    padding = (rows.before, rows.after), (columns.before, columns.after)
    return Window(_times(op.window.strides, own), op.window.dilations, padding)


def _thinned(operand: Operand, strides: Pair) -> Operand:
    batch, height, width, channels = operand.shape
    return operand.with_shape((batch, -(-height // strides[0]), -(-width // strides[1]), channels))


def _times(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0], a[1] * b[1]
