"""The file's option tables, as typed ops.

Each field of an op is read from the option of the same name, and converted as its type asks.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import Enum
from functools import cache
from typing import Any, get_origin, get_type_hints

import tflite

from neurun.errors import ModelError, UnsupportedError
from neurun.frontend.tflite.allowance import NUMBER_BYTES, spend
from neurun.frontend.tflite.schema import enum_name, numbers, text
from neurun.ir import Activation, Graph, Op, Operand, Padding, Quantization, Window


@dataclass(frozen=True)
class Context:
    """What the fields of an op can come from, besides its options."""

    file: str
    inputs: tuple[Operand, ...]
    intermediates: tuple[Quantization | None, ...]
    subgraph: Callable[[int], Graph]


def read_op(op: type[Op], options: Any, context: Context) -> Op:
    """`options` has a method for each option, as the bindings' tables do, or is None."""
    op.check_input_count(len(context.inputs))
    values = {}
    for name, option, kind, has_default in _fields(op):
        if name in _DERIVED:
            values[name] = _DERIVED[name](context)
        elif name == "quant_spec":
            values[name] = _quant_spec(options)
        elif hasattr(options, option):
            values[name] = _converted(options, option, kind, context)
        elif not has_default:
            raise ModelError(f"it lacks the option {option}")
    return op(**values)


@cache
def _fields(op: type[Op]) -> list[tuple[str, str, Any, bool]]:
    kinds = get_type_hints(op)

    def option(name: str) -> str:
        plain = name.title().replace("_", "") + "SubgraphIndex" * (kinds[name] is Graph)
        return _RENAMED.get(f"{op.__name__}.{name}") or _RENAMED.get(name, plain)

    return [  # without a default, both are MISSING
        (f.name, option(f.name), kinds[f.name], f.default is not f.default_factory)
        for f in fields(op)
    ]


_RENAMED = {
    "activation": "FusedActivationFunction",
    "window": "StrideH",  # and its neighbours
    "kernel": "FilterHeight",  # and its neighbour
    "If.otherwise": "ElseSubgraphIndex",
    "FullyConnected.keep_dims": "KeepNumDims",
    "StridedSlice.end_is_length": "Offset",
}


def _converted(options: Any, option: str, kind: Any, context: Context) -> Any:
    if option == "FilterHeight":
        return options.FilterHeight(), options.FilterWidth()
    if kind is Window:
        return _window(options)
    if get_origin(kind) is tuple:
        return numbers(options, option)
    value = getattr(options, option)()
    if kind is Graph:
        return context.subgraph(value)
    if kind is Activation:
        return _activation(value)
    if kind is str:
        return text(value)
    if issubclass(kind, Enum) and value not in [member.value for member in kind]:
        raise UnsupportedError(f"its option {option} has the unknown value {value}")
    return kind(value)


def _activation(value: int) -> Activation:
    name = enum_name(tflite.ActivationFunctionType, value)
    if name not in Activation.__members__:
        # The schema lists TANH and SIGN_BIT for recurrent ops. LiteRT skips them on other ops,
        # so whichever we did would be wrong for some file.
        raise UnsupportedError(f"it cannot fuse the activation {name}; make that a separate op")
    return Activation[name]


def _quant_spec(options: Any) -> bytes:
    """An option that is newer than the bindings."""
    offset = isinstance(options, tflite.FullyConnectedOptions) and options._tab.Offset(14)
    spec = bytes(options._tab.String(options._tab.Pos + offset)) if offset else b""
    spend(NUMBER_BYTES * len(spec))
    return spec


def _window(options: Any) -> Window:
    if options.Padding() not in [padding.value for padding in Padding]:
        raise ModelError(f"it has the unknown padding {options.Padding()}")
    dilated = hasattr(options, "DilationHFactor")
    dilations = (options.DilationHFactor(), options.DilationWFactor()) if dilated else (1, 1)
    return Window((options.StrideH(), options.StrideW()), dilations, Padding(options.Padding()))


def _channels(context: Context) -> int | None:
    image = context.inputs[0].info
    is_placeholder = len(image.shape) != 4 or image.size == 1 or 3 in image.open_axes
    return None if is_placeholder else image.shape[3]


_DERIVED: dict[str, Callable[[Context], Any]] = {
    "channels": _channels,
    "file": lambda context: context.file,
    "flattens": lambda context: context.inputs[0].shape[-1:] != context.inputs[1].shape[-1:],
    "intermediates": lambda context: context.intermediates,
}
