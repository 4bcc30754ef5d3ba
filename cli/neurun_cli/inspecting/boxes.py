"""What a picture of the graph shows, in any format."""

from dataclasses import dataclass
from itertools import cycle

from neurun.ir import Graph, Operand, ops
from neurun_cli.inspecting.placing import NO_KERNEL, Placing
from neurun_cli.terminal import plain

_ENDS, _NOWHERE = "input or output", "not placed, or nothing to run"
_FIXED_COLOURS = {_ENDS: "#ffffff", _NOWHERE: "#e6e6e6", NO_KERNEL: "#ff9d94", "cpu": "#b5d8f7"}
_COLOURS = ["#ffd591", "#aee3c0", "#dcc3f0", "#f7f09b", "#f7c1dc", "#a5e6e6", "#d9c7a9"]


@dataclass(frozen=True)
class Box:
    """Its texts have no control characters."""

    title: str
    subtitle: str
    details: list[str]  # for a tooltip
    group: str  # which decides the colour
    parents: list[int]


def boxes_of(graph: Graph, placing: Placing) -> list[Box]:
    """Constants are left out, and so are the ops that only unpack them."""
    boxes: list[Box] = []
    writers: dict[Operand, int] = {}
    constants: set[Operand] = set()

    def add(title: str, subtitle: str, details: list[str], group: str, *reads: Operand) -> int:
        parents = list(dict.fromkeys(writers[x] for x in reads if x in writers))
        boxes.append(Box(plain(title), subtitle, [plain(x) for x in details if x], group, parents))
        return len(boxes) - 1

    for x in graph.inputs:
        writers[x] = add(x.info.name, _type(x), [_tensor("input", x)], _ENDS)
    for node in graph.nodes:
        backend, reason = placing.backend(node.index), placing.reason(node.index)
        is_constant = all(x.is_constant or x in constants for x in node.inputs)
        if node.inputs and is_constant and not backend:
            constants.update(node.outputs)
            continue
        title = f"{node.index} {node.op.name}"
        details = [title, ": ".join(filter(None, [backend, reason]))]
        details += [_tensor("input", x) for x in node.inputs if x.info.index is not None]
        details += [_tensor("output", x) for x in node.outputs]
        results = () if isinstance(node.op, ops.Handle) else node.outputs[:2]
        subtitle = ", ".join(map(_type, results))
        box = add(title, subtitle, details, backend or _NOWHERE, *node.inputs)
        writers |= dict.fromkeys(node.outputs, box)
    for x in graph.outputs:
        add(x.info.name, _type(x), [_tensor("output", x)], _ENDS, x)
    return boxes


def colours(boxes: list[Box]) -> dict[str, str]:
    """By group."""
    spare = cycle(_COLOURS)
    groups = dict.fromkeys(box.group for box in boxes)
    return {group: _FIXED_COLOURS.get(group) or next(spare) for group in groups}


def _type(operand: Operand) -> str:
    return f"{operand.type} {list(operand.shape)}"


def _tensor(role: str, operand: Operand) -> str:
    return f"{role} {operand.info.index}: {_type(operand)} {operand.info.name}"
