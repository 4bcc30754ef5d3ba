"""`neurun cache`"""

import click

import neurun


@click.command()
@click.option("--clear", is_flag=True, help="Remove the entries, and no other file.")
def cache(clear: bool) -> None:
    """Show the cache of compiled code and measurements. NEURUN_CACHE_DIR moves it."""
    folder = neurun.CacheFolder.find()
    if clear:
        folder.clear()
    sizes = folder.sizes()
    click.echo(f"folder   {folder.path}")
    click.echo(f"entries  {len(sizes)}")
    click.echo(f"size     {sum(sizes.values()) / 2**20:.1f} of {folder.max_bytes >> 20} MiB")
    if folder.problem:
        click.echo(f"unused   {folder.problem}")
    if clear and sizes:
        raise click.ClickException(f"cannot remove {next(iter(sizes))}")
