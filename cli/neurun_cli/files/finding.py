"""The files that folders and patterns stand for."""

import glob
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from neurun_cli.files import FileError

_LITTER = {"thumbs.db", "desktop.ini"}


@dataclass
class Found:
    files: list[Path] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)  # of kinds that the model does not take
    problems: list[str] = field(default_factory=list)


def find_files(arguments: Sequence[Path], suffixes: Collection[str]) -> Found:
    """A file that is named stays, whatever its suffix and whether it exists or not."""
    found = Found()
    for argument in arguments:
        try:
            entries = _entries(argument)
        except FileError as error:
            found.problems.append(f"{argument}: {error}")
            continue
        if entries is None:
            found.files.append(argument)
            continue
        usable = [path for path in entries if path.suffix.lower() in suffixes]
        found.files += usable
        found.passed_over += [path for path in entries if path.suffix.lower() not in suffixes]
        if not usable:
            found.problems.append(
                f"{argument}: it has no file that the model takes ({' '.join(sorted(suffixes))})"
            )
    return found


def _entries(argument: Path) -> list[Path] | None:
    if os.path.isdir(argument):  # noqa: PTH112  Path's own raises on a name that is too long
        try:
            paths = list(argument.iterdir())
        except OSError as error:
            raise FileError(f"cannot read it: {error.strerror}") from error
    elif not os.path.lexists(argument) and re.search(r"[*?[]", str(argument)):
        pattern = os.path.expanduser(argument)  # noqa: PTH111  Path's own raises on an unknown user
        paths = list(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207  may be absolute
        if not paths:
            raise FileError("no file has this name or matches this pattern")
    else:
        return None
    shown = [path for path in paths if path.name[:1] != "." and path.name.lower() not in _LITTER]
    files = [path for path in shown if not os.path.isdir(path)]  # noqa: PTH112
    if shown and not files:
        example = Path(argument, "**", "*")
        raise FileError(f"it has only folders; to search them, give '{example}' with the quotes")
    return sorted(files, key=_as_people_count)


def _as_people_count(path: Path) -> list[str | int]:
    """Puts frame2 before frame10."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
