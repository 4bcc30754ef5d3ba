"""Ops that work element by element."""

from neurun.ir import Operand, ops
from neurun.testing.draw import Draw
from neurun.testing.families.registry import draws


@draws(ops.Relu)
def unary(d: Draw) -> Operand:
    return d.apply(d.input(d.shape()), like=d.like())


@draws(ops.Add, weight=2)
def arithmetic(d: Draw) -> Operand:
    shape = d.shape()
    a, b = d.input(d.thinned(shape)), d.either()(d.thinned(shape))
    return d.apply(*d.pick((a, b), (b, a)), like=d.like(reach=6), activation=d.activation())
