"""The entry point of the `neurun` command."""

from typing import Any

import click

import neurun
from neurun_cli.commands.backends import backends
from neurun_cli.commands.cache import cache
from neurun_cli.commands.demo import demo
from neurun_cli.commands.new_plugin import new_plugin
from neurun_cli.commands.run import run


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except neurun.Error as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Group,
    commands=[backends, cache, demo, new_plugin, run],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="neurun")
def main() -> None:
    """Run .tflite and .circle models, and nnpackages. NEURUN_BACKENDS chooses where."""
