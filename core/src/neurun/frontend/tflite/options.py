"""The file's option tables, as typed ops."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tflite

from neurun.errors import ModelError, UnsupportedError
from neurun.frontend.tflite.schema import enum_name, numbers
from neurun.ir import Activation, Op, Operand, Padding, Window, ops

Inputs: TypeAlias = Sequence[Operand]

# A table with no fields, after its vtable: what an op that leaves out its options reads.
_DEFAULTS = (struct.pack("<HHi", 4, 4, 4), 4)


def read_op(builtin: str, operator: Any, inputs: Inputs) -> Op:
    op, table_name, attributes = READERS[builtin]
    _check_input_count(op, inputs)
    options = getattr(tflite, table_name)()
    table = operator.BuiltinOptions()
    if table and operator.BuiltinOptionsType() == getattr(tflite.BuiltinOptions, table_name):
        options.Init(table.Bytes, table.Pos)
    else:
        options.Init(*_DEFAULTS)
    return op(**attributes(options, inputs))


def _check_input_count(op: type[Op], inputs: Inputs) -> None:
    too_many = op.optional_inputs is not None and (
        len(inputs) > op.required_inputs + op.optional_inputs
    )
    if len(inputs) < op.required_inputs or too_many:
        raise ModelError(f"it cannot take {len(inputs)} inputs")


def _activation(options: Any) -> Activation:
    name = enum_name(tflite.ActivationFunctionType, options.FusedActivationFunction())
    if name not in Activation.__members__:
        # The schema lists TANH and SIGN_BIT for recurrent ops. LiteRT skips them on other ops,
        # so whichever we did would be wrong for some file.
        raise UnsupportedError(f"it cannot fuse the activation {name}; make that a separate op")
    return Activation[name]


def _window(options: Any, dilated: bool) -> Window:
    padding = enum_name(tflite.Padding, options.Padding())
    if padding not in Padding.__members__:
        raise ModelError(f"it has the unknown {padding}")
    dilations = (options.DilationHFactor(), options.DilationWFactor()) if dilated else (1, 1)
    return Window((options.StrideH(), options.StrideW()), dilations, Padding[padding])


def _conv(options: Any, inputs: Inputs) -> dict[str, Any]:
    image = inputs[0].info
    is_placeholder = len(image.shape) != 4 or image.size == 1 or 3 in image.open_axes
    return {
        "window": _window(options, dilated=True),
        "activation": _activation(options),
        "channels": None if is_placeholder else image.shape[3],
    }


def _fully_connected(options: Any, inputs: Inputs) -> dict[str, Any]:
    if options.WeightsFormat():
        raise UnsupportedError("its weights are stored shuffled; export them in the default format")
    return {
        "activation": _activation(options),
        "keep_dims": options.KeepNumDims(),
        "flattens": inputs[0].shape[-1:] != inputs[1].shape[-1:],
    }


def _pool(options: Any, inputs: Inputs) -> dict[str, Any]:
    return {
        "kernel": (options.FilterHeight(), options.FilterWidth()),
        "window": _window(options, dilated=False),
        "activation": _activation(options),
    }


def _strided_slice(options: Any, inputs: Inputs) -> dict[str, Any]:
    return {
        "begin_mask": options.BeginMask(),
        "end_mask": options.EndMask(),
        "ellipsis_mask": options.EllipsisMask(),
        "new_axis_mask": options.NewAxisMask(),
        "shrink_axis_mask": options.ShrinkAxisMask(),
        "end_is_length": options.Offset(),
    }


def _activated(options: Any, inputs: Inputs) -> dict[str, Any]:
    return {"activation": _activation(options)}


def _plain(options: Any, inputs: Inputs) -> dict[str, Any]:
    return {}


_Reader: TypeAlias = tuple[type[Op], str, Callable[[Any, Inputs], dict[str, Any]]]
_READERS: list[_Reader] = [
    (ops.Add, "AddOptions", _activated),
    (ops.AvgPool2D, "Pool2DOptions", _pool),
    (ops.Concat, "ConcatenationOptions", lambda o, x: {"axis": o.Axis(), **_activated(o, x)}),
    (ops.Conv2D, "Conv2DOptions", _conv),
    (ops.DepthwiseConv2D, "DepthwiseConv2DOptions", _conv),
    (ops.Dequantize, "DequantizeOptions", _plain),
    (ops.FullyConnected, "FullyConnectedOptions", _fully_connected),
    (ops.MaxPool2D, "Pool2DOptions", _pool),
    (ops.Mean, "ReducerOptions", lambda o, _: {"keep_dims": o.KeepDims()}),
    (ops.Mul, "MulOptions", _activated),
    (ops.Pack, "PackOptions", lambda o, _: {"axis": o.Axis()}),
    (ops.Pad, "PadOptions", _plain),
    (ops.Quantize, "QuantizeOptions", _plain),
    (ops.Reshape, "ReshapeOptions", lambda o, _: {"new_shape": numbers(o, "NewShape")}),
    (ops.ShapeOf, "ShapeOptions", _plain),
    (ops.Softmax, "SoftmaxOptions", lambda o, _: {"beta": o.Beta()}),
    (ops.StridedSlice, "StridedSliceOptions", _strided_slice),
    (ops.Sub, "SubOptions", _activated),
]
READERS = {reader[0].builtin: reader for reader in _READERS}
