"""`neurun backends`"""

from itertools import groupby

import click

import neurun


@click.command()
def backends() -> None:
    """List the installed backends and custom ops, their packages, and why any is unusable."""
    _list_backends()
    kernels = neurun.installed_kernels()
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
    rows = [("backend", "package", "status")]
    for s in statuses:
        ready = f"ready on {s.device}" if s.device else "ready"
        rows.append((s.name, s.package, f"unusable: {s.problem}" if s.problem else ready))
    name_width, package_width = (max(len(row[i]) for row in rows) for i in range(2))
    for name, package, status in rows:
        click.echo(f"{name:{name_width}}  {package:{package_width}}  {status}")
