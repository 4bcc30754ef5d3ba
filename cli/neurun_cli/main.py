"""The entry point of the `neurun` command."""

import io
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

import neurun
from neurun_cli import commands


class _Group(click.Group):
    """Each module of `commands` has a command of its own name, and is imported only for that."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"{commands.__name__}.{name}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except neurun.Error as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Group,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="neurun")
def main() -> None:
    """Run .tflite and .circle models, and nnpackages. NEURUN_BACKENDS chooses where."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack the letters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
