"""Rules for the ops that have weights."""

import math
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from neurun.ir import Node, NodeOf, Sweep, ops
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels.elementwise import clear, elementwise
from neurun_opencl.kernels.epilogue import Epilogue
from neurun_opencl.kernels.matmul import matmul
from neurun_opencl.kernels.product import Product
from neurun_opencl.kernels.windows import depthwise
from neurun_opencl.lowering.limits import is_real, reject_unless_constant, wrong_types
from neurun_opencl.lowering.operands import centered, layer_input, packed_weights
from neurun_opencl.lowering.schedule import Schedule

_MOST_PHASES = 64  # of a transposed convolution; each is a kernel
_SHALLOW = 8  # channels: too few for a CPU to look for the padding at each tap


def reject(node: NodeOf[Any]) -> str | None:
    op, data, weights, bias = node.op, node.data, node.inputs[1], ops.bias_of(node)
    if isinstance(op, ops.FullyConnected) and (op.weights_format or op.quant_spec):
        return "it takes no shuffled weights, and no quant_spec"
    if weights.is_quantized and weights.quantization.blocks:
        return "it takes no weights with scales in blocks"
    weights_types = ("qint8", "quint8") if node.type != "float32" else ("float32",)
    fits = (
        is_real(data)
        and is_real(node.output)
        and node.output.type == data.type
        and weights.type in weights_types
        and (not bias or bias.dtype == (np.int32 if data.is_quantized else np.float32))
    )
    if not fits:
        return wrong_types(node)
    is_transposed = isinstance(op, ops.TransposeConv | ops.Conv3DTranspose)
    sweeps = op.sweeps(node, node.output.shape) if is_transposed else ()
    if math.prod(sweep.stride for sweep in sweeps) > _MOST_PHASES:
        return f"its strides multiply to more than {_MOST_PHASES}"
    if bias and data.is_quantized and not bias.is_constant:
        return reject_unless_constant("bias", bias)
    return (
        None
        if is_real(weights) and node.type != "hybrid"
        else reject_unless_constant("weights", weights)
    )


def lower_fully_connected(schedule: Schedule, node: NodeOf[ops.FullyConnected]) -> None:
    rows = schedule.reshaped(
        schedule.view(node.data), (*node.output.shape[:-1], node.inputs[1].shape[1])
    )
    data, epilogue = layer_input(schedule, node, rows, 1, node.op.asymmetric_quantize_inputs)
    weights, panels = packed_weights(schedule, node, lambda view: view.transposed([1, 0]))
    schedule.add(matmul(schedule.tuning, Product(data, (), weights, panels, epilogue)))


def lower_batch_matmul(schedule: Schedule, node: NodeOf[ops.BatchMatMul]) -> None:
    op, batch = node.op, node.output.shape[:-2]

    def swapped(view: View, adjoint: bool) -> View:
        *leading, rows, columns = range(len(view.shape))
        return view.transposed([*leading, columns, rows]) if adjoint else view

    rows = swapped(schedule.view(node.data), op.adj_x)
    data, epilogue = layer_input(schedule, node, rows, 1, op.asymmetric_quantize_inputs)
    own_axes = len(node.inputs[1].shape) - 2
    weights, panels = packed_weights(schedule, node, partial(swapped, adjoint=op.adj_y), own_axes)
    if own_axes:  # otherwise the batch is only more rows
        data, weights = (
            x.broadcast_to((*batch, *x.shape[-n:])) for x, n in [(data, 2), (weights, 3)]
        )
    schedule.add(
        matmul(
            schedule.tuning, Product(data, (), weights, panels, epilogue, own_axes and len(batch))
        )
    )


def _images(schedule: Schedule, node: Node) -> tuple[View, Epilogue]:
    symmetric = (
        node.type == "hybrid" and isinstance(node.op, ops.Conv2D) and node.op.is_symmetric(node)
    )
    image = schedule.view(node.data)
    return layer_input(schedule, node, image, len(image.shape) - 1, asymmetric=not symmetric)


