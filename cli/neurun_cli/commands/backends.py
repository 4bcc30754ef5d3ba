"""`neurun backends`"""

import click

import neurun


@click.command()
def backends() -> None:
    """List the installed backends, their packages, and why any is unusable."""
    statuses = neurun.installed_backends()
    if not statuses:
        click.echo("No backend is installed; add one with `pip install neurun-cpu`.")
        return
    rows = [("backend", "package", "status")]
    rows += [
        (s.name, s.package, f"unusable: {s.problem}" if s.problem else "ready") for s in statuses
    ]
    name_width, package_width = (max(len(row[i]) for row in rows) for i in range(2))
    for name, package, status in rows:
        click.echo(f"{name:{name_width}}  {package:{package_width}}  {status}")
