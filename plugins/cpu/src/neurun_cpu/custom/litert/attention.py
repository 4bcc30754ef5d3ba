"""The ops of LiteRT's language models. Tensors are [batch, tokens, heads, features]."""

from dataclasses import dataclass

import numpy as np

from neurun import InputError, ModelError
from neurun.ir import Array, GraphBuilder, Operand, Shape, ops
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import Composition, CustomOp, require_shape


@dataclass(frozen=True)
class Attention(Composition):
    """Scaled dot-product attention. Neighbouring heads may share their keys and values."""

    signatures = (
        "float32 float32 float32 -> float32",
        "float32 float32 float32 float32 -> float32",
    )

    scale: float = 0.0  # 0 stands for 1 / sqrt(features)
    logit_cap: float = 0.0

    def compose(
        self,
        graph: GraphBuilder,
        queries: Operand,
        keys: Operand,
        values: Operand,
        mask: Operand | None = None,
    ) -> Operand:
        def swapped(x: Operand) -> Operand:
            return graph.apply(ops.Transpose(), x, graph.constant([0, 2, 1, 3], np.int32))

        def by_heads(x: Operand, count: int) -> Operand:
            return graph.apply(ops.Reshape((batch, count, -1, x.shape[3])), x)

        def times(x: Operand, factor: float) -> Operand:
            return graph.apply(ops.Mul(), x, graph.constant(factor, np.float32))

        batch, _, heads, features = require_shape(queries, None, None, None, None)
        _, tokens, groups, _ = require_shape(keys, batch, None, None, features)
        require_shape(values, batch, tokens, groups, None)
        if not keys.info.size or heads % groups:
            raise ModelError(f"the heads of {queries} cannot share those of {keys} equally")
        queries = times(swapped(queries), self.scale if self.scale > 0 else features**-0.5)
        logits = graph.apply(ops.BatchMatMul(adj_y=True), by_heads(queries, groups), swapped(keys))
        logits = by_heads(logits, heads)
        if self.logit_cap > 0:
            logits = graph.apply(ops.Tanh(), times(logits, 1 / self.logit_cap))
            logits = times(logits, self.logit_cap)
        if mask:
            logits = graph.apply(ops.Add(), logits, mask)
        weights = by_heads(graph.apply(ops.Softmax(), logits), groups)
        return swapped(by_heads(graph.apply(ops.BatchMatMul(), weights, swapped(values)), heads))


class UpdateExternalKvCache(CustomOp):
    """Writes new tokens into the caches. A position below the one before it ends the list."""

    signatures = ("float32 float32 int32 float32 float32 -> float32 float32",)

    def output_shapes(
        self, keys: Operand, values: Operand, positions: Operand, *news: Operand
    ) -> list[Shape]:
        _, _, heads, features = require_shape(keys, 1, None, None, None)
        (count,) = require_shape(positions, None)
        for new in news:
            require_shape(new, 1, count, heads, features)
        return [require_shape(values, *keys.shape)] * 2

    def compute(
        self, node: CustomNode, keys: Array, values: Array, positions: Array, *news: Array
    ) -> tuple[Array, ...]:
        positions = positions[np.logical_and.accumulate(np.diff(positions, prepend=-1) >= 0)]
        if (outside := positions[(positions < 0) | (positions >= keys.shape[1])]).size:
            raise InputError(f"position {outside[0]} is outside a cache of {keys.shape[1]}")
        caches = keys.copy(), values.copy()
        for cache, new in zip(caches, news, strict=True):
            cache[:, positions] = new[:, : len(positions)]
        return caches