def lower_conv(schedule: Schedule, node: NodeOf[Any]) -> None:
    (image, epilogue), sweeps = _images(schedule, node), list(node.op.sweeps(node))
    groups = node.op.groups(node) if isinstance(node.op, ops.Conv2D) else 1

    def by_group(view: View) -> View:
        last = len(view.shape) - 1
        return view.split(last, groups).transposed([last, *range(last), last + 1])

    def arrange(view: View) -> View:
        if isinstance(node.op, ops.Conv2D):
            return view.split(0, groups).transposed([0, 2, 3, 4, 1])
        return view.with_new_axes([0])

    weights, panels = packed_weights(schedule, node, arrange, batch_axes=1)
    if not schedule.tuning.has_groups and groups == 1 and image.shape[-1] < _SHALLOW:
        image, sweeps = _with_long_runs(schedule, image, sweeps)
    if all((s.kernel, s.stride, s.before, s.size) == (1, 1, 0, s.output) for s in sweeps):
        sweeps = []
    grouped = Product(
        by_group(image), sweeps, weights, panels, epilogue.mapped(by_group), batch_axes=1
    )
    schedule.add(matmul(schedule.tuning, grouped))


def _with_long_runs(
    schedule: Schedule, image: View, sweeps: list[Sweep]
) -> tuple[View, list[Sweep]]:
    """Writes the padding out, so that a row of the window is one run of memory."""
    last, depth = sweeps[-1], image.shape[-1]
    if last.dilation > 1 or last.kernel == 1:
        return image, sweeps
    margins = [(0, 0), *((s.before, s.after) for s in sweeps), (0, 0)]
    if any(map(any, margins)) or not image.is_dense:
        padded = View.new(
            tuple(size + sum(pair) for size, pair in zip(image.shape, margins, strict=True))
        )
        schedule.add(clear(schedule.tuning, padded))
        schedule.copy(image, padded.inset(margins))
        image = padded
    inner = [s._replace(size=s.before + s.size + s.after, before=0, after=0) for s in sweeps]
    inner[-1] = inner[-1]._replace(kernel=1)
    return image.restrided((*image.shape[:-1], last.kernel * depth), image.strides), inner


def lower_depthwise(schedule: Schedule, node: NodeOf[ops.DepthwiseConv2D]) -> None:
    if node.data.shape[3] == 1:  # which makes it an ordinary convolution
        return lower_conv(schedule, node)
    (image, epilogue), operand = _images(schedule, node), node.inputs[1]
    repeated = image.with_new_axes([4]).broadcast_to((*image.shape, node.op.multiplier(node)))
    if node.op.multiplier(node) > 1:
        image = schedule.reshaped(repeated, (*image.shape[:3], node.output.shape[3]))
    if operand.is_constant:
        form = ("depthwise", node.type == "hybrid")
        weights = schedule.weights.get(
            operand, form, lambda: View.of_constant(centered(node).astype("f"))
        )
    else:
        weights = schedule.view(operand)
    sweeps = node.op.sweeps(node)
    return schedule.add(
        depthwise(schedule.tuning, image, sweeps, weights.transposed([1, 2, 3]), epilogue)
    )


def lower_transposed(
    schedule: Schedule, node: NodeOf[ops.TransposeConv | ops.Conv3DTranspose]
) -> None:
    """The output pixels that are a stride apart come from an ordinary convolution."""
    (image, epilogue), sweeps = _images(schedule, node), node.op.sweeps(node, node.output.shape)
    order = [1, 2, 3, 0] if isinstance(node.op, ops.TransposeConv) else [0, 1, 2, 4, 3]
    for phases in product(*(sweep.phases() for sweep in sweeps)):

        def pixels(view: View, phases: Any = phases) -> View:
            for axis, (phase, sweep) in enumerate(zip(phases, sweeps, strict=True), 1):
                view = view.stepped(axis, phase.first, sweep.stride)
            return view

        def taps(view: View, phases: Any = phases) -> View:
            view = view.transposed(order)
            for axis, phase in enumerate(phases):
                view = view.stepped(axis, phase.taps.start, phase.taps.step)
            return view

        part = epilogue.mapped(pixels)
        if all(phase.taps for phase in phases):
            weights, panels = packed_weights(schedule, node, taps)
            phase_sweeps = [phase.sweep for phase in phases]
            schedule.add(
                matmul(schedule.tuning, Product(image, phase_sweeps, weights, panels, part))
            )
        else:
            zero = View.of_constant(np.zeros((), np.float32)).broadcast_to(part.destination.shape)
            schedule.add(elementwise(schedule.tuning, zero, part))
