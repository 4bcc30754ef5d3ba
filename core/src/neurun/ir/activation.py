"""The clamps that a model fuses into the op before them."""

import math
from enum import Enum

import numpy as np

from neurun.ir.operand import Operand


class Activation(Enum):
    NONE = (-math.inf, math.inf)
    RELU = (0.0, math.inf)
    RELU_N1_TO_1 = (-1.0, 1.0)
    RELU6 = (0.0, 6.0)

    def bounds(self, output: Operand) -> tuple[float, float]:
        """The lowest and highest value to store in `output`: integers, if it holds integers."""
        low, high = self.value
        if output.is_quantized:
            low, high = output.quantization.quantize(self.value, output.dtype).tolist()
        elif output.dtype.kind in "iu":
            limits = np.iinfo(output.dtype)
            low, high = int(max(low, limits.min)), int(min(high, limits.max))
        return low, high
