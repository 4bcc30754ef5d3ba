"""Chooses the register tile of the matrix kernel, from a rough model of the processor."""

from typing import NamedTuple

from neurun_cpu.codegen.targets import Dot, Target
from neurun_cpu.kernels.kernel import ceil_div

_LATENCY = 4  # cycles until an accumulator can be added to again
_MAX_POINTERS = 8  # beyond this, pixels with an address each spill the general registers
_MAX_VECTORS = 8


class Tile(NamedTuple):
    pixels: int
    vectors: int
    cycles: float  # for one step along the depth, over the whole output


def choose_tile(target: Target, dot: Dot, pixels: int, row: int, vectors: int) -> Tile:
    """`row` is how many pixels in a row lie evenly spaced in memory."""
    spare = 1 if dot.accumulates else 2
    tiles = [
        Tile(height, width, ceil_div(pixels, height) * _row_cycles(height, width, vectors))
        for width in range(1, min(vectors, _MAX_VECTORS) + 1)
        for height in range(1, min(pixels, 16) + 1)
        if height * width + (width if height > 1 else 1) + spare <= target.registers
        if height <= _MAX_POINTERS or row == pixels or row % height == 0
    ]
    return min(tiles, key=lambda tile: tile.cycles)


def _row_cycles(height: int, width: int, vectors: int) -> float:
    full, rest = divmod(vectors, width)
    return full * _tile_cycles(height, width) + (rest and _tile_cycles(height, rest))


def _tile_cycles(height: int, width: int) -> float:
    """Two multiplications and two loads a cycle; loads and the loop itself are never quite free."""
    multiplications, loads = height * width / 2, (height + width) / 2
    return max(multiplications, loads, _LATENCY) + loads / 4 + 0.25
