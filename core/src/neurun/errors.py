"""Every failure that neurun reports. A message names the culprit and the way out."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_NO_MEMORY = "it needs more memory than this process can get"


class Error(Exception):
    """The base of all of neurun's errors."""


class ModelError(Error):
    """The model cannot be read, or contradicts itself."""


class UnsupportedError(Error):
    """The model is valid, but needs something that neurun or the selected backends lack."""


class SettingError(Error):
    """An argument of `load`, or an environment variable, has a bad value."""


class BackendError(Error):
    """A backend or custom kernel is missing, unusable or failed."""


class InputError(Error, ValueError):
    """An array or buffer does not suit the model."""


def choices(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    close = difflib.get_close_matches(wrong, names, n=1)
    guess = f"did you mean {close[0]!r}? " if close else ""
    return f"{guess}choose from {', '.join(map(repr, names))}"


@contextmanager
def blamed_on(culprit: str) -> Iterator[None]:
    """Turns whatever a plugin's code raises into an error that says whose it was."""
    try:
        yield
    except Error:
        raise
    except MemoryError as error:
        raise UnsupportedError(f"{culprit}: {_NO_MEMORY}") from error
    except Exception as error:
        # It may quote the model, whose text must not steer a terminal.
        text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(error))
        raise BackendError(f"{culprit} failed: {type(error).__name__}: {text}") from error


@contextmanager
def located(place: object) -> Iterator[None]:
    """Adds to a complaint about the model or its data where in the model the trouble is."""
    try:
        yield
    except (InputError, ModelError, UnsupportedError) as error:
        raise type(error)(f"{place}: {error}") from error.__cause__
    except MemoryError as error:
        raise UnsupportedError(f"{place}: {_NO_MEMORY}") from error
