"""The LSTM's basic kernel: one matrix for all gates, and no options."""

import numpy as np

from neurun.ir import Array, Node, fixed_functions, ops
from neurun.ir.fixed_functions import saturated, table
from neurun.ir.fixed_point import Multiplier, centered, high_product, shift_right
from neurun_cpu.reference.products import product
from neurun_cpu.reference.recurrent.arithmetic import logistic
from neurun_cpu.reference.recurrent.support import typed
from neurun_cpu.reference.registry import FLOAT32, implements, unsupported_types


def _reject_float(node: Node) -> str | None:
    return typed(node, float32=[*node.inputs, *node.outputs])


@implements(ops.BasicLSTM, types=FLOAT32, reject=_reject_float)
def basic_lstm(
    node: Node, data: Array, output: Array, weights: Array, bias: Array, memory: Array
) -> tuple[Array, ...]:
    rows = np.concatenate([data, output], axis=1)
    sums = rows @ weights.T + bias
    admitted, news, kept, shown = np.split(sums, 4, axis=1)
    memory = logistic(admitted) * np.tanh(news) + logistic(kept) * memory
    output = logistic(shown) * np.tanh(memory)
    return output, memory, rows, sums, output, memory


def _reject_integer(node: Node) -> str | None:
    data, _, weights, bias, _ = node.inputs
    memory, sums = node.outputs[1], node.outputs[3]
    if reason := typed(node, quint8=[data, weights], qint32=[bias], qint16=[memory]):
        return reason
    if abs(ops.integer_bits(memory) - 4) >= 1e-3:
        return f"the scale of its cell state {memory} must be 2**-11"
    return None if sums.dtype == np.int16 else unsupported_types(node)


@implements(ops.BasicLSTM, types={"quint8"}, reject=_reject_integer)
def integer_basic_lstm(
    node: Node, data: Array, output: Array, weights: Array, bias: Array, memory: Array
) -> tuple[Array, ...]:
    """The data and the output are Q0 about 128, the sums Q3, the gates Q0 and the cell state Q4."""
    rows = np.concatenate([data, output], axis=1)
    products = product(rows - np.float32(128), centered(weights, node.inputs[2]))
    multiplier = Multiplier.nearest(node.inputs[3].quantization.scale * 2**12)
    sums = saturated(_rescaled(products.astype(np.int64) + bias, multiplier), 16).astype(np.int16)
    admitted, news, kept, shown = np.split(sums, 4, axis=1)
    tanh = table(fixed_functions.tanh, 3)

    def gated(x: Array, gate: Array) -> Array:
        return fixed_functions.product(x, table(fixed_functions.logistic, 3)[gate], 16)

    total = saturated(shift_right(gated(tanh[news], admitted), 4) + gated(memory, kept), 16)
    steps = shift_right(gated(tanh[saturated(total << 1, 16)], shown), 8)
    output, memory = (saturated(steps, 8) + 128).astype(np.uint8), total.astype(np.int16)
    return output, memory, rows, sums, output, memory


def _rescaled(values: Array, multiplier: Multiplier) -> Array:
    """LiteRT's matrix library does this one, and on x86 takes halves up in both roundings."""
    left, right = np.clip(multiplier.exponent, 0, 31), max(-int(multiplier.exponent), 0)
    high = high_product(saturated(values << left), multiplier.mantissa)
    return np.asarray((high + (1 << right >> 1)) >> right)
