"""Reads a custom op's options into the fields of a dataclass, by their annotations."""

import math
import struct
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from neurun import ModelError

T = TypeVar("T")


@dataclass(frozen=True)
class Within:
    """Annotates a number with its lowest and highest value."""

    low: float
    high: float = 2**31 - 1


Positive: TypeAlias = Annotated[int, Within(1)]
Natural: TypeAlias = Annotated[int, Within(0)]
Shift: TypeAlias = Annotated[int, Within(0, 31)]


def from_options(cls: type[T], options: Mapping[str, Any]) -> T:
    values = {}
    for field in fields(cls) if is_dataclass(cls) else ():
        if options.get(field.name) is not None:
            values[field.name] = _converted(field.name, options[field.name], field.type)
        elif field.default is MISSING:
            raise ModelError(f"option {field.name!r} is missing")
    return cls(**values)


def struct_options(userdata: bytes, *names: str) -> dict[str, int]:
    """For ops whose options are a C struct that starts with these integers."""
    if len(userdata) < 4 * len(names):
        raise ModelError(f"its options must be {len(names)} int32 values: {', '.join(names)}")
    return dict(zip(names, struct.unpack_from(f"<{len(names)}i", userdata), strict=True))


def _converted(name: str, value: Any, kind: Any) -> Any:
    if get_origin(kind) is Annotated:
        kind, limits = get_args(kind)
        number = _converted(name, value, kind)
        if not limits.low <= number <= limits.high:
            raise ModelError(
                f"option {name!r} must be from {limits.low} to {limits.high}, not {number}"
            )
        return number
    if get_origin(kind) is tuple:
        items = get_args(kind)
        if isinstance(value, list) and (... in items or len(value) == len(items)):
            return tuple(_converted(name, item, items[0]) for item in value)
        wanted = "a list" if ... in items else f"a list of {len(items)}"
    elif kind is str:
        if isinstance(value, str):
            return value
        wanted = "a string"
    else:
        # FlexBuffers converts between its kinds of number, and converters rely on that.
        if isinstance(value, int | float) and (kind is float or math.isfinite(value)):
            with np.errstate(over="ignore"):
                return float(np.float32(value)) if kind is float else kind(value)
        wanted = "a number"
    raise ModelError(f"option {name!r} must be {wanted}, not {value!r}")
