"""The files that the command reads and writes, besides models."""

from pathlib import Path

import neurun


class FileError(neurun.Error):
    """An input, label or result file cannot be used."""


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileError(f"cannot read {str(path)!r}: {error.strerror}") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # as in UTF-16, which may be valid UTF-8 too
        raise FileError(f"{str(path)!r} is not UTF-8 text; save it as UTF-8")
    return text
