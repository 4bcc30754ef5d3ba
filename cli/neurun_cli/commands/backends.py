"""`neurun backends`"""

from dataclasses import asdict
from itertools import groupby

import click

import neurun
from neurun_cli import options
from neurun_cli.terminal import print_json, print_table


@click.command()
@options.as_json
def backends(as_json: bool) -> None:
    """List the installed backends and custom ops, their packages, and why any is unusable."""
    kernels = neurun.installed_kernels()
    if as_json:
        statuses = list(map(asdict, neurun.installed_backends()))
        print_json({"backends": statuses, "custom_ops": list(map(asdict, kernels))})
        return
    _list_backends()
    for package, group in groupby(kernels, lambda kernel: kernel.package):
        ids = ", ".join(kernel.id for kernel in group)
        click.echo(f"\ncustom ops from {package}:")
        click.echo(click.wrap_text(ids, initial_indent="  ", subsequent_indent="  "))
    for problem in dict.fromkeys(kernel.problem for kernel in kernels if kernel.problem):
        click.echo(f"\nunusable: {problem}")


def _list_backends() -> None:
    statuses = neurun.installed_backends()
    if not statuses:
        click.echo("No backend is installed; add one with `pip install neurun-cpu`.")
        return
    rows = []
    for s in statuses:
        ready = f"ready on {s.device}" if s.device else "ready"
        rows.append((s.name, s.package, f"unusable: {s.problem}" if s.problem else ready))
    print_table(("backend", "package", "status"), rows)
