"""Ops that move data."""

from neurun.ir import Operand, ops
from neurun.testing.draw import Draw
from neurun.testing.families.registry import draws


@draws(ops.Reshape)
def reshape(d: Draw) -> Operand:
    x = d.input(d.shape())
    return d.apply(x, d.setting(d.shuffled([*x.shape, 1])))
