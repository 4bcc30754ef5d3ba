"""A transposed convolution from before the built-in op had a bias."""

from dataclasses import dataclass

import numpy as np

from neurun.ir import GraphBuilder, Operand, Padding, Window, ops
from neurun_cpu.custom.definition import Composition, CustomOp, require_shape
from neurun_cpu.custom.mediapipe.pooling import PADDINGS, PaddingCode
from neurun_cpu.custom.options import Positive, from_options, struct_options


@dataclass(frozen=True)
class TransposeConvBias(Composition):
    signatures = ("float32 float32 float32 -> float32",)

    padding: PaddingCode
    stride_width: Positive
    stride_height: Positive

    @classmethod
    def parse(cls, op: ops.Custom) -> CustomOp:
        return from_options(cls, struct_options(op.userdata, *cls.__match_args__))

    def compose(
        self, graph: GraphBuilder, image: Operand, weights: Operand, bias: Operand
    ) -> Operand:
        batch, height, width, depth = require_shape(image, None, None, None, None)
        units, rows, columns, _ = require_shape(weights, None, None, None, depth)
        height = self._grown(height, rows, self.stride_height)
        width = self._grown(width, columns, self.stride_width)
        shape = graph.constant([batch, height, width, units], np.int64)
        window = Window((self.stride_height, self.stride_width), padding=PADDINGS[self.padding])
        return graph.apply(ops.TransposeConv(window), shape, weights, image, bias)

    def _grown(self, size: int, kernel: int, stride: int) -> int:
        same = PADDINGS[self.padding] is Padding.SAME
        return size * stride if same else (size - 1) * stride + kernel
