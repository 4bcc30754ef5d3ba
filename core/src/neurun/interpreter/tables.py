"""The file's own tables, in LiteRT's terms. The IR has tidied what these report as it is."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tflite

from neurun.frontend.model_file import ModelFile
from neurun.frontend.tflite.schema import item, numbers, text
from neurun.frontend.tflite.sparsity import index_vectors
from neurun.ir import Array, Operand, Shape

Details: TypeAlias = dict[str, Any]


class SignatureTable(NamedTuple):
    subgraph: int
    inputs: dict[str, int]  # tensors by name, in the order of the names
    outputs: dict[str, int]


class Tables:
    def __init__(self, file: ModelFile) -> None:
        self._reader = reader = file.reader()
        with reader.reading():
            self.subgraph_count: int = reader.root.SubgraphsLength()
            tables = map(reader.root.SignatureDefs, range(reader.root.SignatureDefsLength()))
            self.signatures = {
                text(x.SignatureKey()): SignatureTable(
                    x.SubgraphIndex(), _named(x, "Inputs"), _named(x, "Outputs")
                )
                for x in tables
            }

    def _subgraph(self, number: int) -> Any:
        return item(self._reader.root, "Subgraphs", number)

    def outline(self, subgraph: int) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
        """How many tensors it has, and which are its inputs and its outputs."""
        with self._reader.reading():
            table = self._subgraph(subgraph)
            return table.TensorsLength(), numbers(table, "Inputs"), numbers(table, "Outputs")

    def operand(self, subgraph: int, index: int) -> Operand:
        with self._reader.reading():
            table = self._subgraph(subgraph)
            operand = self._reader.read_operand(table, item(table, "Tensors", index))
        return replace(operand, info=replace(operand.info, index=index))

    def details(self, subgraph: int, operand: Operand, shape: Shape) -> Details:
        index = operand.info.index
        with self._reader.reading():
            tensor = self._subgraph(subgraph).Tensors(index)
            parameters = _parameters(operand, tensor.Quantization())
            scales, zero_points = parameters["scales"], parameters["zero_points"]
            has_one = len(scales) == len(zero_points) == 1
            is_string = tensor.Type() == tflite.TensorType.STRING
            return {
                "name": operand.info.name,
                "index": index,
                "shape": _int32(shape),
                "shape_signature": _int32(numbers(tensor, "ShapeSignature") or shape),
                "dtype": np.bytes_ if is_string else operand.dtype.type,
                "quantization": (scales.item(), zero_points.item()) if has_one else (0.0, 0),
                "quantization_parameters": parameters,
                "sparsity_parameters": _sparsity(tensor.Sparsity()),
            }

    def ops(self) -> list[tuple[str, Array, Array]]:
        """The main graph's, each with its inputs and outputs."""
        reader, found = self._reader, []
        with reader.reading():
            graph = self._subgraph(0)
            for op in map(graph.Operators, range(graph.OperatorsLength())):
                code = item(reader.root, "OperatorCodes", op.OpcodeIndex())
                name = reader.op_name(code)
                name = text(code.CustomCode()) if name == "CUSTOM" else name
                found.append((name, _int32(numbers(op, "Inputs")), _int32(numbers(op, "Outputs"))))
        return found


def _int32(values: Any) -> Array:
    return np.array(values, np.int64).astype(np.int32)


def _named(signature: Any, field: str) -> dict[str, int]:
    entries = map(getattr(signature, field), range(getattr(signature, f"{field}Length")()))
    return dict(sorted((text(entry.Name()), entry.TensorIndex()) for entry in entries))


def _parameters(operand: Operand, table: Any) -> Details:
    scales = np.array(numbers(table, "Scale") if table else (), np.float32)
    zero_points = numbers(table, "ZeroPoint") if scales.size else ()
    axis, block_size = table.QuantizedDimension() if scales.size else 0, 0
    if blocks := operand.info.quantization and operand.info.quantization.blocks:
        scales, block_size = blocks.scales.flatten(), blocks.shape[-1]
        zero_points = tuple(blocks.zero_points.flat) if blocks.zero_points.any() else ()
    elif len(zero_points) == 1:
        zero_points *= len(scales)
    return {
        "scales": scales,
        "zero_points": _int32(zero_points),
        "quantized_dimension": axis,
        "block_size": block_size,
    }


def _sparsity(table: Any) -> Details:
    if not table:
        return {}
    found: Details = {"traversal_order": _int32(numbers(table, "TraversalOrder"))}
    if block_map := numbers(table, "BlockMap"):
        found["block_map"] = _int32(block_map)
    levels = map(table.DimMetadata, range(table.DimMetadataLength()))
    return {**found, "dim_metadata": list(map(_level, levels))}


def _level(level: Any) -> Details:
    if level.Format() == tflite.DimensionType.DENSE:
        return {"format": level.Format(), "dense_size": level.DenseSize()}
    segments, indices = map(_int32, index_vectors(level))
    return {"format": level.Format(), "array_segments": segments, "array_indices": indices}
