"""Products of matrices."""

import math
from functools import partial

import numpy as np

from neurun.ir import Activation, Array, NodeOf, Operand, Quantization, ops
from neurun_cpu.reference.hybrid import QuantizedRows, quantize_rows
from neurun_cpu.reference.linear.layer import LAYER_TYPES, reject_types, run_layer
from neurun_cpu.reference.products import product
from neurun_cpu.reference.registry import implements, unsupported_types

_BLOCK_VALUES_AT_ONCE = 1 << 17


@implements(ops.FullyConnected, types=LAYER_TYPES, reject=reject_types)
def fully_connected(
    node: NodeOf[ops.FullyConnected], data: Array, weights: Array, bias: Array | None = None
) -> Array | tuple[Array, ...]:
    op, shape, quantization = node.op, node.outputs[0].shape, node.inputs[1].info.quantization
    sums_of, asymmetric = product, op.asymmetric_quantize_inputs
    if quantization and quantization.blocks:
        sums_of = partial(_product_in_blocks, quantization)
        asymmetric |= quantization.blocks.by_size  # that kernel does not read the option
    quantize = partial(quantize_rows, asymmetric=asymmetric)
    if spec := op.microscaling:
        quantize = partial(_microscaled, reach=spec.reach)
        sums_of = partial(_product_with_offset, spec.weight_offset)
    if op.weights_format:
        weights = _unshuffled(weights)
    rows = data.reshape(math.prod(shape[:-1]), weights.shape[1])
    result = run_layer(node, rows, weights, bias, sums_of, quantize, op.activation).reshape(shape)
    return result, *(np.zeros(workspace.shape, workspace.dtype) for workspace in node.outputs[1:])


def _microscaled(rows: Array, reach: float) -> QuantizedRows:
    """A row has many scales, so they are applied at once, which powers of two make exact."""
    blocks = rows.reshape(-1, 32)
    least = np.abs(blocks).max(1, keepdims=True) / np.float32(reach)
    scales = np.exp2(np.ceil(np.log2(np.where(least == 0, 1, least))))
    reals = np.rint(blocks / scales).clip(-8, 7) * scales
    return QuantizedRows(reals.reshape(rows.shape), np.ones(1, np.float32))


def _product_with_offset(offset: float, rows: Array, weights: Array) -> Array:
    return np.asarray(product(rows, weights) + offset * rows.sum(1, keepdims=True))


def _unshuffled(weights: Array) -> Array:
    """The file has tiles of 4 by 16, with the top bit of each weight flipped."""
    units, depth = weights.shape
    tiles = weights.reshape(units // 4, depth // 16, 4, 16)
    return tiles.swapaxes(1, 2).reshape(units, depth) ^ np.uint8(0x80)


def _product_in_blocks(quantization: Quantization, rows: Array, weights: Array) -> Array:
    """Makes real only a few units' weights at a time."""
    count = 1 + weights.size // _BLOCK_VALUES_AT_ONCE
    tiles = np.array_split(np.arange(len(weights)), count)
    reals = (quantization.dequantize(weights[units], units, rows.dtype) for units in tiles)
    return np.concatenate([rows @ tile.T for tile in reals], axis=1)


def _reject_batch_matmul(node: NodeOf[ops.BatchMatMul]) -> str | None:
    if node.output.dtype == np.int32:
        return None if all(map(_is_symmetric_int8, node.inputs)) else unsupported_types(node)
    return unsupported_types(node) if node.data.type == "int8" else reject_types(node)


def _is_symmetric_int8(operand: Operand) -> bool:
    coding = operand.info.quantization
    return operand.dtype == np.int8 and not (coding and (coding.blocks or any(coding.zero_points)))


@implements(ops.BatchMatMul, types=LAYER_TYPES - {"quint8"} | {"int8"}, reject=_reject_batch_matmul)
def batch_matmul(node: NodeOf[ops.BatchMatMul], x: Array, y: Array) -> Array:
    op, quantization = node.op, node.inputs[1].info.quantization

    def multiplied(rows: Array, y: Array) -> Array:
        return product(rows, y if op.adj_y else y.mT)

    def sums_of(rows: Array, y: Array) -> Array:
        if quantization and quantization.blocks:
            y = quantization.dequantize(y, dtype=rows.dtype)
        return multiplied(rows, y)

    rows = x.mT if op.adj_x else x
    if node.output.dtype == np.int32:  # the product of the stored integers, whatever their scales
        return multiplied(rows.astype(np.float32), y).astype(np.int32)
    quantize = partial(quantize_rows, asymmetric=op.asymmetric_quantize_inputs)
    return run_layer(node, rows, y, None, sums_of, quantize, Activation.NONE)
