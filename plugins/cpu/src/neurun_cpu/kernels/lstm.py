"""An LSTM's recurrence. A unit of work takes one row of the batch through all its time steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from neurun.ir import Array, NodeOf, ops
from neurun_cpu.codegen.index import Int
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.cells import Cell, FloatCell, IntegerCell
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.matmul import BUSY_SUMS, broadcast_group, dot_for
from neurun_cpu.kernels.view import View
from neurun_cpu.kernels.weights import PackedWeights

_CYCLES_PER_VECTOR = 150  # for the gates of one step


class Product(NamedTuple):
    """Of a row with weights. Its views are [batch, position], in whole vectors."""

    source: View
    weights: PackedWeights
    bias: Array
    sums: View


@dataclass(frozen=True)
class Recurrence:
    """The gates' sums lie side by side, and each starts a vector."""

    from_data: View  # [batch, time, sum]
    recurrent: Product  # whose source is the last output
    projection: Product | None  # whose source is the hidden value
    memory: View  # [batch, unit], in whole vectors
    before: Sequence[View]  # the last output and the cell state, as [batch, position]
    after: Sequence[View]
    outputs: View  # [batch, time, position]


class Lstm:
    def __init__(self, target: Target, node: NodeOf[ops.SweptLSTM], r: Recurrence) -> None:
        self.r, (self.direction,) = r, node.op.directions(node)
        self.dot = dot_for(target, node.data.is_quantized)
        batch, times, _ = r.outputs.shape
        products = filter(None, [r.recurrent, r.projection])
        cycles = sum(x.weights.streams.size for x in products) / self.dot.group
        cycles += _CYCLES_PER_VECTOR * r.memory.shape[1]
        self.k = k = Kernel(target, batch, batch * times * cycles / target.lanes)
        self.cell: Cell = IntegerCell(k, node) if node.data.is_quantized else FloatCell(node.op)
        self.dtype = r.from_data.dtype

    def generate(self) -> Kernel:
        k, r = self.k, self.r
        output, state = r.recurrent.source, (r.recurrent.source, r.memory)
        for row in k.each_unit():
            for old, working in zip(r.before, state, strict=True):
                for start, count in k.blocks(old.shape[1], k.lanes):
                    self._store(working, [row, start], self._load(old, [row, start], count))
            for time in k.range(0, r.outputs.shape[1]):
                self._multiply(r.recurrent, row)
                for start in self._each_vector(r.memory):
                    hidden = self._step(row, time, start)
                    self._store((r.projection or r.recurrent).source, [row, start], hidden)
                if r.projection:
                    self._multiply(r.projection, row)
                    for start in self._each_vector(output):
                        total = self._load(r.projection.sums, [row, start])
                        self._store(output, [row, start], self.cell.projected(total))
                self._copy(output, r.outputs, [row, time])
            for working, new in zip(state, r.after, strict=True):
                self._copy(working, new, [row])
        return k

    def _step(self, row: Int, time: Int, start: Int) -> Value:
        """Updates a vector of the cell state, and gives its hidden value."""
        k, r, cell, gates = self.k, self.r, self.cell, self.direction.gates

        def gate(name: str, memory: Value) -> Value:
            index = list(gates).index(name)
            column = start + index * r.memory.shape[1]
            from_data = self._load(r.from_data, [row, time, column])
            total = cell.sum(index, from_data, self._load(r.recurrent.sums, [row, column]))
            if peephole := gates[name].peephole:
                weights = k.per_channel(peephole.constant, self.direction.units, self.dtype)
                total = cell.with_peephole(name, total, (weights + start).load(k.lanes) * memory)
            return cell.gate(name, total)

        memory = self._load(r.memory, [row, start])
        kept = gate("forget", memory)
        admitted = gate("input", memory) if "input" in gates else kept.like(cell.one) - kept
        memory = cell.updated(memory * kept, gate("cell", memory) * admitted)
        self._store(r.memory, [row, start], memory)
        return cell.hidden(memory, gate("output", memory))

    def _multiply(self, product: Product, row: Int) -> None:
        k, dot, (source, weights, bias, results) = self.k, self.dot, product
        initial = k.per_channel(bias - source.stored_zero * weights.sums, len(bias), self.dtype)
        width = k.lanes * dot.group
        for first, count in k.blocks(results.shape[1] // k.lanes, BUSY_SUMS):
            vectors = [first + i for i in range(count)]
            sums = [(initial + vector * k.lanes).load(k.lanes) for vector in vectors]
            for step in k.range(0, weights.steps_per_run, sums):
                data = broadcast_group(k, dot, k.at(source, [row, step * dot.group]))
                for i, vector in enumerate(vectors):
                    column = (k.at(weights.streams, [vector]) + step * width).load(width)
                    sums[i] = dot.accumulate(sums[i], data, column.astype(dot.weights))
            for vector, total in zip(vectors, sums, strict=True):
                self._store(results, [row, vector * k.lanes], total)

    def _each_vector(self, view: View) -> Iterator[Int]:
        return (start for start, _ in self.k.blocks(view.shape[1], self.k.lanes))

    def _copy(self, working: View, destination: View, place: Sequence[Int]) -> None:
        for start, count in self.k.blocks(destination.shape[-1], self.k.lanes):
            self._store(destination, [*place, start], self._load(working, [place[0], start]), count)

    def _load(self, view: View, place: Sequence[Int], count: int = 0) -> Value:
        stored = self.k.at(view, place).load(count or self.k.lanes).resized(self.k.lanes)
        return numbers.from_memory(stored).astype(self.dtype)

    def _store(self, view: View, place: Sequence[Int], value: Value, count: int = 0) -> None:
        stored = numbers.to_memory(value, view.dtype)
        self.k.at(view, place).store(stored.resized(count or self.k.lanes))
