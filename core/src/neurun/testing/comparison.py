"""How close to `reference` a result must be."""

from collections.abc import Iterable

import ml_dtypes
import numpy as np

from neurun.ir import Array, OperandInfo
from neurun.testing.values import is_float

RELATIVE_ERROR = 1e-4
# A hybrid cell quantises its own results, so a rounding in one step may move a value in the next.
HYBRID_CELL_ERROR = 2e-2


def tolerance(
    info: OperandInfo, results: Iterable[Array], relative: float = RELATIVE_ERROR
) -> float:
    """For an output with these results. One alone might be small by chance, as a sum can be."""
    if not is_float(info.dtype):
        return int(info.quantization is not None and info.dtype.itemsize == 1)
    sizes = np.concatenate([np.abs(_wide(result)).ravel() for result in results])
    return relative * float(sizes.max(initial=0, where=np.isfinite(sizes)))


def difference(actual: Array, expected: Array, tolerance: float) -> str | None:
    """The first thing that is wrong with `actual`, if anything is."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        found, wanted = (f"{x.dtype} {list(x.shape)}" for x in (actual, expected))
        return f"is {found}, and should be {wanted}"
    if actual.tobytes() == expected.tobytes():
        return None
    if actual.dtype == bool:  # a byte other than 0 or 1 is no truth value
        actual, expected = actual.view(np.uint8), expected.view(np.uint8)
    wrong = _wrong(actual, expected, tolerance)
    if not wrong.any():
        return None
    index = first(wrong)
    margin = f" give or take {tolerance:.2g}" if tolerance else ""
    return (
        f"has {actual[index]!s} at {list(index)}, and should have {expected[index]!s}{margin} "
        f"({wrong.sum()} of {wrong.size} elements are wrong)"
    )


def first(mask: Array) -> tuple[int, ...]:
    return tuple(np.argwhere(mask)[0].tolist())


@np.errstate(all="ignore")
def _wrong(actual: Array, expected: Array, tolerance: float) -> Array:
    if not (tolerance or is_float(actual.dtype)):
        return np.asarray(actual != expected)
    found, wanted = _wide(actual), _wide(expected)
    allowed: float | Array = tolerance
    if is_float(actual.dtype) and actual.dtype.itemsize == 2:
        limits = ml_dtypes.finfo(actual.dtype)  # type: ignore[no-untyped-call]
        binade = np.exp2(np.floor(np.log2(np.maximum(np.abs(wanted), float(limits.tiny)))))
        allowed = np.maximum(binade * float(limits.eps), tolerance)
    alike = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
    return np.asarray(~np.where(np.isfinite(wanted), np.abs(found - wanted) <= allowed, alike))


@np.errstate(invalid="ignore")
def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
