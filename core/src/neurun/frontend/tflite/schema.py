"""Small aids for the generated bindings of the format."""

from functools import cache
from typing import Any

from flatbuffers.number_types import Int32Flags

from neurun.errors import ModelError
from neurun.frontend.tflite.allowance import NUMBER_BYTES, TABLE_BYTES, spend
from neurun.ir import Array

_BUILTIN_CODE_SLOT = 10


def enum_name(enum: type, value: int) -> str:
    """The schema's name for a value, or its number if the value is newer than the bindings."""
    return _names(enum).get(value, f"{enum.__name__} {value}")


@cache
def _names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


def numbers(table: Any, field: str) -> tuple[Any, ...]:
    """A vector field, which the bindings give as 0 when it is missing."""
    if getattr(table, f"{field}IsNone")():
        return ()
    return listed(getattr(table, f"{field}AsNumpy")())


def listed(vector: Array) -> tuple[Any, ...]:
    spend(NUMBER_BYTES * vector.size)
    return tuple(vector.tolist())


def item(table: Any, field: str, index: int) -> Any:
    """One table of a vector field. The bindings do not check the index."""
    if not 0 <= index < getattr(table, f"{field}Length")():
        raise ModelError(f"it refers to entry {index} of {field}, which does not exist")
    spend(TABLE_BYTES)
    return getattr(table, field)(index)


def items(table: Any, field: str) -> list[Any]:
    """All the tables of a vector field."""
    count = getattr(table, f"{field}Length")()
    if 4 * count > len(table._tab.Bytes):
        raise IndexError(f"{field} ends outside the file")
    spend(TABLE_BYTES * count)
    return list(map(getattr(table, field), range(count)))


def text(raw: bytes | None) -> str:
    spend(len(raw or b""))
    return (raw or b"").decode(errors="replace")


def builtin_codes(code: Any) -> tuple[int, int]:
    """An op's old and new code fields. `BuiltinCode()` is wrong if the old one is unset."""
    return code.DeprecatedBuiltinCode(), code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags)
