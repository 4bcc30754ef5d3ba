"""A custom op that keeps the first `idx` elements, and sets the rest to `val`."""

from neurun.ir import Array, Shape


def compute(x: Array, idx: int, val: float) -> Array:
    """The options are keywords."""
    result = x.copy()
    result.flat[max(idx, 0) :] = val
    return result


def shape(x: Shape, **options: object) -> Shape:
    """With a shape rule, the ops after this one are compiled before the first run."""
    return x
