"""Between real numbers and the ways in which a file stores them."""

import numpy as np

from neurun.ir import Array, Node, ops
from neurun.ir.fixed_point import Multiplier, centered, stored
from neurun_cpu.reference.checks import one_scale_each
from neurun_cpu.reference.linear.layer import LAYER_FLOATS
from neurun_cpu.reference.registry import FLOATS, Q8, QUANTIZED, evaluates, implements

_FLOAT8 = {"float8_e4m3fn", "float8_e5m2"}

evaluates(ops.Quantize, types=LAYER_FLOATS)
evaluates(ops.Dequantize, types=FLOATS | _FLOAT8 | QUANTIZED | {"quint16", "qint32"})
evaluates(ops.Densify, types=LAYER_FLOATS | Q8 | {"int8"})


@implements(
    ops.Quantize, types=QUANTIZED | {"qint32"}, reject=lambda n: one_scale_each(n, n.data, n.output)
)
def requantize(node: Node, values: Array) -> Array:
    rescale = Multiplier.nearest(node.data.quantization.scale / node.output.quantization.scale)
    steps = centered(values, node.data)
    if node.output.dtype.itemsize == 4 and rescale.exponent > 0:  # `times` would saturate early
        real = np.ldexp(rescale.mantissa, rescale.exponent - 31)
        return stored(np.floor(steps * real + 0.5), node.output)
    return stored(rescale.times(steps), node.output)
