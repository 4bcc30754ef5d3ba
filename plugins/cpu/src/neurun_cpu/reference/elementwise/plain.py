"""The forms that need no quantised arithmetic, which the ops' own definitions compute."""

from neurun.ir import ops
from neurun_cpu.reference.registry import (
    ANY,
    BOOL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    QUANTIZED,
    SIGNED,
    STRINGS,
    evaluates,
)

_REALS = FLOATS | INTEGERS

evaluates(ops.Add, ops.Sub, ops.Div, ops.Pow, types=_REALS)
evaluates(ops.AddN, ops.SquaredDifference, ops.Abs, ops.Square, ops.Bucketize, types=_REALS)
evaluates(ops.Mul, types=_REALS | COMPLEX)
evaluates(ops.Maximum, ops.Minimum, ops.FloorDiv, ops.FloorMod, types=_REALS | QUANTIZED)
evaluates(ops.Sign, types=FLOATS | SIGNED)
evaluates(ops.Neg, types=FLOATS | SIGNED | {"qint8", "qint16"})
evaluates(ops.StablehloAdd, ops.StablehloMultiply, types=_REALS | QUANTIZED | BOOL)
evaluates(ops.StablehloMaximum, ops.StablehloMinimum, types=_REALS | QUANTIZED | BOOL)

evaluates(ops.Sqrt, ops.Rsqrt, ops.Exp, ops.Log, ops.Sin, ops.Cos, ops.Atan2, types=FLOATS)
evaluates(ops.Floor, ops.Ceil, ops.Round, ops.FakeQuant, types=FLOATS)
evaluates(ops.Relu, ops.Relu6, ops.ReluN1To1, ops.Relu0To1, ops.LeakyRelu, ops.Prelu, types=FLOATS)
evaluates(ops.Elu, ops.Gelu, ops.HardSwish, ops.Logistic, ops.Tanh, types=FLOATS)

evaluates(ops.Equal, ops.NotEqual, types=_REALS | BOOL | STRINGS)
evaluates(ops.Less, ops.LessEqual, ops.Greater, ops.GreaterEqual, types=_REALS)
evaluates(ops.LogicalAnd, ops.LogicalOr, ops.LogicalNot, types=BOOL)
evaluates(ops.BitwiseXor, ops.StablehloAnd, types=INTEGERS | QUANTIZED | BOOL)
evaluates(ops.RightShift, ops.StablehloShiftLeft, types=INTEGERS | QUANTIZED)
evaluates(ops.Select, ops.SelectV2, types=ANY)

evaluates(ops.Cast, ops.Bitcast, types=ANY - STRINGS)
evaluates(ops.Real, ops.Imag, ops.ComplexAbs, types=COMPLEX)
