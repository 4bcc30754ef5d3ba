"""Tables, JSON and progress. Whatever a model or a file is called, it cannot steer the terminal."""

import json
import math
import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import click
import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.markup import escape
from rich.progress import track

T = TypeVar("T")


def plain(value: object) -> str:
    """On one line, with control characters spelled as Python spells them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], right: Container[str] = ()
) -> None:
    """`right` names the columns of numbers. A row is never wrapped or cut, so `grep` finds it."""
    lines = [list(header), *(list(map(plain, row)) for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = (" " * (width - cell_len(cell)) for width, cell in zip(widths, line, strict=True))
        parts = zip(header, line, gaps, strict=True)
        text = "  ".join(gap + cell if name in right else cell + gap for name, cell, gap in parts)
        click.secho(text.rstrip(), bold=number == 0 or None)


def print_json(value: object) -> None:
    """It takes NumPy's values too. JSON has no NaN or infinity, so those become null."""
    click.echo(json.dumps(_jsonable(value), indent=2, default=str))


def _jsonable(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_jsonable, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if isinstance(value, float) and not math.isfinite(value) else value


def progress(items: Sequence[T], description: str) -> Iterable[T]:
    """Shows a bar on standard error, if that is a terminal. It draws only between items, and so
    disturbs no timing."""
    if not sys.stderr.isatty():
        return items
    console, label = Console(stderr=True), escape(plain(description))
    return track(items, label, auto_refresh=False, console=console, transient=True)


def waiting(description: str) -> AbstractContextManager[object]:
    """Shows a spinner on standard error, if that is a terminal."""
    return Console(stderr=True).status(description) if sys.stderr.isatty() else nullcontext()
