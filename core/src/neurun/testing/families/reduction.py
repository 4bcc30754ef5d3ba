"""Ops that combine the values along axes or under windows."""

import numpy as np

from neurun.ir import Operand, ops
from neurun.testing.draw import Draw
from neurun.testing.families import windows
from neurun.testing.families.registry import draws
from neurun.testing.values import dtype_of


@draws(ops.MaxPool2D, ops.AvgPool2D, ops.L2Pool2D, weight=2)
def pool(d: Draw) -> Operand:
    kernel, window = windows.kernel(d), windows.window(d, dilated=False)
    x = d.input(windows.image(d, window, kernel, d.channels()))
    return d.apply(x, kernel=kernel, window=window, activation=d.activation())


@draws(ops.Softmax)
def softmax(d: Draw) -> Operand:
    like = d.coded(d.type, 2**-15)
    if d.type in ("qint8", "quint8"):
        like = d.coded(d.type, 1 / 256, np.iinfo(dtype_of(d.type)).min)
    return d.apply(d.input(d.shape(1)), like=like, beta=d.pick(1.0, 1.0, 0.25, 4.0))
