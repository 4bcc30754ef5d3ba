"""A model's description, as the data that `--json` prints."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import neurun
from neurun import OperandInfo, Placement, Quantization, ir
from neurun.ir import Graph, Model, Node, Operand, ops
from neurun_cli.files.metadata import Metadata
from neurun_cli.inspecting.placing import Placing

Record = dict[str, Any]


def walk(*graphs: Graph) -> Iterator[tuple[str, Node]]:
    """Each op once, with those of a loop or a branch after it, under paths such as "3.body.0"."""
    seen: set[Graph] = set()

    def visit(graph: Graph, prefix: str) -> Iterator[tuple[str, Node]]:
        if graph not in seen:
            seen.add(graph)
            for node in graph.nodes:
                yield f"{prefix}{node.index}", node
                for name, inner in _subgraphs(node.op).items():
                    yield from visit(inner, f"{prefix}{node.index}.{name}.")

    return (entry for graph in graphs for entry in visit(graph, ""))


def _subgraphs(op: ir.Op) -> dict[str, Graph]:
    if isinstance(op, ops.CallOnce):
        return {"init": op.init}
    return op.subgraphs if isinstance(op, ops.ControlFlow) else {}


def describe(model: Model, graph: Graph, placing: Placing, metadata: Metadata) -> Record:
    """The ops and weights are those of `graph`."""
    nodes = list(walk(graph))
    ops = [_op(path, node, placing) for path, node in nodes]
    derived = zip(graph.outputs, placing.outputs, strict=False)
    outputs = [replace(info, name=x.info.name) for x, info in derived]
    return {
        "description": model.description,
        "inputs": [_tensor(x.info) for x in graph.inputs],
        "outputs": list(map(_tensor, outputs or [x.info for x in graph.outputs])),
        "signatures": {key: _signature(x, model) for key, x in model.signatures.items()},
        "op_count": len(ops),
        "multiply_adds": sum(op["multiply_adds"] for op in ops),
        "op_kinds": _kinds(ops),
        "weights": _weights(x for _, node in nodes for x in node.inputs),
        "placement": _placement(ops),
        "problem": placing.problem or None,
        "metadata": asdict(metadata),
        "metadata_entries": {name: data.nbytes for name, data in model.metadata.items()},
        "ops": ops,
    }


def _tensor(info: OperandInfo) -> Record:
    return {
        "index": info.index,
        "name": info.name,
        "dtype": _dtype(info),
        "shape": info.shape,
        "open_axes": info.open_axes,
        "dynamic": info.dynamic,
        "quantization": info.quantization and _quantization(info.quantization),
    }


def _dtype(info: OperandInfo) -> str:
    if info.quantization and info.quantization.bits:
        return f"{info.dtype.name.rstrip('0123456789')}{info.quantization.bits}"
    return "string" if info.dtype == ir.STRING else info.dtype.name


def _quantization(quantization: Quantization) -> Record:
    if quantization.blocks:
        return {"block": quantization.blocks.shape}
    if quantization.per_channel:
        return {"scales": len(quantization.scales), "axis": quantization.axis}
    return {"scale": quantization.scale, "zero_point": quantization.zero_point}


def _signature(signature: ir.Signature, model: Model) -> Record:
    graph = signature.graph
    return {
        "is_main": graph is model.main,
        "inputs": {name: _tensor(graph.inputs[i].info) for name, i in signature.inputs.items()},
        "outputs": {name: _tensor(graph.outputs[i].info) for name, i in signature.outputs.items()},
    }


def _op(path: str, node: Node, placing: Placing) -> Record:
    def tensors(operands: Sequence[Operand]) -> list[Record | None]:
        return [
            None if x is ir.ABSENT else _tensor(x.info) | {"constant": x.is_constant}
            for x in operands
        ]

    is_inner = "." in path
    parts = () if is_inner else placing.by_index.get(node.index, ())
    return {
        "path": path,
        "op": node.op.name,
        "inputs": tensors(node.inputs),
        "outputs": tensors(node.outputs),
        "multiply_adds": _multiply_adds(node, parts),
        "backend": None if is_inner else placing.backend(node.index) or None,
        "reason": "" if is_inner else placing.reason(node.index),
    }


def _multiply_adds(node: Node, parts: Sequence[Placement]) -> int:
    """By the shapes that compiling derives, or else by those that the file records."""
    if _subgraphs(node.op):  # their ops are counted
        return 0
    try:
        return sum(part.multiply_adds for part in parts) or node.op.multiply_adds(node)
    except (LookupError, ValueError, ir.ShapeUnknown, neurun.Error):  # it records none, or wrong
        return 0


def _kinds(ops: Sequence[Record]) -> list[Record]:
    groups = defaultdict(list)
    for op in ops:
        groups[op["op"]].append(op["multiply_adds"])
    ranked = sorted(groups.items(), key=lambda item: (-sum(item[1]), -len(item[1])))
    return [{"op": name, "count": len(x), "multiply_adds": sum(x)} for name, x in ranked]


def _weights(operands: Iterable[Operand]) -> list[Record]:
    """Tensors that share their bytes count once."""
    constants = (x for x in operands if x.is_constant and x.constant.size)
    distinct = {(x.constant.ctypes.data, x.constant.nbytes): x for x in constants}
    groups = defaultdict(list)
    for operand in distinct.values():
        groups[_dtype(operand.info)].append(operand)
    totals: list[Record] = [
        {
            "dtype": dtype,
            "tensors": len(group),
            "values": sum(x.constant.size for x in group),
            "bytes": sum(map(_bytes, group)),
        }
        for dtype, group in groups.items()
    ]
    return sorted(totals, key=lambda total: -total["bytes"])


def _bytes(operand: Operand) -> int:
    values, quantization = operand.constant, operand.info.quantization
    if operand.dtype == ir.STRING:
        return sum(map(len, values.flat))
    return (
        values.size * quantization.bits // 8
        if quantization and quantization.bits
        else values.nbytes
    )


def _placement(ops: Sequence[Record]) -> list[Record]:
    groups = defaultdict(list)
    for op in (op for op in ops if op["backend"] or op["reason"]):
        groups[op["backend"], re.sub(r"into op \d+", "into another op", op["reason"])].append(op)
    return [
        {
            "backend": backend,
            "reason": reason,
            "count": len(group),
            "kinds": list(dict.fromkeys(op["op"] for op in group)),
        }
        for (backend, reason), group in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]
