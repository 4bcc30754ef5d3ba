"""Three ways to compute a Product, and the kernel that packs weights which are not constant."""

import math
from collections.abc import Iterator, Sequence
from operator import add

import numpy as np

from neurun_opencl.codegen.grid import each_job, each_team, vector_start
from neurun_opencl.codegen.kernel import Kernel, unravel
from neurun_opencl.codegen.tuning import Tuning, ceil_div
from neurun_opencl.codegen.value import Int, Value, minimum
from neurun_opencl.codegen.view import Flat, Place, View
from neurun_opencl.kernels.product import Panels, Product

_BAND_BYTES = 128 * 1024  # of weights that stay in a CPU's L2 cache while the pixels pass
_MULTIPLY_ADDS_PER_ITEM = 1 << 17
_PIXELS_PER_ITEM = 4  # on a GPU
_STAGE = 16  # steps of both matrices in local memory at a time
_TALLEST_GROUP = 32


def matmul(tuning: Tuning, p: Product) -> Kernel:
    k = Kernel(tuning)
    if not tuning.has_groups:
        _in_registers(k, p)
        return k
    height = min(tuning.group // p.panels.vectors, _TALLEST_GROUP)
    rows = height * _PIXELS_PER_ITEM
    groups = p.batches * p.panels.count * ceil_div(p.pixels, rows)
    if 2 * p.pixels >= rows and groups >= tuning.compute_units:
        _staged(k, p, height)
    else:
        _by_teams(k, p)
    return k


def _in_registers(k: Kernel, p: Product) -> None:
    """For a CPU. A tile of pixels by one panel fills the vector registers."""
    panels, registers = p.panels, 32 if k.tuning.lanes == 16 else 16
    tile = min((registers - 1) // panels.vectors - 1, p.pixels, 12)
    tiles, row = ceil_div(p.pixels, tile), panels.vectors * panels.width
    band = min(max(_BAND_BYTES // (p.steps * row * p.weights.dtype.itemsize), 1), panels.count)
    band = band if tiles > 1 else min(band, ceil_div(panels.count, 4 * k.tuning.compute_units))
    share = min(max(_MULTIPLY_ADDS_PER_ITEM // (tile * band * row * p.steps), 1), tiles)
    grid = [p.batches, ceil_div(panels.count, band), ceil_div(tiles, share)]
    batch, bands, shares = map(k.let, unravel(k.launch(math.prod(grid))[0], grid))
    zeros = View.of_constant(np.zeros(p.depth, np.float32))
    for index in k.loop(shares * share, minimum((shares + 1) * share, tiles)):
        first = k.let(vector_start(index, p.pixels, tile))
        corners = [p.corner(k, batch, first + i) for i in range(tile)]
        for panel in k.loop(bands * band, minimum((bands + 1) * band, panels.count)):
            sums = _zero_sums(k, p, tile, panels.vectors)
            for tap in _each_tap(k, p.kernel):
                runs = []
                for place, inside in (p.under(corner, tap) for corner in corners):
                    address = k.address(p.data, place)
                    runs.append(
                        k.let(address.where(inside, k.address(zeros, [])) if inside else address)
                    )
                before = k.let(_ravel(tap, p.kernel) * p.depth)
                for channel in k.loop(0, p.depth):
                    columns = [
                        p.weight(k, batch, panel, before + channel, j)
                        for j in range(panels.vectors)
                    ]
                    _accumulate(
                        k, sums, [Value(f"{run}[{channel}]", "float") for run in runs], columns
                    )
            for i, j in np.ndindex(tile, panels.vectors):
                p.finish(k, batch, first + i, panel * panels.vectors + j, sums[i][j])


def _staged(k: Kernel, p: Product, height: int) -> None:
    """For a GPU. A group brings a slab of each matrix into local memory for all its items."""
    across, rows = p.panels.vectors, height * _PIXELS_PER_ITEM
    grid, size = [p.batches, ceil_div(p.pixels, rows), p.panels.count], height * across
    group, item = k.launch(math.prod(grid), size)
    batch, block, panel = map(k.let, unravel(group, grid))
    y, x = k.let(item // across * _PIXELS_PER_ITEM), k.let(item % across)
    sums, pitch = _zero_sums(k, p, _PIXELS_PER_ITEM, 1), rows + 1  # odd, against bank conflicts
    data, weights = (
        k.local_array(Value.of(0), _STAGE * pitch),
        k.local_array(sums[0][0], _STAGE * across),
    )
    for start in k.loop(0, p.steps, _STAGE):
        # Neighbouring items fetch neighbouring channels, and then neighbouring columns.
        step = k.let(start + item % _STAGE)
        for i in k.loop(0, rows, size // _STAGE):
            row = k.let(i + item // _STAGE)
            corner = p.corner(k, batch, k.let(minimum(block * rows + row, p.pixels - 1)))
            k.assign(
                data[item % _STAGE * pitch + row],
                p.element(k, corner, step).where(step < p.steps, 0),
            )
        for slot in k.loop(item, _STAGE * across, size):
            step = k.let(start + slot // across)
            k.assign(weights[slot], p.weight(k, batch, panel, step, x).where(step < p.steps, 0))
        k.barrier()
        for i in k.loop(0, _STAGE):
            values = [data[i * pitch + y + j] for j in range(_PIXELS_PER_ITEM)]
            _accumulate(k, sums, values, [weights[i * across + x]])
        k.barrier()
    for j, (total,) in enumerate(sums):
        pixel = k.let(block * rows + y + j)
        with k.when(pixel < p.pixels):
            p.finish(k, batch, pixel, panel * across + x, total)


def _by_teams(k: Kernel, p: Product) -> None:
    """For a GPU that would have too few groups: a team shares the steps of each small tile."""
    tile, across = min(_PIXELS_PER_ITEM, p.pixels), p.panels.vectors
    grid = [p.batches, ceil_div(p.pixels, tile), ceil_div(p.panels.columns, p.panels.width)]
    for team in each_team(k, math.prod(grid), p.steps, side_by_side=True):
        batch, index, vector = map(k.let, unravel(team.job, grid))
        first = k.let(vector_start(index, p.pixels, tile))
        corners = [p.corner(k, batch, first + i) for i in range(tile)]
        sums = _zero_sums(k, p, tile, 1)
        for step in team.share(p.steps):
            column = p.weight(k, batch, vector // across, step, vector % across)
            _accumulate(k, sums, [p.element(k, corner, step) for corner in corners], [column])
        totals = team.combined_all([x for (x,) in sums], lambda a, b: list(map(add, a, b)))
        for _ in team.leader():
            for i, total in enumerate(totals):
                p.finish(k, batch, first + i, vector, total)


def _zero_sums(k: Kernel, p: Product, pixels: int, vectors: int) -> list[list[Value]]:
    zero = Value.of(0, "float", p.panels.width)
    return [[k.let(zero) for _ in range(vectors)] for _ in range(pixels)]


def _accumulate(
    k: Kernel, sums: list[list[Value]], values: Sequence[Value], columns: Sequence[Value]
) -> None:
    columns = list(map(k.let, columns))
    for totals, value in zip(sums, values, strict=True):
        named = k.let(value)
        for total, column in zip(totals, columns, strict=True):
            k.assign(total, total + column * named)


def _each_tap(k: Kernel, kernel: Sequence[int]) -> Iterator[list[Int]]:
    if not kernel:
        yield []
        return
    for tap in k.loop(0, kernel[0]):
        yield from ([tap, *rest] for rest in _each_tap(k, kernel[1:]))


def _ravel(coordinates: Sequence[Int], shape: Sequence[int]) -> Int:
    position: Int = 0
    for coordinate, size in zip(coordinates, shape, strict=True):
        position = position * size + coordinate
    return position


def pack(tuning: Tuning, matrix: View, batch_axes: int, panels: Panels, packed: View) -> Kernel:
    """From [*batch, *steps, column] to the layout of `Product.weights`."""
    k = Kernel(tuning)
    grid = [math.prod(packed.shape[:batch_axes]), panels.count, packed.shape[-2], panels.vectors]
    for job in each_job(k, math.prod(grid)):
        batch, panel, step, vector = map(k.let, unravel(job, grid))
        outer, column = Flat(batch, batch_axes), panels.start(panel * panels.vectors + vector)
        source: Place = [outer, Flat(step, len(matrix.shape) - batch_axes - 1), k.let(column)]
        k.store(
            packed,
            [outer, panel, step, vector * panels.width],
            k.load(matrix, source, panels.width),
        )
    return k
