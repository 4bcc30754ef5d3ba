"""Between real numbers and the integers that stand for them."""

from neurun.ir import Array, Node, ops
from neurun_cpu.reference.checks import one_scale_each
from neurun_cpu.reference.fixed_point import Multiplier, centered, stored
from neurun_cpu.reference.registry import FLOAT32, FLOATS, Q8, QUANTIZED, evaluates, implements

evaluates(ops.Quantize, types=FLOAT32)
evaluates(ops.Dequantize, types=FLOATS | QUANTIZED)


@implements(ops.Quantize, types=Q8, reject=lambda n: one_scale_each(n, n.data, n.output))
def requantize(node: Node, values: Array) -> Array:
    rescale = Multiplier.nearest(node.data.quantization.scale / node.output.quantization.scale)
    return stored(rescale.times(centered(values, node.data)), node.output)
