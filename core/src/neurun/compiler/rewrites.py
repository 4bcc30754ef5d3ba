"""Changes to a graph that help every backend and leave its results as they are."""

from dataclasses import replace

from neurun.compiler.subgraphs import within
from neurun.ir import Graph, Node, Operand, ops


def rewrite(graph: Graph) -> Graph:
    return drop_unused(absorb_pads(graph))


def absorb_pads(graph: Graph) -> Graph:
    """Has a convolution read the input of a Pad, and do that padding itself."""
    static = (node for node in graph.nodes if not node.is_dynamic)
    pads = {node.output: node for node in static if isinstance(node.op, ops.Pad)}
    readers, results = graph.readers(), set(graph.outputs)
    changed: dict[Node, Node] = {}
    for padded, pad in pads.items():
        absorbed = [_absorbing(pad, reader) for reader in readers[padded]]
        if absorbed and all(absorbed) and padded not in results:
            changed.update(
                (old, new) for old, new in zip(readers[padded], absorbed, strict=True) if new
            )
            changed[pad] = ops.NOP.replacing(pad, f"merged into op {readers[padded][0].index}")
    return replace(graph, nodes=tuple(changed.get(node, node) for node in graph.nodes))


def _absorbing(pad: Node, reader: Node) -> Node | None:
    conv, source = reader.op, pad.inputs[0]
    if not (isinstance(conv, ops.Convolution) and isinstance(pad.op, ops.Pad)):
        return None
    if pad.output in reader.inputs[1:] or source.info.size == 0:
        return None
    batch, (top, bottom), (left, right), channels = pad.op.amounts(pad)
    if any(batch + channels) or source.info.quantization != pad.output.info.quantization:
        return None
    rows, columns = conv.sweeps(reader)
    padding = (
        (top + rows.before, bottom + rows.after),
        (left + columns.before, right + columns.after),
    )
    conv = replace(conv, window=replace(conv.window, padding=padding))
    return replace(reader, op=conv, inputs=(source, *reader.inputs[1:]))


def without_unused(graph: Graph) -> Graph:
    """Before shapes are derived, so that an unused op cannot make a loop's dynamic."""
    nodes = drop_unused(graph).nodes
    return replace(graph, nodes=tuple(within(node, without_unused) for node in nodes))


def drop_unused(graph: Graph) -> Graph:
    """Removes what no output depends on. A custom op stays, as it may have effects of its own."""
    needed: set[Operand] = set(graph.outputs)
    nodes = []
    for node in reversed(graph.nodes):
        if isinstance(node.op, ops.Custom | ops.NOP) or needed.intersection(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
        else:
            nodes.append(ops.NOP.replacing(node, "no output depends on it"))
    return replace(graph, nodes=tuple(reversed(nodes)))
