"""Chains of elementwise ops on real numbers, plain integers and truth values."""

from functools import cache

import numpy as np

from neurun.ir import GraphBuilder, Node, Op, Operand, ops
from neurun.plugin import WeightStore
from neurun_cpu.kernels import table
from neurun_cpu.kernels.elementwise import elementwise
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.formulas import instruction_count
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.view import View
from neurun_cpu.lowering.homes import Home
from neurun_cpu.lowering.registry import (
    FLOAT,
    INDICES,
    MOVABLE,
    PLAIN,
    REALS,
    Types,
    is_storable,
    keeps_type,
    lowers,
    rewrites,
)
from neurun_cpu.lowering.schedule import Schedule

_TABLE_FROM_SIZE, _TABLE_FROM_INSTRUCTIONS = 1024, 24
_MOST_TERMS = 64  # of a sum, which is one formula; LLVM takes time in the square of its length
_DIVISIONS = ops.Div, ops.FloorDiv, ops.FloorMod
_CHOICES = ops.Extremum, ops.SelectV2  # of one of their inputs


@cache
@np.errstate(all="ignore")  # an op's default options may make no sense
def _types(op: type[Op]) -> Types:
    assert issubclass(op, ops.Elementwise)
    types: Types = frozenset()
    has_formula = instruction_count(op(), op.required_inputs) is not None
    if "f" in op.kinds and has_formula and op is not ops.FloorDiv:  # which takes float64
        types |= REALS if op in ops.ROUNDED_FORMULAS or issubclass(op, _CHOICES) else FLOAT
    if "i" in op.kinds and (has_formula or issubclass(op, _DIVISIONS)):
        types |= INDICES
    if issubclass(op, ops.Bitwise | ops.SelectV2):
        types |= {"bool"}
    return types


def _has_plain_operands(node: Node) -> bool:
    values = node.inputs[isinstance(node.op, ops.SelectV2) :]
    if len(values) > _MOST_TERMS:
        return False
    if not all(is_storable(x) and x.type == node.data.type for x in values):
        return False
    if isinstance(node.op, _CHOICES):
        return all(x.is_coded_like(node.output) for x in values)
    if isinstance(node.op, _DIVISIONS) and node.type in INDICES:
        return values[1].is_constant and bool(values[1].constant.min() > 0)
    return isinstance(node.op, ops.Comparison) or keeps_type(node)


@lowers(ops.Elementwise, types=_types, accepts=_has_plain_operands, has_epilogue=True)
@lowers(ops.Cast, types=PLAIN, accepts=lambda node: node.output.type in PLAIN, has_epilogue=True)
@lowers(
    ops.Quantize,
    ops.Dequantize,
    types=REALS,
    accepts=lambda node: node.output.type in REALS,
    has_epilogue=True,
)
def lower_elementwise(schedule: Schedule, node: Node) -> None:
    source = schedule.view(node.inputs[0]).broadcast_to(node.output.shape)
    epilogue = schedule.epilogue(first=Rounding(None))
    if schedule.target.byte_shuffle and _suits_a_table(source, epilogue):
        _lower_through_table(schedule, source, epilogue)
    else:
        schedule.write(elementwise(schedule.target, source, epilogue))


def _suits_a_table(source: View, epilogue: Epilogue) -> bool:
    """Whether it is a costly function from one level to another."""
    destination, *others = epilogue.views
    return (
        (source.coding is not None or source.dtype == np.uint8)
        and destination.coding is not None
        and all(view == source or not any(view.strides) for view in others)
        and source.size >= _TABLE_FROM_SIZE
        and epilogue.instructions >= _TABLE_FROM_INSTRUCTIONS
    )


def _lower_through_table(schedule: Schedule, source: View, epilogue: Epilogue) -> None:
    """The usual kernel fills the table, so the results are the same."""
    target, destination = schedule.target, epilogue.destination
    ramp = View.of_constant(np.arange(256, dtype=np.uint8), source.coding)
    levels = Home.new(ramp.shape, ramp.dtype, destination.coding).view
    views = [ramp if x == source else x.restrided(ramp.shape, [0]) for x in epilogue.views[1:]]
    schedule.steps.append([elementwise(target, ramp, epilogue.with_views([levels, *views]))])
    schedule.steps.append([table.take_differences(target, levels)])
    schedule.write(table.look_up(target, source, levels, destination))


@rewrites(ops.Cast, ops.Identity, types=MOVABLE, accepts=keeps_type)
def same_bytes(graph: GraphBuilder, node: Node, _: WeightStore) -> Operand:
    return graph.apply(ops.Reshape(node.output.shape), node.data)


def _selects_alike(node: Node) -> bool:
    return all(x.is_coded_like(node.output) for x in node.inputs[1:])


@rewrites(ops.Select, types=REALS | INDICES | {"bool"}, accepts=_selects_alike)
def select(graph: GraphBuilder, node: Node, _: WeightStore) -> Operand:
    condition, rank = node.inputs[0], len(node.output.shape)
    if condition.shape != node.output.shape:
        by_row = (*condition.shape, *[1] * rank)[:rank]
        condition = graph.apply(ops.Reshape(by_row), condition)
    return graph.apply(ops.SelectV2(), condition, *node.inputs[1:])


def _is_small_power(node: Node) -> bool:
    exponent = node.inputs[1]
    is_one_number = exponent.is_constant and exponent.info.size == 1
    return (
        is_one_number
        and exponent.constant.item() in (2, 3)
        and node.data.shape == node.output.shape
    )


@rewrites(ops.Pow, types=FLOAT, accepts=_is_small_power)
def small_power(graph: GraphBuilder, node: Node, _: WeightStore) -> Operand:
    square = graph.apply(ops.Square(), node.data)
    return (
        square if node.inputs[1].constant.item() == 2 else graph.apply(ops.Mul(), square, node.data)
    )
