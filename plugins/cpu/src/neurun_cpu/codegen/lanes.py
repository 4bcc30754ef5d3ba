"""Moves values between the lanes of several vectors."""

from collections.abc import Callable, Sequence

from neurun_cpu.codegen.value import Value

_GROUP_BYTES = 16  # shuffles are cheapest within these


def reduce_each(vectors: Sequence[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """Lane `i` of the result combines all the lanes of vector `i`. Further lanes are repeats."""
    lanes, level = vectors[0].lanes, list(vectors)
    group = min(_GROUP_BYTES // vectors[0].dtype.itemsize, lanes)
    for width in (1 << bit for bit in range(lanes.bit_length() - 1)):
        if width < group:  # neighbours, within each group
            picks = [
                side + start + i
                for start in range(0, lanes, group)
                for side in (0, lanes)
                for i in range(0, group, 2)
            ]
            others = [pick + 1 for pick in picks]
        else:
            picks = [i + j for i in range(0, 2 * lanes, 2 * group) for j in range(group)]
            others = [pick + group for pick in picks]
        pairs = zip(level[::2], [*level[1::2], level[-1]], strict=False)
        level = [combine(a.shuffle(picks, b), a.shuffle(others, b)) for a, b in pairs]
    return level[0]
