"""Brings a layer's data, weights, scales and bias into the forms that its kernels take."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from neurun.ir import Array, Node, ops
from neurun.plugin import dense_strides
from neurun_opencl.codegen.view import Buffer, View
from neurun_opencl.kernels.epilogue import Epilogue
from neurun_opencl.kernels.matmul import pack
from neurun_opencl.kernels.product import Panels
from neurun_opencl.kernels.reductions import dynamic_range
from neurun_opencl.lowering.schedule import Schedule


def layer_input(
    schedule: Schedule, node: Node, data: View, row_axes: int, asymmetric: bool
) -> tuple[View, Epilogue]:
    """The data as plain floats, and the epilogue that makes real numbers of its sums.

    In dynamic range, each row of the last `row_axes` axes is quantised by itself.
    """
    weights, bias, epilogue = node.inputs[1], ops.bias_of(node), schedule.epilogue()
    shape = epilogue.destination.shape
    scales = weights.quantization.arrays[0].astype(np.float64) if weights.is_quantized else None
    factors = []
    if node.type == "hybrid":
        steps, ranges = View.new(data.shape), View.new((*data.shape[:-row_axes], *[1] * row_axes))
        schedule.add(dynamic_range(schedule.tuning, data, row_axes, asymmetric, steps, ranges))
        data, factors = steps, [ranges]
    elif not data.is_plain_float or data.strides[-1] != 1:
        data = schedule.copied(data)
    if scales is not None:
        scales = scales * (data.coding.scale if data.coding else 1)
        factors.append(View.of_constant(scales.astype(np.float32)))
    offsets = None
    if bias and node.data.is_quantized:
        offsets = View.of_constant((bias.constant.ravel() * scales).astype(np.float32))
    elif bias:
        offsets = schedule.reshaped(schedule.view(bias), shape[-1:])
    factors = [factor.broadcast_to(shape) for factor in factors]
    return data, replace(
        epilogue, factors=tuple(factors), bias=offsets and offsets.broadcast_to(shape)
    )


def centered(node: Node) -> Array:
    """Constant weights: floats as they are, and integers as steps from zero."""
    weights = node.inputs[1]
    if not weights.is_quantized:
        return weights.constant
    _, zero_points = weights.quantization.parameters(weights.shape)
    if not zero_points.any():  # old dynamic-range files label their int8 weights uint8
        return weights.constant.view(np.int8) if node.type == "hybrid" else weights.constant
    return np.subtract(weights.constant, zero_points, dtype=np.int16, casting="unsafe")


def packed_weights(
    schedule: Schedule, node: Node, arrange: Callable[[View], View], batch_axes: int = 0
) -> tuple[View, Panels]:
    """`arrange` turns a view of the weights into one of [*batch, *steps, column]."""
    weights = node.inputs[1]
    layout = View(weights.shape, dense_strides(weights.shape), 0, Buffer(0), weights.dtype)
    matrix = arrange(layout if weights.is_constant else schedule.view(weights))
    *outer, columns = matrix.shape
    panels, batch = Panels.of(columns, schedule.tuning), tuple(outer[:batch_axes])
    shape = (*batch, panels.count, math.prod(outer[batch_axes:]), panels.vectors * panels.width)
    if not weights.is_constant:
        packed = View.new(shape)
        schedule.add(pack(schedule.tuning, matrix, batch_axes, panels, packed))
        return packed, panels

    def pack_constant() -> View:
        values = np.ascontiguousarray(centered(node))
        strides = [stride * values.itemsize for stride in matrix.strides]
        array = np.ndarray(
            matrix.shape, values.dtype, values, matrix.offset * values.itemsize, strides
        )
        starts = [panels.start(vector) for vector in range(panels.count * panels.vectors)]
        picked = array.take(np.add.outer(starts, range(panels.width)).ravel(), -1)  # type: ignore[arg-type]
        return View.of_constant(
            picked.reshape(*batch, shape[-2], panels.count, -1).swapaxes(-2, -3)
        )

    form = (matrix.shape, matrix.strides, matrix.offset, batch_axes, node.type == "hybrid")
    return schedule.weights.get(weights, form, pack_constant), panels
