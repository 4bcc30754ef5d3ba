"""From a layer's sums of products to what its epilogue takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurun.ir import Array
from neurun_cpu.codegen.index import Int
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.dynamic_range import Ranges
from neurun_cpu.kernels.epilogue import Epilogue, Lanes
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.view import View


@dataclass(frozen=True)
class Results:
    """`scales` turn each channel's integer sum into real numbers. Without, sums stay as they are.

    For data in dynamic range, so do `ranges`, which have the output's shape; the bias is real.
    """

    epilogue: Epilogue
    bias: Array
    scales: Array | None = None
    ranges: Ranges | None = None

    @property
    def views(self) -> list[View]:
        return [*self.epilogue.views, *(self.ranges or ())]

    def with_views(self, views: Sequence[View]) -> Results:
        epilogue = self.epilogue.with_views(views[: len(self.epilogue.views)])
        return replace(self, epilogue=epilogue, ranges=self.ranges and Ranges(*views[-2:]))


class Scaling:
    """A kernel's tables for its results. They repeat `repeats` times, for vectors that wrap."""

    def __init__(
        self, k: Kernel, results: Results, source: View, weight_sums: Array, repeats: int = 1
    ) -> None:
        self._k, self._results = k, results
        channels = results.epilogue.destination.shape[-1]

        def table(values: Array, dtype: type[np.generic]) -> View:
            repeated = np.tile(np.broadcast_to(values, channels), repeats)
            return k.table(repeated, dtype)

        initial = results.bias - source.stored_zero * weight_sums
        if results.ranges:
            initial = np.zeros(1)
            self._real_bias = table(results.bias, np.float32)
            self._weight_sums = table(weight_sums, np.int32)
        self._initial = table(initial, np.float32 if source.dtype.kind == "f" else np.int32)
        self._factors = None
        if results.scales is not None and source.coding:
            self._factors = table(results.scales * results.epilogue.rounding.per_unit, np.float32)

    def initial(self, channel: Int) -> Value:
        """What the products are to be added to: the bias, and what cancels the input's zero."""
        return self._load(self._initial, channel)

    def finish(self, totals: Sequence[tuple[Value, Lanes]], channel: Int) -> None:
        """For vectors that start at one channel."""
        k, epilogue, ranges = self._k, self._results.epilogue, self._results.ranges
        factor = self._load(self._factors, channel) if self._factors else 1.0
        for total, lanes in totals:
            if ranges:
                scale, zero = (lanes.load(k, view) for view in ranges)
                steps = (total - zero * self._load(self._weight_sums, channel)).astype(np.float32)
                real = steps.multiply_add(scale * factor, self._load(self._real_bias, channel))
                epilogue.finish(k, real, 1.0, lanes)
            else:
                epilogue.finish(
                    k, total.astype(np.float32) if self._factors else total, factor, lanes
                )

    def _load(self, table: View, channel: Int) -> Value:
        return self._k.at(table, [channel]).load(self._k.lanes)
