"""A custom op that keeps the first `idx` elements, and sets the rest to `val`."""

from neurun.ir import Array, Shape

# For the `opencl` backend. It runs once for each element `i` of the output.
OPENCL = "out0[i] = i < $idx ? in0[i] : $val;"


def compute(x: Array, idx: int, val: float) -> Array:
    """The options are keywords."""
    result = x.copy()
    result.flat[max(idx, 0) :] = val
    return result


def shape(x: Shape, **options: object) -> Shape:
    """With a shape rule, the ops after this one are compiled before the first run."""
    return x
