"""How work is cut up for a device. Every kernel generator serves both kinds."""

from dataclasses import dataclass
from typing import NamedTuple

from neurun import SettingError

_LARGEST_GROUP = 256
_SMALLEST_GROUP = 64
_LOCAL_BYTES_PER_ITEM = 128  # the most that any kernel uses


class Limits(NamedTuple):
    """What a device reports."""

    is_cpu: bool
    compute_units: int
    float_lanes: int
    group_size: int
    local_bytes: int


@dataclass(frozen=True)
class Tuning:
    """On a GPU, the items of a work-group share local memory and read neighbouring addresses.

    On a CPU, a group is one item, which loops over a share of the work with wide vectors.
    """

    group: int
    lanes: int  # of floats in a vector
    compute_units: int

    @property
    def has_groups(self) -> bool:
        return self.group > 1

    def width_for(self, length: int) -> int:
        """The widest vector that fits in a row."""
        return max(width for width in (1, 2, 3, 4, 8, 16) if width <= min(length, self.lanes))


def choose_tuning(limits: Limits, forced: str = "") -> Tuning:
    if forced not in ("", "cpu", "gpu"):
        raise SettingError(f"NEURUN_OPENCL_TILING is {forced!r}; choose from 'cpu', 'gpu'")
    room = min(limits.group_size, limits.local_bytes // _LOCAL_BYTES_PER_ITEM, _LARGEST_GROUP)
    if (forced == "gpu" or not (forced or limits.is_cpu)) and room >= _SMALLEST_GROUP:
        return Tuning(floor_power_of_2(room), 4, limits.compute_units)
    return Tuning(1, min(max(floor_power_of_2(limits.float_lanes), 4), 16), limits.compute_units)


def floor_power_of_2(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)
