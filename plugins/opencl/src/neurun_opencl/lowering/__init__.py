"""From a region's nodes to a list of kernels: what is fused, where tensors live, what runs them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from neurun.ir import Node, Op, ops
from neurun.plugin import Chain, Region, Strided, WeightStore, Work, fuse, with_strided_ops
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.tuning import Tuning
from neurun_opencl.lowering import (
    custom,
    elementwise,
    exact,
    fourier,
    layers,
    limits,
    movement,
    recurrent,
    reductions,
)
from neurun_opencl.lowering.schedule import Schedule

_MAX_LINKS = 8


class Rule(NamedTuple):
    lower: Callable[[Schedule, Any], None]
    reject: Callable[[Any], str | None]
    has_epilogue: bool = True


_ELEMENTWISE = Rule(elementwise.lower, elementwise.reject)


def _moving(lower: Callable[[Schedule, Any], None]) -> Rule:
    return Rule(lower, movement.reject, has_epilogue=False)


# A rule serves the subclasses of its op too.
RULES: dict[type[Op], Rule] = {
    **dict.fromkeys([ops.Cast, ops.Dequantize, ops.Elementwise, ops.Quantize], _ELEMENTWISE),
    ops.Select: Rule(elementwise.lower_select, elementwise.reject_select),
    ops.BatchMatMul: Rule(layers.lower_batch_matmul, layers.reject),
    ops.Conv2D: Rule(layers.lower_conv, layers.reject),
    ops.Conv3D: Rule(layers.lower_conv, layers.reject),
    ops.Conv3DTranspose: Rule(layers.lower_transposed, layers.reject),
    ops.DepthwiseConv2D: Rule(layers.lower_depthwise, layers.reject),
    ops.FullyConnected: Rule(layers.lower_fully_connected, layers.reject),
    ops.TransposeConv: Rule(layers.lower_transposed, layers.reject),
    ops.ArgReduce: Rule(reductions.lower_arg, reductions.reject_arg, has_epilogue=False),
    ops.L2Normalization: Rule(reductions.lower_normalization, reductions.reject_normalization),
    ops.LogSoftmax: Rule(reductions.lower_normalization, reductions.reject_normalization),
    ops.Pool2D: Rule(reductions.lower_pool, limits.reject_unless_real),
    **dict.fromkeys(
        [ops.Mean, ops.ReduceMax, ops.ReduceMin, ops.ReduceProd, ops.Sum],
        Rule(reductions.lower_reduce, reductions.reject_reduce),
    ),
    ops.ResizeBilinear: Rule(reductions.lower_bilinear, limits.reject_unless_real),
    ops.Softmax: Rule(reductions.lower_normalization, reductions.reject_normalization),
    ops.UnidirectionalSequenceLSTM: Rule(
        recurrent.lower_lstm, recurrent.reject_lstm, has_epilogue=False
    ),
    ops.SVDF: Rule(recurrent.lower_svdf, recurrent.reject_svdf, has_epilogue=False),
    ops.ComplexAbs: Rule(fourier.lower_abs, fourier.reject_part),
    ops.ComplexPart: Rule(fourier.lower_part, fourier.reject_part, has_epilogue=False),
    ops.Rfft2D: Rule(fourier.lower_rfft, fourier.reject_rfft, has_epilogue=False),
    ops.BatchToSpaceND: _moving(movement.lower_batch_to_space),
    ops.Concat: _moving(movement.lower_join),
    ops.Gather: _moving(movement.lower_gather),
    ops.GatherNd: _moving(movement.lower_gather),
    ops.Identity: _moving(movement.lower_reshape),
    ops.MirrorPad: _moving(movement.lower_rearranging),
    ops.Pack: _moving(movement.lower_join),
    ops.Reshaping: _moving(movement.lower_reshape),
    ops.ResizeNearestNeighbor: _moving(movement.lower_rearranging),
    ops.SpaceToBatchND: _moving(movement.lower_space_to_batch),
    ops.Spreading: _moving(movement.lower_spreading),
    ops.View: _moving(movement.lower_strided),
    Strided: _moving(movement.lower_strided),
    ops.Custom: Rule(custom.lower, custom.reject, has_epilogue=False),
}

# These take the place of the rules above, where `exact.applies`.
_EXACT_RULES: dict[type[Op], Rule] = {
    **dict.fromkeys(
        [ops.Conv2D, ops.DepthwiseConv2D, ops.FullyConnected],
        Rule(exact.lower_layer, exact.reject_layer, has_epilogue=False),
    ),
    ops.AvgPool2D: Rule(exact.lower_average_pool, exact.reject_average_pool, has_epilogue=False),
    ops.MaxPool2D: Rule(reductions.lower_pool, exact.reject_max_pool, has_epilogue=False),
    ops.Quantize: Rule(exact.lower_quantize, exact.reject_quantize, has_epilogue=False),
    ops.Softmax: Rule(exact.lower_softmax, exact.reject_softmax, has_epilogue=False),
}


def rule_for(op: type[Op]) -> Rule | None:
    return next((RULES[base] for base in op.__mro__ if base in RULES), None)


def rejection(node: Node) -> str | None:
    if rule_for(type(node.op)) is None:
        return f"it has no {node.op.name}"
    return limits.reject_sizes(node) or _rule(node).reject(node)


@np.errstate(all="ignore")  # a weight may be NaN or infinite
def lower(region: Region, tuning: Tuning, weights: WeightStore) -> list[Kernel]:
    region = with_strided_ops(region)
    schedule = Schedule(region, tuning, weights)
    for chain in fuse(region, _can_link):
        schedule.chain, first = chain, len(schedule.kernels)
        _rule(chain.head).lower(schedule, chain.head)
        work = Work.of([chain.head, *chain.links])
        for kernel in reversed(schedule.kernels[first:]):  # only the last counts the chain's work
            kernel.work, work = work, work._replace(multiply_adds=0, nbytes=0)
    return schedule.kernels


def _rule(node: Node) -> Rule:
    if type(node.op) in _EXACT_RULES and exact.applies(node):
        return _EXACT_RULES[type(node.op)]
    rule = rule_for(type(node.op))
    assert rule is not None
    return rule


def _can_link(chain: Chain, node: Node) -> bool:
    return (
        _rule(node) is _ELEMENTWISE
        and _rule(chain.head).has_epilogue
        and len(chain.links) < _MAX_LINKS
    )
