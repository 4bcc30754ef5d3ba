"""`neurun inspect`"""

from pathlib import Path

import click

import neurun
from neurun_cli import options
from neurun_cli.files import FileError
from neurun_cli.files.metadata import read_metadata
from neurun_cli.graphs import chosen_graph
from neurun_cli.inspecting.boxes import boxes_of
from neurun_cli.inspecting.facts import describe, walk
from neurun_cli.inspecting.pictures import FORMATS
from neurun_cli.inspecting.placing import Placing, place
from neurun_cli.inspecting.tables import print_description
from neurun_cli.terminal import plain, print_json, waiting


@click.command()
@options.model
@click.option("--ops", is_flag=True, help="List each op, with its tensors' indices and names.")
@click.option("--picture", type=options.PATH, help="Draw the graph in a .svg or .dot file.")
@click.option("--signature", help="Describe this signature, in place of the main graph.")
@click.option("--no-compile", is_flag=True, help="Only read the file, and leave out the placement.")
@options.backends
@options.as_json
def inspect(
    model: Path,
    ops: bool,
    picture: Path | None,
    signature: str | None,
    no_compile: bool,
    backends: str | None,
    as_json: bool,
) -> None:
    """Show a model's inputs, outputs, ops, weights and metadata, and where its ops run.

    It also describes a model that does not compile, and says why it does not.
    """
    if picture and picture.suffix.lower() not in FORMATS:
        raise click.BadParameter(
            f"its name must end in {' or '.join(FORMATS)}", None, None, "--picture"
        )
    with waiting("reading the model" if no_compile else "compiling"):
        file = neurun.read_model(model)
        graph = chosen_graph(file, signature)
        nodes = (node for _, node in walk(file.main, *(x.graph for x in file.signatures.values())))
        placing = Placing() if no_compile else place(model, nodes, signature, backends)
    facts = {"model": click.format_filename(model)}
    facts |= describe(file, graph, placing, read_metadata(model))
    if not ops:
        del facts["ops"]
    (print_json if as_json else print_description)(facts)
    if picture:
        try:
            picture.write_text(FORMATS[picture.suffix.lower()](boxes_of(graph, placing)), "utf-8")
        except OSError as error:
            raise FileError(f"cannot write {plain(picture)}: {error.strerror}") from error
        click.echo(f"\nsaved {plain(picture)}", err=as_json)
