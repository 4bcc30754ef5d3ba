"""What every custom op here is made from."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from neurun import ModelError
from neurun.ir import Array, Graph, GraphBuilder, Operand, Shape, ShapeUnknown, ops
from neurun.plugin import CustomNode, KernelParams
from neurun_cpu.custom.options import from_options

REAL = "float32|quint8|qint8"
PLAIN = ("float32", "int32", "int64", "bool")


class CustomOp:
    """One use of an op. A subclass is a dataclass of its options, with the two methods below."""

    # The inputs' and outputs' types, as in "float32|quint8 int32 -> float32". State is left out.
    signatures: ClassVar[tuple[str, ...]]

    output_shapes: Callable[..., list[Shape]]
    """Takes the inputs. Derives the outputs' shapes, or raises ModelError."""

    compute: Callable[..., Array | tuple[Array, ...]]
    """Takes the node and the inputs' values. The results are cast to the outputs' types."""

    @classmethod
    def parse(cls, op: ops.Custom) -> "CustomOp":
        return from_options(cls, op.options)

    @classmethod
    def checked(cls, node: CustomNode) -> "CustomOp":
        """The node's op, if the node has the operands that the op takes."""
        op = cls.parse(node.op)
        states = len(op.initial_state())
        sides = [xs[: len(xs) - states] for xs in (node.inputs, node.outputs)]
        if not any(all(map(_fit, sides, each.split("->"))) for each in op.signatures):
            found = " -> ".join(" ".join(x.type for x in side) for side in sides)
            raise ModelError(f"its tensors must be {', or '.join(op.signatures)}, not {found}")
        return op

    def initial_state(self) -> tuple[Array, ...]:
        return ()

    def expand(self, node: CustomNode) -> Graph | None:
        return None

    def kernel(self, params: KernelParams) -> Callable[[], None]:
        def run() -> None:
            with np.errstate(all="ignore"):
                results = self.compute(params.node, *(x.buffer for x in params.inputs))
                arrays = results if isinstance(results, tuple) else (results,)
                for tensor, array in zip(params.outputs, arrays, strict=True):
                    tensor.write(array)

        return run


class Composition(CustomOp):
    """An op with one output that built-in ops compute, so that any backend can compile it."""

    compose: Callable[..., Operand]
    """Takes a GraphBuilder and the inputs. Gives the output, or raises ModelError."""

    def expand(self, node: CustomNode) -> Graph:
        graph = GraphBuilder(node.inputs)
        return graph.finish(self.compose(graph, *node.inputs))

    def output_shapes(self, *inputs: Operand) -> list[Shape]:
        result = self.compose(GraphBuilder(inputs), *inputs)
        if result.info.dynamic:
            raise ShapeUnknown
        return [result.shape]


def _fit(operands: Sequence[Operand], types: str) -> bool:
    def fits(operand: Operand, names: str) -> bool:
        if operand.is_quantized and operand.quantization.per_channel:
            return False
        return not {operand.dtype.name, operand.type}.isdisjoint(names.split("|"))

    return len(operands) == len(types.split()) and all(map(fits, operands, types.split()))


def require_shape(operand: Operand, *sizes: int | None) -> Shape:
    """The operand's shape, which must have these sizes. None allows any."""
    shape = operand.shape
    if len(shape) != len(sizes) or any(
        b not in (a, None) for a, b in zip(shape, sizes, strict=True)
    ):
        wanted = ", ".join("any" if size is None else str(size) for size in sizes)
        raise ModelError(f"tensor {operand} must have shape [{wanted}]")
    return shape


def last_size(operand: Operand) -> int:
    if not operand.shape:
        raise ModelError(f"tensor {operand} must not be a scalar")
    return operand.shape[-1]


def real(operand: Operand, values: Array) -> Array:
    """Some of the operand's values, as float32."""
    if operand.is_quantized and operand.dtype.kind in "iu":
        return operand.quantization.dequantize(values)
    return values.astype(np.float32, copy=False)


def padded(values: Array, *sizes: int) -> Array:
    """With zeros appended to the first axes, up to these sizes."""
    result = np.zeros((*sizes, *values.shape[len(sizes) :]), values.dtype)
    result[tuple(map(slice, values.shape))] = values
    return result
