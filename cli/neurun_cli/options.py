"""The arguments that several commands take."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)

model = click.argument("model", type=PATH)
backends = click.option("--backends", help="Overrides NEURUN_BACKENDS.")
threads = click.option("--threads", type=int, help="Overrides NEURUN_NUM_THREADS.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of text.")
