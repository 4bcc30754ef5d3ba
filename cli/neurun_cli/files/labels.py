"""Class names."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from neurun import OperandInfo
from neurun_cli.files import FileError, read_text
from neurun_cli.files.metadata import Metadata
from neurun_cli.results.kinds import is_class_map, is_detector

Labels: TypeAlias = Mapping[int, str]

_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;]\s*|\.?\s+)(.+)")
_BACKGROUND = {"???", "background", "__background__"}


def labels_by_output(
    path: Path | None, outputs: Sequence[OperandInfo], metadata: Metadata
) -> list[Labels | None]:
    """Names for each output that they fit: those in the file, or else the model's own."""
    own = [_fit(metadata.output(i).labels, info, outputs) for i, info in enumerate(outputs)]
    if path is None:
        return own
    lines = read_text(path).strip().split("\n")
    if is_detector(outputs) and lines[0].strip().lower() in _BACKGROUND:
        lines = lines[1:]  # a detector's class 0 is its first real one
    given = [_fit(lines, info, outputs) for info in outputs]
    if not any(given):
        count = sum(bool(line.strip()) for line in lines)
        wanted = " or ".join(dict.fromkeys(str(_classes(info)) for info in outputs))
        raise FileError(f"{str(path)!r} has {count} labels, and the model has {wanted} classes")
    return [new or old for new, old in zip(given, own, strict=True)]


def _classes(info: OperandInfo) -> int:
    return info.shape[-1] if info.shape else 0


def _fit(lines: Sequence[str], info: OperandInfo, outputs: Sequence[OperandInfo]) -> Labels | None:
    lines = [" ".join(line.split()) for line in lines]
    filled = list(filter(None, lines))
    if not filled:
        return None
    numbered = _numbered(filled)
    # The values of these two are classes, so any number of labels fits.
    if is_detector(outputs):
        return _from_zero(numbered) or dict(enumerate(lines))
    if is_class_map(info):
        return numbered or dict(enumerate(lines))
    classes = _classes(info)
    has_no_gaps = numbered and len(numbered) == max(numbered) - min(numbered) + 1
    if has_no_gaps and (whole := _exactly(list(numbered.values()), classes)):
        return whole
    if numbered and max(numbered) < classes:
        return numbered
    return _exactly(lines if len(lines) == classes else filled, classes)


def _exactly(names: list[str], classes: int) -> Labels | None:
    # ImageNet comes with and without a background class before its thousand.
    if {len(names), classes} == {1000, 1001}:
        names = names[1:] if classes == 1000 else ["background", *names]
    return dict(enumerate(names)) if len(names) == classes else None


def _numbered(lines: Sequence[str]) -> dict[int, str]:
    """In order of index. Empty unless each line starts with an index, and those start at 0 or 1."""
    names = {int(match[1]): match[2] for match in map(_NUMBERED.fullmatch, lines) if match}
    return dict(sorted(names.items())) if len(names) == len(lines) and min(names) <= 1 else {}


def _from_zero(numbered: Labels) -> Labels:
    first = min(numbered, default=0)
    return {index - first: name for index, name in numbered.items()}
