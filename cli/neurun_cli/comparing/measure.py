"""How far apart two tensors are, and how far apart rounding can put them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from neurun import OperandInfo
from neurun.ir import Array, Node, Operand, ops

Unit = Literal["steps", "relative", "values"]

# An op that rounds inside itself passes a step on to its later parts, which may widen it.
_INNER_ROUNDING = 0.05
_HALF_FLOAT_ERROR = 1e-2
_FEW_VALUES = 16
_CANCELLED_SHARE = 1e-2
_SUMS = (ops.FullyConnected, ops.BatchMatMul, ops.Convolution, ops.Reduce)


@dataclass(frozen=True)
class Difference:
    size: float = 0  # in the tensor's unit; infinite if no number can say it
    where: str = ""  # the worst value, in words


def unit(info: OperandInfo) -> Unit:
    """Steps of its scale, a share of its largest value, or the count of values that differ."""
    if info.dtype.kind in "fcV":
        return "relative"
    return "steps" if info.quantization else "values"


@np.errstate(all="ignore")
def difference(info: OperandInfo, actual: Array, expected: Array, scale: float) -> Difference:
    """A float's is a share of its largest value, or of `scale` if that is larger."""
    if actual.shape != expected.shape:
        return Difference(math.inf, f"shape {list(actual.shape)}, not {list(expected.shape)}")
    unequal = np.asarray(actual != expected)
    if not unequal.any():
        return Difference()
    if unit(info) == "values":
        gaps, size = unequal, float(unequal.sum())
    else:
        ours, theirs = _wide(actual), _wide(expected)
        unequal = unequal & ~(np.isnan(ours) & np.isnan(theirs))
        gaps = np.where(unequal, np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf), 0)
        size = float(gaps.max())
        if unit(info) == "relative" and 0 < size < math.inf:
            size /= max(_largest(ours), _largest(theirs), scale)
    index = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return Difference(size, f"{actual[index]!s} at {list(index)}, not {expected[index]!s}")


def least_scale(node: Node, tensors: Mapping[Operand, Array]) -> float:
    """Sums whose terms cancel still have those terms' rounding errors. A few may by chance."""
    if not (isinstance(node.op, _SUMS) and node.data in tensors) or node.outputs[0].is_quantized:
        return 0
    share = 1 if np.size(tensors.get(node.outputs[0], ())) < _FEW_VALUES else _CANCELLED_SHARE
    return share * _largest(_wide(node.data.info.dequantize(tensors[node.data])))


@dataclass(frozen=True)
class Tolerance:
    steps: int
    relative: float

    def limit(self, info: OperandInfo, expected: Array, rounds_inside: bool) -> float:
        if unit(info) == "values":
            return 0
        share = _INNER_ROUNDING if rounds_inside and self.steps else 0
        if unit(info) == "relative":
            return max(self.relative, share, _HALF_FLOAT_ERROR * (info.dtype.itemsize == 2))
        if not (info.quantization and self.steps):
            return 0
        spread = _largest(_wide(expected) - info.quantization.zero_points[0])
        return max(self.steps, round(max(share, self.relative) * spread))


def rounds_inside(node: Node) -> bool:
    """Whether it may quantise values that it then computes with."""
    if isinstance(node.op, ops.ControlFlow):
        inner = [x for graph in node.op.subgraphs.values() for x in graph.nodes]
        return any(map(quantizes, inner))
    return _is_hybrid(node) or (isinstance(node.op, ops.Recurrent) and quantizes(node))


def quantizes(node: Node) -> bool:
    if isinstance(node.op, ops.ControlFlow):
        return rounds_inside(node)
    return _is_hybrid(node) or any(x.is_quantized for x in node.outputs)


def _is_hybrid(node: Node) -> bool:
    return len(node.inputs) > node.op.data_input and node.type == "hybrid"


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _largest(values: Array) -> float:
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))
