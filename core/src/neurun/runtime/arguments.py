"""Turns what a caller passes into the arrays that a model takes, or says why it cannot."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from neurun.errors import Error, InputError, choices
from neurun.ir import STRING, Array, OperandInfo


class Ports:
    """A graph's inputs or its outputs, which callers refer to by position or by name."""

    def __init__(
        self, kind: str, infos: Sequence[OperandInfo], aliases: Mapping[str, int], rename: bool
    ) -> None:
        """Both the tensors' names and the aliases answer. `rename` puts the aliases first."""
        self.kind = kind
        names = {info.name: i for i, info in enumerate(infos)}
        self.positions = {**names, **aliases} if rename else {**aliases, **names}
        shown = {i: name for name, i in aliases.items() if rename}
        self.infos = tuple(replace(x, name=shown.get(i, x.name)) for i, x in enumerate(infos))
        has_own_names = all(self.positions[x.name] == i for i, x in enumerate(self.infos))
        self._names = dict.fromkeys(x.name for x in self.infos if has_own_names)

    def in_order(self, positional: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
        if named and not positional and named.keys() == self._names.keys():
            return tuple(map(named.__getitem__, self._names))
        values = dict(enumerate(positional))
        for name, value in named.items():
            if name not in self.positions:
                raise InputError(
                    f"no {self.kind} is named {name!r}; {choices(name, self.positions)}"
                )
            if self.positions[name] in values:
                raise InputError(f"{self.kind} {name!r} is given twice")
            values[self.positions[name]] = value
        if len(values) != len(self.infos):
            listed = ", ".join(map(str, self.infos)) or "none"
            raise InputError(f"got {len(values)} {self.kind}s; the model's are: {listed}")
        return tuple(values[i] for i in range(len(values)))


def as_array(value: Any, info: OperandInfo) -> Array:
    """`value` as NumPy sees it, without a copy if it has memory to share."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise InputError(f"the array for {info} has masked values; choose some with .filled(value)")
    with _converting(value, info):
        if isinstance(value, bytes):
            return np.frombuffer(value, np.uint8)
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return np.from_dlpack(value)
        return np.asarray(value)


@contextmanager
def _converting(value: Any, info: OperandInfo) -> Iterator[None]:
    """It may run the caller's own code, which can raise anything."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{type(value).__name__} is no array for {info}: {error}") from error


def as_input(value: Any, info: OperandInfo) -> Array:
    """An aligned, C-ordered array of the input's dtype, holding the same values."""
    if info.dtype == STRING:
        with _converting(value, info):
            return _as_strings(value, info)
    array = as_array(value, info)
    if array.dtype == info.dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    # Python's numbers have no type to go by, but a list of arrays does.
    is_literal = isinstance(value, list | tuple | int) and array.dtype in (int, bool)
    if not _keeps_values(array, info, is_literal):
        raise InputError(f"input {info} cannot take {array.dtype} values; {_advice(array, info)}")
    with np.errstate(over="ignore"):
        return np.array(array, info.dtype, order="C")


def _as_strings(value: Any, info: OperandInfo) -> Array:
    """Text is encoded as UTF-8. NumPy's own string types would drop zeros at the end."""
    array = np.array(value, STRING, order="C")
    for i, item in enumerate(array.flat):
        if not isinstance(item, bytes | str):
            raise InputError(f"input {info} takes bytes or str, not {type(item).__name__}")
        array.flat[i] = item.encode() if isinstance(item, str) else bytes(item)
    return array


def _keeps_values(array: Array, info: OperandInfo, is_literal: bool) -> bool:
    given, wanted = array.dtype, info.dtype
    if np.can_cast(given, wanted, "equiv"):
        return True
    if wanted.kind in "fcV":  # bfloat16 is of kind V
        # An integer array is most likely raw pixels, which would run and give nonsense.
        return (
            given.kind == "f"
            or given.kind == wanted.kind == "c"
            or (is_literal and given.kind in "iub")
        )
    if wanted.kind in "iu" and given.kind in "iu" and (is_literal or not info.quantization):
        return bool(np.array_equal(array, array.astype(wanted)))
    return False


def _advice(array: Array, info: OperandInfo) -> str:
    if (quantization := info.quantization) and not quantization.per_channel:
        return (
            f"it is quantised: pass round(real / {quantization.scale:.9g}) + "
            f"{quantization.zero_point} as {info.dtype}, which "
            "session.inputs[i].quantize(real) computes"
        )
    if array.dtype.kind not in "iubfc":
        return "pass an array of numbers"
    return f"scale them as the model expects, and convert with .astype('{info.dtype}')"
