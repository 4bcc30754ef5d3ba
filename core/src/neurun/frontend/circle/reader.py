"""A .circle file, read as a .tflite file wherever the two agree."""

from dataclasses import replace
from typing import Any

import numpy as np
import tflite
from flatbuffers.number_types import Int8Flags

from neurun.errors import ModelError, UnsupportedError, located
from neurun.frontend.circle import ggml
from neurun.frontend.circle.options import OP_NAMES, own_options
from neurun.frontend.circle.tensors import AsTflite
from neurun.frontend.tflite.allowance import spend
from neurun.frontend.tflite.reader import Reader
from neurun.frontend.tflite.schema import builtin_codes
from neurun.ir import Graph, Node, Op, Operand, ops

_DATA_FORMAT_SLOT = 14
_SHUFFLED_16X1_FLOAT32 = 127


class CircleReader(Reader):
    def read_graph(self, subgraph: Any) -> Graph:
        if subgraph._tab.GetSlot(_DATA_FORMAT_SLOT, 0, Int8Flags):
            raise UnsupportedError("its data_format is CHANNELS_FIRST; export it as CHANNELS_LAST")
        graph = super().read_graph(subgraph)
        return replace(graph, nodes=tuple(map(_with_plain_weights, graph.nodes)))

    def read_operand(self, subgraph: Any, tensor: Any) -> Operand:
        tensor = AsTflite(tensor)
        if tensor.Type() in ggml.FORMATS:
            return ggml.read_ggml(self.data, self.root, tensor)
        return super().read_operand(subgraph, tensor)

    def op_name(self, code: Any) -> str:
        if (number := min(builtin_codes(code))) < 0:
            return OP_NAMES.get(number, f"BuiltinOperator {number}")
        return super().op_name(code)

    def options(self, operator: Any) -> Any:
        return own_options(operator) or super().options(operator)

    def read_op(
        self, builtin: str, subgraph: Any, operator: Any, inputs: tuple[Operand, ...]
    ) -> Op:
        # tflite has this op in name only.
        if builtin == "CALL" and isinstance(options := self.options(operator), tflite.CallOptions):
            return ops.Composite(decomposition=self.graph(options.Subgraph()))
        return super().read_op(builtin, subgraph, operator, inputs)


def _with_plain_weights(node: Node) -> Node:
    op = node.op
    if isinstance(op, ops.BCQFullyConnected | ops.BCQGather):  # each will decode its own copy
        codes = node.inputs[2 if isinstance(op, ops.BCQFullyConnected) else 1]
        spend(32 * codes.info.nbytes)
    if not isinstance(op, ops.FullyConnected | ops.Convolution):
        return node
    data, weights, *bias = node.inputs
    if isinstance(op, ops.FullyConnected) and op.weights_format == _SHUFFLED_16X1_FLOAT32:
        with located(node):
            op, weights = replace(op, weights_format=0), _unshuffled(weights)
    elif data.dtype == np.float32 and _is_unsigned(weights):
        info = replace(weights.info, dtype=data.dtype, quantization=None)
        spend(info.nbytes)
        weights = Operand(info, weights.quantization.dequantize(weights.constant))
    return replace(node, op=op, inputs=(data, weights, *bias))


def _is_unsigned(weights: Operand) -> bool:
    """Under float data, tflite takes uint8 weights for int8. ONE's quantiser means what it says."""
    if not (weights.dtype == np.uint8 and weights.is_quantized and weights.is_constant):
        return False
    return bool(weights.quantization.bits or any(weights.quantization.zero_points))


def _unshuffled(weights: Operand) -> Operand:
    """The file has each 16 rows as a block, column by column."""
    shape = weights.shape
    if weights.dtype != np.float32 or len(shape) != 2 or shape[0] % 16:
        raise ModelError(f"SHUFFLED16x1FLOAT32 weights need rows in sixteens, unlike {weights}")
    spend(weights.info.nbytes)
    blocks = weights.constant.reshape(shape[0] // 16, shape[1], 16)
    return Operand(weights.info, blocks.swapaxes(1, 2).reshape(shape))
