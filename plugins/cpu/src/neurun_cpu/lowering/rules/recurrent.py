"""The ops that carry state. The matrix kernel first does all that needs no state."""

from collections.abc import Sequence

import numpy as np

from neurun.ir import Array, Node, NodeOf, Operand, ops
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.integers import LEVEL_OF_ZERO
from neurun_cpu.kernels.kernel import ceil_div
from neurun_cpu.kernels.lstm import Lstm, Product, Recurrence
from neurun_cpu.kernels.matmul import Matmul, Patches, dot_for
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.scaling import Results
from neurun_cpu.kernels.svdf import Filters, svdf
from neurun_cpu.kernels.view import Coding, View
from neurun_cpu.kernels.weights import PackedWeights
from neurun_cpu.lowering.homes import Home, coding_of
from neurun_cpu.lowering.layer_operands import matmul_input
from neurun_cpu.lowering.registry import FLOAT, lowers
from neurun_cpu.lowering.schedule import Schedule


def _is_plain_lstm(node: NodeOf[ops.SweptLSTM]) -> bool:
    (direction,) = node.op.directions(node)
    return (
        not direction.normalizes
        and all(len(gate.recurrent.shape) == 2 for gate in direction.gates.values())
        and all(x.is_constant for x in direction.parameters)
        and _sums_fit(direction.parameters)
    )


def _is_plain_svdf(node: Node) -> bool:
    constant = all(x.is_constant for x in node.inputs[1:4])
    return constant and node.inputs[4].dtype == np.int16 and _sums_fit(node.inputs[1:2])


def _sums_fit(parameters: Sequence[Operand]) -> bool:
    """In an int32, of which the products and the bias may each take half."""
    deep = any(x.dtype == np.int8 and x.shape[-1] > 2**15 for x in parameters)
    biases = (x.constant for x in parameters if x.dtype == np.int32)
    return not deep and all(x.min() > -(2**30) and x.max() < 2**30 for x in biases)


@lowers(ops.UnidirectionalSequenceLSTM, types=FLOAT | {"qint8"}, accepts=_is_plain_lstm)
def lower_lstm(schedule: Schedule, node: NodeOf[ops.SweptLSTM]) -> None:
    (direction,), batch = node.op.directions(node), node.op.batch(node)
    gates, lanes = direction.gates.values(), schedule.target.lanes
    dot, sum_dtype = dot_for(schedule.target, node.data.is_quantized), _sum_dtype(node)

    def by_time(view: View) -> View:
        if node.op.data_rank == 2:
            return view.with_new_axes([1])
        return view.transposed([1, 0, 2]) if node.op.time_major else view

    def rows(size: int, dtype: np.dtype[np.generic], coding: Coding | None = None) -> View:
        return Home.new((batch, ceil_div(size, lanes) * lanes), dtype, coding).view

    def product(weights: list[Operand], bias: Operand | None, coding: Coding | None) -> Product:
        packed = _packed(schedule, weights)
        size = len(packed.sums)
        values = _stacked([bias], lanes) if bias else np.zeros(size, sum_dtype)
        source = rows(weights[0].shape[1], dot.data, coding)
        return Product(source, packed, values, rows(size, sum_dtype))

    projection = None
    if direction.projection:
        coding = None
        if node.data.is_quantized:
            coding = Coding(1.0, ops.WideScales(node).hidden_zero + LEVEL_OF_ZERO)
        projection = product([direction.projection], direction.projection_bias, coding)
    biases = _stacked([gate.bias for gate in gates], lanes)
    recurrence = Recurrence(
        by_time(_data_sums(schedule, node, [gate.weights for gate in gates], biases)),
        product([gate.recurrent for gate in gates], None, coding_of(direction.state[0])),
        projection,
        rows(direction.units, sum_dtype),
        [_state(schedule, x, batch) for x in direction.state],
        [_state(schedule, x, batch) for x in node.outputs[1:]],
        by_time(schedule.destination),
    )
    schedule.write(Lstm(schedule.target, node, recurrence).generate())


@lowers(ops.SVDF, types=frozenset({"qint8"}), accepts=_is_plain_svdf)
def lower_svdf(schedule: Schedule, node: NodeOf[ops.SVDF]) -> None:
    (data, weights, _, _, state), bias = node.inputs, node.optional_input(3)
    sums = _data_sums(schedule, node, [weights], np.zeros(1, np.int32))
    before, after = (_state(schedule, x, data.shape[0]) for x in (state, node.outputs[1]))
    views = Filters(sums.sliced(1, 0, weights.shape[0]), before, after, schedule.destination)
    values = bias.constant if bias else np.zeros(1, np.int32)
    schedule.write(svdf(schedule.target, node, views, values))


def _data_sums(schedule: Schedule, node: Node, weights: Sequence[Operand], bias: Array) -> View:
    """Adds a step that multiplies all the data by the weights, and leaves integers unscaled."""
    data, packed = matmul_input(schedule, node), _packed(schedule, weights)
    sums = Home.new((*data.shape[:-1], len(packed.sums)), _sum_dtype(node), None).view
    epilogue = Epilogue(sums, Rounding(None))
    matmul = Matmul(schedule.target, Patches(data), packed, Results(epilogue, bias))
    schedule.steps.append([matmul.generate()])
    return sums


def _packed(schedule: Schedule, weights: Sequence[Operand]) -> PackedWeights:
    """As in LiteRT, their zero points count for nothing."""
    target, first = schedule.target, weights[0]

    def pack() -> PackedWeights:
        values = _stacked(weights, target.lanes)[:, None]
        return PackedWeights.pack(values, dot_for(target, first.is_quantized), target.lanes)

    return schedule.weights.get(first, ("stacked", *weights[1:]), pack)


def _stacked(parts: Sequence[Operand], lanes: int) -> Array:
    """One after another, each with rows of zeros that fill its last vector."""
    size, *others = parts[0].shape
    stack = np.zeros((len(parts), ceil_div(size, lanes) * lanes, *others), parts[0].dtype)
    stack[:, :size] = [part.constant for part in parts]
    return stack.reshape(-1, *others)


def _state(schedule: Schedule, operand: Operand, batch: int) -> View:
    return schedule.dense(operand).reshaped((batch, operand.info.size // batch))


def _sum_dtype(node: Node) -> np.dtype[np.generic]:
    return np.dtype(np.int32 if node.data.is_quantized else np.float32)
