"""Class names."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from neurun import OperandInfo
from neurun_cli.files import FileError

Labels: TypeAlias = Mapping[int, str]

_NUMBERED = re.compile(r"(\d+)(?:\s*[:,]\s*|\s+)(.+)")


def labels_by_output(path: Path, outputs: Sequence[OperandInfo]) -> list[Labels | None]:
    """The file's names for each output whose last axis they fit."""
    lines = _read_lines(path)
    classes = [info.shape[-1] if info.shape else 0 for info in outputs]
    fitted = [_fit(lines, size) for size in classes]
    if not any(fitted):
        count, wanted = sum(map(bool, lines)), " or ".join(map(str, classes))
        raise FileError(f"{str(path)!r} has {count} labels, and the model has {wanted} classes")
    return fitted


def _read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"cannot read {str(path)!r}: {error.strerror}") from error
    except UnicodeError as error:
        raise FileError(f"{str(path)!r} is not UTF-8 text; save it as UTF-8") from error
    # Control characters would be commands to the terminal.
    return [re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line).strip() for line in text.strip().split("\n")]


def _fit(lines: list[str], classes: int) -> Labels | None:
    filled = list(filter(None, lines))
    numbered = {int(match[1]): match[2] for match in map(_NUMBERED.fullmatch, filled) if match}
    if len(numbered) == len(filled) and 0 in numbered and max(numbered) < classes:
        return numbered
    names = lines if len(lines) == classes else filled
    # ImageNet comes with and without a background class before its thousand.
    if {len(names), classes} == {1000, 1001}:
        names = names[1:] if classes == 1000 else ["background", *names]
    return dict(enumerate(names)) if filled and len(names) == classes else None
