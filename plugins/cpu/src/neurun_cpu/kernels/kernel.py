"""A function that does some of a job's units of work, on views that are bound to it later."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from neurun.ir import Array
from neurun.plugin import aligned_empty
from neurun_cpu.codegen.function import Function
from neurun_cpu.codegen.index import Index, Int, minimum
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.view import Buffer, View


class Kernel(Function):
    """`kernel(arguments, bases, begin, end, thread, band)` does units from `begin` up to `end`.

    Each argument is a pair: an index into the caller's `bases`, and an offset from that address.
    No address is in the code, so layers that look alike share it, and so do all callers.
    """

    def __init__(self, target: Target, units: int, cycles: float) -> None:
        super().__init__("ptr %arguments, ptr %bases, i64 %begin, i64 %end, i64 %thread, i64 %band")
        self.band = Index(self, "%band")
        self.target = target
        self.lanes = target.lanes
        self.units = units
        self.cycles = cycles  # a rough estimate, to judge whether threads will pay
        self.arguments: dict[tuple[Buffer, int], str] = {}  # by buffer and offset in bytes
        self._complaints: dict[str, Buffer] = {}

    def each_unit(self) -> Iterator[Int]:
        """Units are independent, and neighbours touch neighbouring memory."""
        if self.units == 1:
            return self.range(0, 1)
        return self.range(Index(self, "%begin"), Index(self, "%end"))

    def at(self, view: View, coordinates: Sequence[Int] = ()) -> Pointer:
        """The address of an element. Missing trailing coordinates are 0."""
        key = (view.buffer, view.offset * view.dtype.itemsize)
        if key not in self.arguments:
            self.arguments[key] = self._argument(len(self.arguments), view.buffer.private)
        pointer = Pointer(self, view.dtype, self.arguments[key])
        for coordinate, stride in zip(coordinates, view.strides, strict=False):
            pointer += coordinate * stride
        return pointer

    def _argument(self, position: int, private: bool) -> str:
        def load(kind: str, table: str, entry: object) -> str:
            address = self.emit(f"getelementptr i64, ptr {table}, i64 {entry}", in_prologue=True)
            return self.emit(f"load {kind}, ptr {address}", in_prologue=True)

        entry = load("i64", "%arguments", 2 * position)
        if private:  # each thread has a base of its own
            entry = self.emit(f"add i64 {entry}, %thread", in_prologue=True)
        base = load("ptr", "%bases", entry)
        offset = load("i64", "%arguments", 2 * position + 1)
        return self.emit(f"getelementptr i8, ptr {base}, i64 {offset}", in_prologue=True)

    def table(self, values: Array, dtype: DTypeLike) -> View:
        """A constant, which may be read in whole vectors."""
        table = aligned_empty((ceil_div(len(values), self.lanes) * self.lanes,), dtype)
        with np.errstate(over="ignore"):
            table[: len(values)], table[len(values) :] = values, 0
        return View.of_constant(table)

    def per_channel(self, values: Array, channels: int, dtype: DTypeLike) -> Pointer:
        return self.at(self.table(np.broadcast_to(values, channels), dtype))

    def private(self, dtype: DTypeLike, *shape: int) -> View:
        """Room to work in, which no other thread touches."""
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        return View.dense(Buffer(nbytes, private=True), np.dtype(dtype), shape)

    def complain(self, condition: Value, complaint: str) -> None:
        """Makes the run fail if the condition holds in any lane. The kernel must still be safe."""
        word = self._complaints.setdefault(complaint, Buffer(8, complaint=complaint))
        with self.when(condition.bits() > 0 if condition.lanes else condition):
            self.at(View.dense(word, np.dtype(np.int64), ())).store(Index.of(self, 1).value)

    def splat(self, number: float, dtype: DTypeLike = np.float32) -> Value:
        return Value.constant(self, dtype, self.lanes, number)

    def vectors(self, count: int) -> list[tuple[int, int]]:
        """(start, lanes in use) of the vectors that cover `count` elements."""
        return [(start, min(self.lanes, count - start)) for start in range(0, count, self.lanes)]

    def blocks(
        self, size: int, width: int, carry: list[Value] | None = None
    ) -> Iterator[tuple[Int, int]]:
        """(start, count): a loop over the full blocks of `size` elements, and then the rest."""
        for block in self.range(0, size // width, carry):
            yield block * width, width
        if rest := size % width:
            yield size - rest, rest

    def block_sizes(self, block: Int, size: int, width: int) -> Iterator[int]:
        """Writes the body for each count of elements that block number `block` can have."""
        if size <= width or size % width == 0:
            yield min(size, width)
        else:
            for full in self.branches(block < size // width):
                yield width if full else size % width


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def tile_start(tile: Int, size: int, width: int) -> Int:
    """The last tile overlaps the one before it, which is cheaper than code for a smaller tile."""
    return minimum(tile * width, size - width) if size % width else tile * width
