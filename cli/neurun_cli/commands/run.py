"""`neurun run`"""

from collections.abc import Sequence
from pathlib import Path

import click

import neurun
from neurun_cli.files.images import Normalization
from neurun_cli.files.inputs import group_into_runs, read_inputs
from neurun_cli.files.labels import Labels, labels_by_output
from neurun_cli.files.results import result_paths, save_outputs
from neurun_cli.report import describe_output

_PATH = click.Path(path_type=Path)


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter("give a number, or one for each channel with commas") from None


@click.command()
@click.argument("model", type=_PATH)
@click.argument("inputs", metavar="INPUT...", type=_PATH, nargs=-1, required=True)
@click.option("--labels", type=_PATH, help="A text file with a class name on each line.")
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=5,
    show_default=True,
    help="How many classes to show.",
)
@click.option(
    "--mean",
    callback=_numbers,
    metavar="M[,M,M]",
    help="Images become (pixel - mean) / std, from pixels of 0 to 255.",
)
@click.option(
    "--std",
    callback=_numbers,
    metavar="S[,S,S]",
    help="See --mean. The output states the values in use.",
)
@click.option(
    "--output", "-o", type=_PATH, help="Save the outputs to a .npy or .npz file, or to a folder."
)
@click.option("--backends", help="Overrides NEURUN_BACKENDS.")
@click.option("--threads", type=int, help="Overrides NEURUN_NUM_THREADS.")
@click.option("--explain", is_flag=True, help="Show where each op runs.")
def run(
    model: Path,
    inputs: tuple[Path, ...],
    labels: Path | None,
    top: int,
    mean: tuple[float, ...] | None,
    std: tuple[float, ...] | None,
    output: Path | None,
    backends: str | None,
    threads: int | None,
    explain: bool,
) -> None:
    """Run MODEL on images, .npy files or .npz files.

    MODEL is a .tflite or .circle file, or an nnpackage as a folder or a zip.

    A model with one input runs once for each file. A model with several takes a file for each, in
    order, or .npz files that hold them all by name.
    """
    normalization = Normalization(mean, std)
    session = neurun.load(model, backends=backends, threads=threads)
    names = labels_by_output(labels, session.outputs) if labels else [None] * len(session.outputs)
    runs = group_into_runs(inputs, len(session.inputs))
    destinations = result_paths(output, runs, session.outputs) if output else [None] * len(runs)
    failed = False
    for files, destination in zip(runs, destinations, strict=True):
        try:
            outputs = _run_once(session, files, normalization, names, top)
            if destination:
                save_outputs(destination, session.outputs, outputs)
                click.echo(f"saved {click.format_filename(destination)}")
        except neurun.Error as error:  # one bad file must not cost the rest
            click.echo(f"Error: {', '.join(map(click.format_filename, files))}: {error}", err=True)
            failed = True
    if explain:
        click.echo(f"\n{session.explain()}")
    raise SystemExit(int(failed))


def _run_once(
    session: neurun.Session,
    files: Sequence[Path],
    normalization: Normalization,
    names: Sequence[Labels | None],
    top: int,
) -> neurun.Outputs:
    feed = read_inputs(files, session.inputs, normalization)
    outputs = session.run(*feed.positional, **feed.named)
    for path, note in zip(files, feed.notes, strict=True):
        click.echo(f"{click.format_filename(path)}: {note}")
    for info, array, labels in zip(session.outputs, outputs, names, strict=True):
        click.echo(describe_output(info, array, labels, top))
    return outputs
