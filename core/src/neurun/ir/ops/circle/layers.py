"""Normalisations and rotary embedding. Each is a composition of built-in ops."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from neurun.errors import ModelError
from neurun.ir.activation import Activation
from neurun.ir.builder import GraphBuilder
from neurun.ir.graph import Graph, Node, Op
from neurun.ir.operand import ABSENT, Operand, Shape
from neurun.ir.ops.checks import require_same_dtype
from neurun.ir.ops.elementwise import Add, Cast, Mul, Rsqrt, Sub
from neurun.ir.ops.linear import Dequantize, Quantize
from neurun.ir.ops.movement import Gather, Reshape
from neurun.ir.ops.reduction import Mean


class _Formula(Op):
    """Keeps its input's shape. Quantised and 16-bit tensors are computed in float32."""

    @abstractmethod
    def _check(self, node: Node) -> None: ...

    @abstractmethod
    def _write(self, graph: GraphBuilder, *inputs: Operand) -> Operand: ...

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(*(_real(x) for x in (*node.inputs, node.output) if x is not ABSENT))
        self._check(node)
        return [node.data.shape]

    def expand(self, node: Node) -> Graph:
        self.output_shapes(node)
        graph = GraphBuilder(node.inputs)
        result = self._write(graph, *(_converted(graph, x, _real(x)) for x in node.inputs))
        return graph.finish(_converted(graph, result, node.output))


@dataclass(frozen=True)
class InstanceNorm(_Formula):
    """Inputs are (data, gamma, beta). Data is [batch, height, width, channels], or of rank 3,
    [batch, channels, length].
    """

    builtin = "INSTANCE_NORM"
    required_inputs = 3

    epsilon: float = 0.0  # 0 stands for 1e-5
    activation: Activation = Activation.NONE

    def _check(self, node: Node) -> None:
        shape = node.data.shape
        if len(shape) not in (3, 4):
            raise ModelError(f"tensor {node.data} must have rank 3 or 4")
        _check_normalization(node, channels=shape[3 if len(shape) == 4 else 1])

    def _write(self, graph: GraphBuilder, *inputs: Operand) -> Operand:
        x, gamma, beta = inputs
        axes, per_channel = ([1, 2], [-1]) if len(x.shape) == 4 else ([2], [-1, 1])
        gamma, beta = (_reshaped(graph, p, per_channel) for p in (gamma, beta))
        centered = graph.apply(Sub(), x, _mean(graph, x, axes))
        gain = graph.apply(Mul(), _inverse_rms(graph, centered, axes, self.epsilon or 1e-5), gamma)
        return graph.apply(
            Add(activation=self.activation), graph.apply(Mul(), centered, gain), beta
        )


@dataclass(frozen=True)
class RmsNorm(_Formula):
    """Along the last axis. Inputs are (data, gamma), and in early files also beta."""

    builtin = "RMS_NORM"
    required_inputs = 2
    optional_inputs = 1

    epsilon: float = 0.0  # 0 stands for 1e-6

    def _check(self, node: Node) -> None:
        if not node.data.shape:
            raise ModelError(f"tensor {node.data} must have an axis")
        _check_normalization(node, channels=node.data.shape[-1])

    def _write(self, graph: GraphBuilder, *inputs: Operand) -> Operand:
        x, *parameters = (x for x in inputs if x is not ABSENT)
        result = graph.apply(Mul(), x, _inverse_rms(graph, x, [-1], self.epsilon or 1e-6))
        for op, parameter in zip([Mul(), Add()], parameters, strict=False):
            result = graph.apply(op, result, _reshaped(graph, parameter, [-1]))
        return result


class RoPEMode(Enum):
    GPT_NEOX = 0  # pairs each value with the one half a row away
    GPT_J = 1  # pairs neighbours


@dataclass(frozen=True)
class RoPE(_Formula):
    """Rotates pairs along the last axis. Inputs are (data, sines, cosines), which broadcast."""

    builtin = "ROPE"
    required_inputs = 3

    mode: RoPEMode = RoPEMode.GPT_NEOX

    def _check(self, node: Node) -> None:
        shape = node.data.shape
        if not shape or shape[-1] % 2:
            raise ModelError(f"the last axis of {node.data} must have an even size")
        for table in node.inputs[1:]:
            sizes = zip(table.shape[::-1], shape[::-1], strict=False)
            broadcasts = len(table.shape) <= len(shape) and all(a in (1, b) for a, b in sizes)
            if not broadcasts or table.shape[-1:] != shape[-1:]:
                raise ModelError(f"table {table} does not suit {node.data}")

    def _write(self, graph: GraphBuilder, *inputs: Operand) -> Operand:
        x, sines, cosines = inputs
        places = np.arange(width := x.shape[-1])
        partners = places ^ 1 if self.mode is RoPEMode.GPT_J else np.roll(places, width // 2)
        swapped = graph.apply(Gather(axis=len(x.shape) - 1), x, graph.constant(partners, np.int32))
        signed = graph.apply(Mul(), sines, graph.constant(np.sign(places - partners), x.dtype))
        terms = graph.apply(Mul(), x, cosines), graph.apply(Mul(), swapped, signed)
        return graph.apply(Add(), *terms)


def _real(operand: Operand) -> Operand:
    if not (operand.is_quantized or operand.dtype.name in ("float16", "bfloat16")):
        return operand
    return Operand(replace(operand.info, dtype=np.dtype(np.float32), quantization=None))


def _converted(graph: GraphBuilder, x: Operand, like: Operand) -> Operand:
    if x.is_coded_like(like):
        return x
    op = Dequantize() if x.is_quantized else Quantize() if like.is_quantized else Cast()
    return graph.apply(op, x, like=like)


def _check_normalization(node: Node, channels: int) -> None:
    if _real(node.data).dtype.kind != "f":
        raise ModelError(f"tensor {node.data} must hold floats, or be quantised")
    for parameter in node.inputs[1:]:
        if parameter is not ABSENT and parameter.info.size not in (1, channels):
            raise ModelError(f"tensor {parameter} must have 1 or {channels} values")


def _reshaped(graph: GraphBuilder, x: Operand, shape: list[int]) -> Operand:
    if len(x.shape) == len(shape) == 1:
        return x
    return graph.apply(Reshape(), x, graph.constant(shape, np.int32))


def _mean(graph: GraphBuilder, x: Operand, axes: list[int]) -> Operand:
    return graph.apply(Mean(keep_dims=True), x, graph.constant(axes, np.int32))


def _inverse_rms(graph: GraphBuilder, x: Operand, axes: list[int], epsilon: float) -> Operand:
    power = _mean(graph, graph.apply(Mul(), x, x), axes)
    return graph.apply(Rsqrt(), graph.apply(Add(), power, graph.constant(epsilon, x.dtype)))
