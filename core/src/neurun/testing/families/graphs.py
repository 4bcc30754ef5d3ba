"""Graphs of several ops: where fusion, the borders of regions and reused memory can go wrong."""

from collections.abc import Callable
from dataclasses import replace

from numpy.typing import ArrayLike

from neurun.ir import Op, Operand, Padding, ops
from neurun.testing.draw import CHANNELS, Draw, Theme
from neurun.testing.families import windows
from neurun.testing.families.registry import GRAPHS, draws
from neurun.testing.values import normal


class _Network:
    """Each layer takes an NHWC tensor and gives one. None has a threshold that rounding can tip."""

    def __init__(self, d: Draw) -> None:
        self.d, self.apply = d, d.graph.apply
        shape = (d.integer(1, 2), *d.integers(2, 2, 8), d.pick(*CHANNELS[:11]))
        self.tensors = [d.input(shape, values=normal()) for _ in range(d.integer(1, 2))]

    def grow(self) -> None:
        d = self.d
        layers: list[Callable[[Operand], Operand]] = [self.combine, self.activate] * 3
        layers += [self.convolve, self.convolve, self.pool, self.dense, self.join, self.move]
        layers += [self.gate]
        x = d.pick(self.tensors[-1], self.tensors[-1], d.pick(*self.tensors))
        self.tensors.append(d.pick(*layers)(x))

    def combine(self, x: Operand) -> Operand:
        d = self.d
        alike = d.pick(*(other for other in self.tensors if other.shape == x.shape))
        other = alike if d.flag(0.7) else d.constant(d.thinned(x.shape), values=normal())
        fused = d.pick(ops.Add, ops.Add, ops.Sub, ops.Mul)(activation=d.activation())
        op: Op = d.pick(fused, fused, fused, d.pick(ops.Maximum(), ops.Minimum()))
        return self.apply(op, *d.shuffled([x, other]))

    def activate(self, x: Operand) -> Operand:
        kinds = ops.Relu, ops.Relu, ops.Relu6, ops.Tanh, ops.Logistic, ops.HardSwish, ops.Abs
        return self.apply(self.d.pick(*kinds, ops.Neg, ops.Softmax)(), x)

    def convolve(self, x: Operand) -> Operand:
        d, depth = self.d, x.shape[3]
        kernel, window = windows.kernel(d), replace(windows.window(d), padding=Padding.SAME)
        kind: type[ops.Convolution] = d.pick(ops.Conv2D, ops.Conv2D, ops.DepthwiseConv2D)
        units = d.pick(depth, *CHANNELS[:11]) if kind is ops.Conv2D else depth
        shape = (units, *kernel, depth) if kind is ops.Conv2D else (1, *kernel, depth)
        weights = d.constant(shape, values=normal((shape[0] * kernel[0] * kernel[1]) ** -0.5))
        bias = d.constant([units], values=normal())
        return self.apply(kind(window, d.activation()), x, weights, bias)

    def pool(self, x: Operand) -> Operand:
        window = replace(windows.window(self.d, dilated=False), padding=Padding.SAME)
        kind = self.d.pick(ops.MaxPool2D, ops.AvgPool2D)
        return self.apply(kind(windows.kernel(self.d), window), x)

    def dense(self, x: Operand) -> Operand:
        shape = (self.d.pick(*CHANNELS[:11]), x.shape[3])
        weights = self.d.constant(shape, values=normal(shape[1] ** -0.5))
        return self.apply(ops.FullyConnected(keep_dims=True), x, weights)

    def join(self, x: Operand) -> Operand:
        other = self.d.pick(*(y for y in self.tensors if y.shape[:3] == x.shape[:3]))
        return self.apply(ops.Concat(axis=3), x, other)

    def move(self, x: Operand) -> Operand:
        d, (batch, height, width, depth) = self.d, x.shape
        moves: list[tuple[Op, ArrayLike]] = [
            (ops.Reshape(), [batch, width, height, depth]),
            (ops.Transpose(), [0, *d.shuffled([1, 2, 3])]),
            (ops.Pad(), [(0, 0), d.integers(2, 0, 2), d.integers(2, 0, 2), (0, d.pick(0, 0, 3))]),
        ]
        op, setting = d.pick(*moves)
        return self.apply(op, x, setting)

    def gate(self, x: Operand) -> Operand:
        return self.apply(ops.Mul(), x, self.apply(ops.Mean(keep_dims=True), x, [1, 2]))


@draws(Op, name=GRAPHS, types=["float32"], weight=3)
def network(d: Draw) -> list[Operand]:
    net = _Network(d)
    count = len(net.tensors)
    for _ in range(d.integer(3, 10)):
        net.grow()
    read = d.graph.finish().readers()
    outputs = [x for x in net.tensors[count:] if x not in read or d.flag(0.2)]
    if d.theme is Theme.RUN_TIME:  # ops that can be placed only once a run has found their shapes
        rows = net.apply(ops.Reshape(), outputs[-1], d.setting([-1, outputs[-1].shape[3]]))
        outputs.append(net.apply(ops.Add(), net.activate(rows), rows))
    return outputs
