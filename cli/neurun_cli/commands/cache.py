"""`neurun cache`"""

import click

import neurun
from neurun_cli import options
from neurun_cli.terminal import plain, print_json


@click.command()
@click.option("--clear", is_flag=True, help="Remove the entries, and no other file.")
@options.as_json
def cache(clear: bool, as_json: bool) -> None:
    """Show the cache of compiled code and measurements. NEURUN_CACHE_DIR moves it."""
    folder = neurun.CacheFolder.find()
    if clear:
        folder.clear()
    sizes = folder.sizes()
    size = sum(sizes.values())
    if as_json:
        usage = {"entries": len(sizes), "bytes": size, "max_bytes": folder.max_bytes}
        print_json({"folder": folder.path, **usage, "problem": folder.problem})
    else:
        click.echo(f"folder   {plain(folder.path)}")
        click.echo(f"entries  {len(sizes)}")
        click.echo(f"size     {size / 2**20:.1f} of {folder.max_bytes >> 20} MiB")
        if folder.problem:
            click.echo(f"unused   {plain(folder.problem)}")
    if clear and sizes:
        raise click.ClickException(f"cannot remove {next(iter(sizes))}")
