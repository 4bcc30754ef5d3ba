"""The corners of compiled ops that are left to NumPy."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from neurun.ir import Activation, Node, Op, Operand, ops
from neurun_cpu.kernels.epilogue import instruction_count
from neurun_cpu.kernels.pooling import MAX_WINDOW
from neurun_cpu.lowering import wide

_FLOAT, _ALL = frozenset({"float32"}), frozenset({"float32", "qint8", "quint8"})
_INDICES = frozenset({"int32", "int64"})  # which are only moved

_LAYERS = (ops.Convolution, ops.FullyConnected, ops.TransposeConv)
_MOST_KERNELS = 256  # for the products of one batch, or the phases of a transposed convolution


@cache
@np.errstate(all="ignore")  # an op's default options may make no sense
def kernel_types(op: type[Op]) -> frozenset[str]:
    """For an op that has a rule."""
    if issubclass(op, ops.Elementwise):
        has_own_evaluate = op.evaluate is not ops.Elementwise.evaluate  # beyond its formula
        if has_own_evaluate or issubclass(op, ops.Comparison):
            return frozenset()
        if instruction_count(op(), op.required_inputs) is None:
            return frozenset()
        return _ALL if op in ops.ROUNDED_FORMULAS else _FLOAT
    if op is ops.Quantize:
        return _ALL | {"qint16"}
    if issubclass(op, ops.Recurrent):
        return frozenset({"qint8"} if op is ops.SVDF else {"float32", "qint8"})
    if issubclass(op, _LAYERS):
        return _ALL | {"hybrid"}
    if issubclass(op, ops.Movement):
        return _ALL | _INDICES
    only_floats = issubclass(op, ops.BatchMatMul | ops.Reduce) and op is not ops.Mean
    return _FLOAT if only_floats else _ALL


def in_limits(node: Node) -> bool:
    op, data = node.op, node.data
    if wide.applies(node):
        return wide.in_limits(node)
    if isinstance(op, ops.Recurrent):
        return node.type in kernel_types(type(op)) and _is_plain_recurrence(node)
    variadic = isinstance(op, ops.BatchMatMul | ops.Concat | ops.Elementwise | ops.Pack)
    if not all(map(_is_storable, (*(node.inputs if variadic else [data]), *node.outputs))):
        return False
    if node.type not in kernel_types(type(op)):
        return False
    converts = isinstance(op, ops.Quantize | ops.Dequantize)
    if any(x.type in _INDICES if converts else x.dtype != data.dtype for x in node.outputs):
        return False
    if isinstance(op, _LAYERS):
        return _has_plain_weights(node) and _has_few_phases(node)
    if isinstance(op, ops.BatchMatMul):
        return len(node.inputs[1].shape) == 2 or math.prod(node.output.shape[:-2]) <= _MOST_KERNELS
    if isinstance(op, ops.Gather):
        return node.inputs[1].type in _INDICES
    if isinstance(op, ops.View):
        return all(x.is_constant for i, x in enumerate(node.inputs) if i != op.data_input)
    if isinstance(op, ops.Concat):
        return op.activation is Activation.NONE
    if isinstance(op, ops.Softmax):
        return 0 < op.beta < math.inf
    if isinstance(op, ops.Reduce):
        return bool(data.shape) and op.count(node) < MAX_WINDOW
    if isinstance(op, ops.AvgPool2D):
        return math.prod(op.kernel) < MAX_WINDOW
    return True


def _has_plain_weights(node: Node) -> bool:
    op, data, weights, bias = node.op, node.data, node.inputs[1], ops.bias_of(node)
    quantization = weights.info.quantization
    return (
        all(operand.is_constant for operand in (weights, bias) if operand)
        and (weights.dtype == data.dtype or node.type == "hybrid")
        and (not bias or bias.dtype == (np.int32 if data.is_quantized else np.float32))
        and (not quantization or len(set(quantization.zero_points)) == 1)
        and not (isinstance(op, ops.FullyConnected) and (op.quant_spec or op.weights_format))
    )


def _is_plain_recurrence(node: Node) -> bool:
    if not _is_storable(node.data) or any(x.info.dynamic for x in (*node.inputs, *node.outputs)):
        return False
    if not isinstance(node.op, ops.SweptLSTM):
        constant = all(x.is_constant for x in node.inputs[1:4])
        return constant and node.inputs[4].dtype == np.int16 and _sums_fit(node.inputs[1:2])
    (direction,) = node.op.directions(node)
    return (
        not direction.normalizes
        and all(len(gate.recurrent.shape) == 2 for gate in direction.gates.values())
        and all(x.is_constant for x in direction.parameters)
        and _sums_fit(direction.parameters)
    )


def _sums_fit(parameters: Sequence[Operand]) -> bool:
    """In an int32, of which the products and the bias may each take half."""
    deep = any(x.dtype == np.int8 and x.shape[-1] > 2**15 for x in parameters)
    biases = (x.constant for x in parameters if x.dtype == np.int32)
    return not deep and all(x.min() > -(2**30) and x.max() < 2**30 for x in biases)


def _has_few_phases(node: Node) -> bool:
    if not isinstance(node.op, ops.TransposeConv):
        return True
    sweeps = node.op.sweeps(node, node.output.shape)
    return math.prod(sweep.stride for sweep in sweeps) <= _MOST_KERNELS


def _is_storable(operand: Operand) -> bool:
    if operand.info.size == 0 or operand.info.dynamic:
        return False
    if operand.is_quantized:
        return operand.dtype.itemsize == 1 and not operand.quantization.per_channel
    return operand.type == "float32" or operand.type in _INDICES
