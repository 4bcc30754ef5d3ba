"""Ops with weights."""

from neurun.ir import Operand, ops
from neurun.testing.draw import Draw
from neurun.testing.families import windows
from neurun.testing.families.registry import draws


@draws(ops.Conv2D, types=["float32"], weight=3)
def conv(d: Draw) -> Operand:
    kernel, window, depth, units = windows.kernel(d), windows.window(d), d.channels(), d.size(20)
    x = d.input(windows.image(d, window, kernel, depth))
    weights, bias = d.constant((units, *kernel, depth)), d.constant([units])
    return d.apply(x, weights, bias, window=window, activation=d.activation())
