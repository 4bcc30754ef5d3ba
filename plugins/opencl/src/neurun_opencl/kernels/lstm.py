"""An LSTM's recurrence. A work-group takes one row of the batch through all its time steps."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from neurun.ir import NodeOf, ops
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.tuning import Tuning, floor_power_of_2
from neurun_opencl.codegen.value import Int, Value
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels.cells import Cell, FloatCell, IntegerCell


@dataclass(frozen=True)
class Weights:
    gates: list[str]
    recurrent: View  # [column of the output, gate, unit]
    biases: View  # [gate, unit]
    peepholes: Mapping[str, View]
    projection: View | None  # [unit, 1, column of the output]
    projection_bias: View | None


@dataclass(frozen=True)
class Recurrence:
    weights: Weights
    from_data: View  # [slab, batch, time, gate, unit], to be summed over the slabs
    before: list[View]  # the last output and the cell state, each with a row for the batch's
    after: list[View]
    outputs: View  # [batch, time, column]


def lstm(tuning: Tuning, node: NodeOf[ops.SweptLSTM], r: Recurrence) -> Kernel:
    k, w, (output, memory) = Kernel(tuning), r.weights, r.after
    cell = (IntegerCell if node.data.is_quantized else FloatCell)(k, node)
    longest = max(output.shape[1], memory.shape[1])
    row, item = k.launch(output.shape[0], min(tuning.group, floor_power_of_2(2 * longest - 1)))
    hidden = View.new(memory.shape)

    def share(view: View) -> Iterator[tuple[Int, int]]:
        """This item's vectors. The state changes in place, so they must not overlap."""
        width = 1 if tuning.has_groups else math.gcd(view.shape[1], tuning.lanes)
        for column in k.loop(item * width, view.shape[1], k.group_size * width):
            yield column, width

    for old, new in zip(r.before, r.after, strict=True):
        for column, width in share(new):
            k.store(new, [row, column], k.load(old, [row, column], width))
    for time in k.loop(0, r.outputs.shape[1]):
        k.barrier("GLOBAL")
        for unit, width in share(memory):
            k.store(hidden, [row, unit], _step(cell, r, row, time, unit, width))
        k.barrier("GLOBAL")
        for column, width in share(output):
            if w.projection:
                (total,) = _products(cell, hidden, row, w.projection, column, width)
            else:
                total = k.load(hidden, [row, column], width).astype(cell.base)
            if w.projection_bias:
                total = total + k.load(w.projection_bias, [column], width).astype(cell.base)
            result = k.let(cell.emitted(total, w.projection is not None))
            k.store(output, [row, column], result)
            k.store(r.outputs, [row, time, column], result)
    return k


def _step(cell: Cell, r: Recurrence, row: Int, time: Int, unit: Int, width: int) -> Value:
    """Updates a vector of the cell state, and gives its hidden value."""
    k, w, (output, state) = cell.k, r.weights, r.after
    from_output = _products(cell, output, row, w.recurrent, unit, width)

    def vector(view: View, *outer: Int) -> Value:
        return k.load(view, [*outer, unit], width).astype(cell.base)

    def gate(name: str, memory: Value) -> Value:
        index = w.gates.index(name)
        from_data = k.let(vector(w.biases, index))
        for slab in k.loop(0, r.from_data.shape[0]):
            k.assign(from_data, from_data + vector(r.from_data, slab, row, time, index))
        total = cell.sum(index, from_data, from_output[index])
        if name in w.peepholes:
            total = cell.with_peephole(name, total, vector(w.peepholes[name]) * memory)
        return k.let(cell.gate(name, k.let(total)))

    memory = k.let(vector(state, row))
    kept = gate("forget", memory)
    admitted = gate("input", memory) if "input" in w.gates else cell.one - kept
    memory = k.let(cell.updated(memory * kept, gate("cell", memory) * admitted))
    k.store(state, [row, unit], memory)
    return cell.hidden(memory, gate("output", memory))


def _products(
    cell: Cell, rows: View, row: Int, matrices: View, column: Int, width: int
) -> list[Value]:
    """Of one row with a vector of columns in each of the matrices: [depth, matrix, column]."""
    k, (depth, count, _) = cell.k, matrices.shape
    totals = [k.let(Value.of(0, cell.products, width)) for _ in range(count)]
    for step in k.loop(0, depth):
        value = k.let(k.load(rows, [row, step]).astype(cell.products))
        for index, total in enumerate(totals):
            k.assign(total, total + k.load(matrices, [step, index, column], width) * value)
    return [total.astype(cell.base) for total in totals]
