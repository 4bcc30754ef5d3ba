"""Products of matrices."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurun.errors import ModelError, UnsupportedError
from neurun.ir.activation import Activation
from neurun.ir.flexbuffer import decoded_map
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_rank
from neurun.ir.ops.linear.weights import count_units

__all__ = ["BatchMatMul", "FullyConnected", "Microscaling"]

_WEIGHT_OFFSETS = {"int2_fp32_int4_e8m0_drq": 0.0, "cint2_fp32_int4_e8m0_drq": 0.5}


class Microscaling(NamedTuple):
    """Float data is rounded to 4 bits, with a power of two as the scale of each 32 values."""

    reach: float  # the most steps that the largest of those values may be from zero
    weight_offset: float  # added to each stored weight


@dataclass(frozen=True)
class FullyConnected(Op):
    """Inputs are (data, weights of [units, depth], optional bias). Data is rows of `depth` values.

    With a `weights_format` of 1, the weights are shuffled into tiles of 4 by 16, and there is a
    second output: a workspace of the data's shape, which holds no result.
    """

    builtin = "FULLY_CONNECTED"
    required_inputs = 2
    optional_inputs = 1
    output_count = None

    activation: Activation = Activation.NONE
    keep_dims: bool = False
    flattens: bool = False  # rows need not be the input's last axis
    weights_format: int = 0
    asymmetric_quantize_inputs: bool = False
    quant_spec: bytes = b""  # a FlexBuffers map that names other arithmetic than the usual

    @cached_property
    def microscaling(self) -> Microscaling | None:
        if not self.quant_spec:
            return None
        entries = decoded_map(self.quant_spec)
        name, dilation = entries.get("spec"), entries.get("act_dilation")
        if isinstance(name, str) and name not in _WEIGHT_OFFSETS:
            raise UnsupportedError(f"it has the unknown quant_spec {name!r}")
        if not (isinstance(name, str) and isinstance(dilation, int | float)):
            raise ModelError("its quant_spec lacks a spec or an act_dilation")
        if not 0 <= dilation < math.inf:
            raise ModelError(f"its quant_spec cannot have an act_dilation of {dilation}")
        return Microscaling(7 + dilation, _WEIGHT_OFFSETS[name])

    def multiply_adds(self, node: Node) -> int:
        return node.outputs[0].info.size * node.inputs[1].shape[1]

    def output_shapes(self, node: Node) -> list[Shape]:
        data, weights = node.inputs[:2]
        require_rank(weights, 2)
        self._check_format(node)
        units, depth = count_units(node, axis=0), weights.shape[1]
        if self.flattens and depth and not self.keep_dims:
            fits, count = data.info.size % depth == 0, data.info.size // depth
        else:
            fits, count = data.shape[-1:] == (depth,), math.prod(data.shape[:-1])
        if not fits:
            raise ModelError(f"its weights take rows of {depth} values, not {list(data.shape)}")
        rows = data.shape[:-1] if self.keep_dims else (count,)
        return [(*rows, units), *[data.shape] * self.weights_format]

    def _check_format(self, node: Node) -> None:
        weights = node.inputs[1]
        if self.weights_format not in (0, 1):
            raise UnsupportedError(f"its weights have the unknown format {self.weights_format}")
        if len(node.outputs) != 1 + self.weights_format:
            raise ModelError(f"it cannot have {len(node.outputs)} outputs")
        tiled = weights.dtype == np.uint8 and weights.shape[0] % 4 == weights.shape[1] % 16 == 0
        if self.weights_format and not tiled:
            raise ModelError(f"shuffled weights {weights} must be uint8, in tiles of 4 by 16")
        if self.microscaling:
            coding = weights.quantization
            if node.data.is_quantized or coding.bits != 2 or coding.blocks or weights.shape[1] % 32:
                raise ModelError(
                    "its quant_spec needs float data, and 2-bit weights with a depth that 32 "
                    f"divides, not {node.data} and {weights}"
                )


@dataclass(frozen=True)
class BatchMatMul(Op):
    """x @ y, where `adj_x` and `adj_y` first swap the last two axes. The others broadcast."""

    builtin = "BATCH_MATMUL"
    required_inputs = 2

    adj_x: bool = False
    adj_y: bool = False
    asymmetric_quantize_inputs: bool = False

    def multiply_adds(self, node: Node) -> int:
        return node.output.info.size * node.data.shape[-2 if self.adj_x else -1]

    def output_shapes(self, node: Node) -> list[Shape]:
        x, y = node.inputs
        if min(len(x.shape), len(y.shape)) < 2:
            raise ModelError(f"tensors {x} and {y} must have at least two axes each")
        rows, depth = x.shape[-2:][:: -1 if self.adj_x else 1]
        if depth != y.shape[-1 if self.adj_y else -2]:
            raise ModelError(f"tensors {x} and {y} differ along the axes that it multiplies")
        try:
            batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        except ValueError:
            raise ModelError(f"the batches of tensors {x} and {y} do not broadcast") from None
        return [(*batch, rows, count_units(node, axis=len(y.shape) - 1 - self.adj_y))]
