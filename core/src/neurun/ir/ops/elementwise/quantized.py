"""Which quantised ops a backend may compute by rounding their formula."""

from neurun.ir.graph import Op
from neurun.ir.ops.elementwise import activations, arithmetic, functions

__all__ = ["ROUNDED_FORMULAS"]

ROUNDED_FORMULAS: frozenset[type[Op]] = frozenset(
    {
        *(arithmetic.Add, arithmetic.Mul, arithmetic.Sub, functions.Abs, functions.Exp),
        *(activations.Elu, activations.Gelu, activations.HardSwish, activations.LeakyRelu),
        *(activations.Logistic, activations.Prelu, activations.Tanh),
        *(activations.Relu, activations.Relu0To1, activations.Relu6, activations.ReluN1To1),
    }
)
"""In 8 bits, that is within a step of LiteRT. The others refuse some values, or ignore scales."""
