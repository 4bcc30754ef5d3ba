"""A product of matrices, as every dense convolution and fully connected layer is one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from neurun.ir import Sweep
from neurun_opencl.codegen.kernel import Kernel, unravel
from neurun_opencl.codegen.tuning import Tuning, ceil_div, floor_power_of_2
from neurun_opencl.codegen.value import Int, Value, as_value, minimum
from neurun_opencl.codegen.view import Flat, Place, View
from neurun_opencl.kernels.epilogue import Epilogue

_VECTORS_IN_A_GROUP = 16


@dataclass(frozen=True)
class Panels:
    """The weights' columns, cut into runs of vectors that are read together."""

    columns: int
    width: int
    vectors: int  # in each panel

    @staticmethod
    def of(columns: int, tuning: Tuning) -> "Panels":
        width = tuning.width_for(columns)
        needed = ceil_div(columns, width)
        if tuning.has_groups:
            return Panels(
                columns, width, min(floor_power_of_2(2 * needed - 1), _VECTORS_IN_A_GROUP)
            )
        return Panels(columns, width, min(needed, 3 if needed % 2 and not needed % 3 else 2))

    @property
    def count(self) -> int:
        return ceil_div(ceil_div(self.columns, self.width), self.vectors)

    def start(self, vector: Int) -> Int:
        """The first column of a vector. Spare ones in the last panel repeat the last."""
        if self.columns % (self.width * self.vectors) == 0:
            return vector * self.width
        return minimum(vector * self.width, self.columns - self.width)


@dataclass(frozen=True)
class Product:
    """Each view starts with the same `batch_axes` axes, for each place of which there is a product.

    A row of the first matrix is one output pixel's window, or without sweeps the last axis.
    """

    data: View  # plain floats: [*batch, *pixels, depth]; the last axes of the pixels are swept
    sweeps: Sequence[Sweep]
    weights: View  # [*batch, panel, tap and depth, column of the panel]
    panels: Panels
    epilogue: Epilogue  # [*batch, *pixels, column]
    batch_axes: int = 0

    @property
    def batches(self) -> int:
        return math.prod(self.data.shape[: self.batch_axes])

    @property
    def grid(self) -> tuple[int, ...]:
        return self.epilogue.destination.shape[self.batch_axes : -1]

    @property
    def pixels(self) -> int:
        return math.prod(self.grid)

    @property
    def kernel(self) -> list[int]:
        return [sweep.kernel for sweep in self.sweeps]

    @property
    def depth(self) -> int:
        return self.data.shape[-1]

    @property
    def steps(self) -> int:
        """The length of a row."""
        return self.weights.shape[-2]

    def corner(self, k: Kernel, batch: Int, pixel: Int) -> Place:
        """Where the pixel's window starts in the data, which may be outside it."""
        swept = [sweep.output for sweep in self.sweeps]
        image, *position = unravel(pixel, [self.pixels // math.prod(swept), *swept])
        starts = [
            k.let(x * s.stride - s.before) for x, s in zip(position, self.sweeps, strict=True)
        ]
        return [
            Flat(batch, self.batch_axes),
            Flat(k.let(image), len(self.grid) - len(swept)),
            *starts,
        ]

    def under(self, corner: Place, tap: Sequence[Int]) -> tuple[Place, Value | None]:
        """The place under one tap of a window, and any condition for it to be in the data."""
        batch, image, *starts = corner
        places: Place = [batch, image]
        conditions = []
        for start, step, sweep in zip(starts, tap, self.sweeps, strict=True):
            assert isinstance(start, Value)
            places.append(position := start + step * sweep.dilation)
            conditions += is_inside(position, sweep)
        return places, reduce(and_, conditions) if conditions else None

    def element(self, k: Kernel, corner: Place, step: Int) -> Value:
        """Of the first matrix."""
        *tap, channel = unravel(step, [*self.kernel, self.depth])
        place, inside = self.under(corner, tap)
        value = k.load(self.data, [*place, channel])
        return value.where(inside, 0) if inside else value

    def weight(self, k: Kernel, batch: Int, panel: Int, step: Int, vector: Int) -> Value:
        place = [Flat(batch, self.batch_axes), panel, step, vector * self.panels.width]
        return k.read(self.weights, place, self.panels.width).astype("float")

    def finish(self, k: Kernel, batch: Int, pixel: Int, vector: Int, total: Value) -> None:
        """`vector` counts through all the panels."""
        column = k.let(self.panels.start(vector))
        place: Place = [Flat(batch, self.batch_axes), Flat(pixel, len(self.grid)), column]
        self.epilogue.finish(k, place, total)


def is_inside(position: Int, sweep: Sweep) -> list[Value]:
    """The conditions for a position under the window not to be in the padding."""
    last = (sweep.output - 1) * sweep.stride + (sweep.kernel - 1) * sweep.dilation - sweep.before
    value = as_value(position)
    return [value >= 0] * (sweep.before > 0) + [value < sweep.size] * (last >= sweep.size)
