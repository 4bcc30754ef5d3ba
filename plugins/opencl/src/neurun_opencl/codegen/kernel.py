"""One kernel under construction: its statements, its arguments and its grid."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import numpy as np

from neurun.plugin import Work, merge_axes
from neurun_opencl.codegen.tuning import Tuning
from neurun_opencl.codegen.value import C_TYPES, Int, Value, as_value
from neurun_opencl.codegen.view import Buffer, Flat, Place, View

ALIGNMENT = 64  # of every buffer


class Kernel:
    """Loops are Python generators: `for i in k.loop(0, n)` writes its body once.

    Each view is a pair of arguments, a buffer and an offset, so layers that look alike share code.
    """

    work: Work  # its share of the chain that it belongs to

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.groups, self.group_size = 1, 1
        self.arguments: dict[tuple[Buffer, int, str], str] = {}  # by buffer, byte offset and type
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._depth = 1
        self._numbers = count()

    def source(self, name: str) -> str:
        parameters = ", ".join(
            f"__global char* {p}_base, ulong {p}_at" for p in self.arguments.values()
        )
        head = f"__kernel __attribute__((reqd_work_group_size({self.group_size}, 1, 1)))"
        return "\n".join(
            [head, f"void {name}({parameters}) {{", *self._prologue, *self._lines, "}\n"]
        )

    def launch(self, groups: int, group_size: int = 1) -> tuple[Value, Value]:
        """Sets the grid, and gives the number of the group and that of the item within it."""
        self.groups, self.group_size = groups, group_size
        return self.let(Value("(int)get_group_id(0)")), self.let(Value("(int)get_local_id(0)"))

    # Statements

    def do(self, statement: str) -> None:
        self._lines.append("  " * self._depth + statement)

    def let(self, value: Int) -> Value:
        """Names a value, which `assign` may change."""
        value = as_value(value)
        name = Value(f"v{next(self._numbers)}", value.base, value.width)
        self.do(f"{value.type} {name} = {value};")
        return name

    def assign(self, variable: Value, value: Value) -> None:
        self.do(f"{variable} = {value};")

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.do(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.do("}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.block(f"if ({condition})"):
            yield

    def loop(self, start: Int, stop: Int, step: int = 1) -> Iterator[Int]:
        if isinstance(start, int) and isinstance(stop, int) and 0 < stop - start <= step:
            yield start
            return
        i = Value(f"i{next(self._numbers)}")
        with self.block(f"for (int {i} = {start}; {i} < {stop}; {i} += {step})"):
            yield i

    def barrier(self, memory: str = "LOCAL") -> None:
        """Within the work-group. The other kind of memory is "GLOBAL"."""
        self.do(f"barrier(CLK_{memory}_MEM_FENCE);")

    def local_array(self, like: Value, size: int) -> LocalArray:
        name = f"local{next(self._numbers)}"
        self._prologue.append(f"  __local {like.type} {name}[{size}];")
        return LocalArray(name, like)

    def complain(self, condition: Value, message: str) -> None:
        """Makes the run fail, once its kernels have finished."""
        word = View((1,), (1,), 0, Buffer(4, complaint=message), np.dtype(np.int32))
        with self.when(condition):
            self.store(word, [0], Value("1"))

    # Memory

    def pointer(self, view: View) -> str:
        base = C_TYPES[view.dtype.name]
        key = (view.buffer, view.offset * view.dtype.itemsize, base)
        if key not in self.arguments:
            p = self.arguments[key] = f"p{len(self.arguments)}"
            self._prologue.append(
                f"  __global {base}* {p} = (__global {base}*)({p}_base + {p}_at);"
            )
        return self.arguments[key]

    def address(self, view: View, place: Place) -> Value:
        return Value(
            f"({self.pointer(view)} + {offset(view, place)})",
            f"__global {C_TYPES[view.dtype.name]}*",
        )

    def load(self, view: View, place: Place, width: int = 1) -> Value:
        """Along the last axis: floats, steps from zero, truth values, or integers of 32+ bits."""
        stored = self.read(view, place, width)
        if view.coding:
            return stored.astype("float") - view.zero if view.zero else stored.astype("float")
        number = stored.astype("int") if view.dtype.itemsize < 4 else stored
        return number.differs(0) if view.dtype == bool else number

    def load_real(self, view: View, place: Place, width: int = 1) -> Value:
        number = self.load(view, place, width)
        return number * view.coding.scale if view.coding else number

    def store(self, view: View, place: Place, number: Value) -> None:
        """The reverse of `load`. The number must be in range."""
        stored = number & 1 if view.dtype == bool else number + view.zero if view.zero else number
        self.write(view, place, stored.astype(C_TYPES[view.dtype.name]))

    def read(self, view: View, place: Place, width: int = 1) -> Value:
        """What is in memory, as it is."""
        address, base = self.address(view, place), C_TYPES[view.dtype.name]
        if width == 1 or view.strides[-1] == 0:
            return Value(f"{address}[0]", base).spread(width)
        if view.strides[-1] != 1:
            lanes = ", ".join(f"{address}[{lane * view.strides[-1]}]" for lane in range(width))
            return Value(f"({base}{width})({lanes})", base, width)
        if _is_aligned(view, width):
            return Value(f"(*(__global {base}{width}*){address})", base, width)
        return Value(f"vload{width}(0, {address})", base, width)

    def write(self, view: View, place: Place, stored: Value) -> None:
        address, width = self.address(view, place), stored.width
        if width == 1 or view.strides[-1] != 1:
            named = self.let(stored)
            for lane in range(width):
                self.do(f"{address}[{lane and lane * view.strides[-1]}] = {named.lane(lane)};")
        elif _is_aligned(view, width):
            self.do(f"*(__global {stored.type}*){address} = {stored};")
        else:
            self.do(f"vstore{width}({stored}, 0, {address});")


class LocalArray:
    """Memory that a work-group shares."""

    def __init__(self, name: str, like: Value) -> None:
        self._name, self._like = name, like

    def __getitem__(self, index: Int) -> Value:
        return Value(f"{self._name}[{index}]", self._like.base, self._like.width)


def _is_aligned(view: View, width: int) -> bool:
    """A vector starts at a multiple of its width, unless it is the last of a ragged row."""
    numbers = (view.offset, view.shape[-1], *view.strides[:-1])
    fits = width != 3 and width * view.dtype.itemsize <= ALIGNMENT
    return fits and all(number % width == 0 for number in numbers)


def offset(view: View, place: Place) -> Int:
    total: Int = 0
    axis = 0
    for entry in place:
        position, axes = entry if isinstance(entry, Flat) else (entry, 1)
        part = view.restrided(view.shape[axis : axis + axes], view.strides[axis : axis + axes])
        (merged,) = merge_axes([part]) if axes != 1 else [part]
        for coordinate, stride in zip(unravel(position, merged.shape), merged.strides, strict=True):
            total = (
                total + coordinate * stride if stride and (axes == 1 or part.size > 1) else total
            )
        axis += axes
    return total


def unravel(position: Int, shape: Sequence[int]) -> list[Int]:
    """The coordinates of a position in a C-ordered array."""
    quotients = [position // math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [
        x % size if axis else x for axis, (x, size) in enumerate(zip(quotients, shape, strict=True))
    ]
