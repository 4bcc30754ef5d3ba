"""The inputs to time a model on."""

from collections.abc import Sequence
from pathlib import Path

import click

from neurun import OperandInfo
from neurun_cli.files import FileError
from neurun_cli.files.inputs import Feed, group_into_runs, read_inputs
from neurun_cli.files.made_up import made_up_inputs
from neurun_cli.files.metadata import read_metadata

MADE_UP_HINT = "The inputs were made up, in the shapes that the file records; give real ones"


def one_feed(model: Path, paths: Sequence[Path], infos: Sequence[OperandInfo]) -> Feed:
    """From the files of one run, or made up if there are none."""
    if not paths:
        return Feed(positional=made_up_inputs(infos))
    files, *others = group_into_runs(paths, len(infos))
    if others:
        raise FileError(f"these files make {1 + len(others)} runs; give the inputs of one")
    try:
        return read_inputs(files, infos, metadata=read_metadata(model))
    except FileError as error:
        raise FileError(f"{', '.join(map(click.format_filename, files))}: {error}") from None
