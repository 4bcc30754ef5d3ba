"""A sign of life during one long step."""

import sys
from contextlib import AbstractContextManager, nullcontext

from rich.console import Console


def waiting(description: str) -> AbstractContextManager[object]:
    """Shows a spinner on standard error, if that is a terminal."""
    return Console(stderr=True).status(description) if sys.stderr.isatty() else nullcontext()
