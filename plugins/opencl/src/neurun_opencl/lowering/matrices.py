"""Products with constant matrices that are no layer's weights as the file has them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from neurun.ir import Array, Node, Operand, OperandInfo, ops
from neurun_opencl.codegen.tuning import ceil_div
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels.epilogue import Epilogue
from neurun_opencl.kernels.matmul import matmul
from neurun_opencl.kernels.product import Product
from neurun_opencl.lowering.operands import packed_weights
from neurun_opencl.lowering.schedule import Schedule

_EXACT_DEPTH = 512  # so many products of 8-bit numbers add up exactly in a float


def derived(
    schedule: Schedule, owner: Operand, form: Hashable, make: Callable[[], Array]
) -> Operand:
    """A constant that is made once, and lives as long as `owner`."""

    def operand() -> Operand:
        array = make()
        return Operand(OperandInfo(owner.info.name, array.shape, array.dtype), array)

    return schedule.weights.get(owner, form, operand)


def multiply(schedule: Schedule, node: Node, rows: View, matrix: Operand, results: View) -> None:
    """The matrix is [column, depth]."""
    if not rows.is_plain_float or rows.strides[-1] != 1:
        rows = schedule.copied(rows)
    layer = replace(node, op=ops.FullyConnected(), inputs=(node.data, matrix))
    weights, panels = packed_weights(schedule, layer, lambda view: view.transposed([1, 0]))
    product = Product(rows, (), weights, panels, Epilogue(results, None))
    schedule.add(matmul(schedule.tuning, product))


def data_products(schedule: Schedule, node: Node, weights: Sequence[Operand]) -> View:
    """Of the node's data with several matrices side by side: [slab, *rows, column].

    Integers are cut into slabs of the depth, each of whose sums is exact.
    """
    data, (*rows, depth) = schedule.view(node.data), node.data.shape
    size = _EXACT_DEPTH if node.data.is_quantized else depth
    slabs = View.new((ceil_div(depth, size), *rows, sum(x.shape[0] for x in weights)))
    for slab, start in enumerate(range(0, depth, size)):

        def joined(start: int = start) -> Array:
            return np.concatenate([x.constant[:, start : start + size] for x in weights])

        matrix = derived(schedule, weights[0], ("slab", start, size, *weights[1:]), joined)
        results = slabs.sliced(0, slab, 1).reshaped(slabs.shape[1:])
        multiply(schedule, node, data.sliced(len(rows), start, matrix.shape[1]), matrix, results)
    return slabs
