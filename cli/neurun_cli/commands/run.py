"""`neurun run`"""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TextIO

import click

import neurun
from neurun_cli import options
from neurun_cli.files.finding import Found, find_files
from neurun_cli.files.images import Normalization
from neurun_cli.files.inputs import group_into_runs, usable_suffixes
from neurun_cli.files.labels import labels_by_output
from neurun_cli.files.metadata import Metadata, read_metadata
from neurun_cli.files.results import result_paths
from neurun_cli.report import describe_detections, describe_output
from neurun_cli.results.job import Job, Result
from neurun_cli.terminal import plain, print_json, progress


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter("give a number, or one for each channel with commas") from None


@click.command()
@options.model
@click.argument("inputs", metavar="INPUT...", type=options.PATH, nargs=-1, required=True)
@click.option(
    "--labels",
    type=options.PATH,
    help="A text file with a class name on each line. Default: the model's own.",
)
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=5,
    show_default=True,
    help="How many classes to show.",
)
@click.option(
    "--min-score", default=0.5, show_default=True, help="The least score of an object to show."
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
    help="See --mean. Default: the model's own. The output states the values in use.",
)
@click.option(
    "--sample-rate",
    type=click.IntRange(1, 1 << 20),
    metavar="HZ",
    help="What the model takes. Default: the model's own, or else the file's.",
)
@click.option(
    "--output",
    "-o",
    type=options.PATH,
    help="Save the outputs to a .npy or .npz file, or to a folder.",
)
@options.backends
@options.threads
@click.option("--explain", is_flag=True, help="Show where each op runs.")
@options.as_json
def run(
    model: Path,
    inputs: tuple[Path, ...],
    labels: Path | None,
    top: int,
    min_score: float,
    mean: tuple[float, ...] | None,
    std: tuple[float, ...] | None,
    sample_rate: int | None,
    output: Path | None,
    backends: str | None,
    threads: int | None,
    explain: bool,
    as_json: bool,
) -> None:
    """Run MODEL on images, sounds, text or NumPy files.

    MODEL is a .tflite or .circle file, or an nnpackage as a folder or a zip. Labels, normalisation
    and the sample rate come from its metadata, if it has any.

    INPUT is a file, a folder, or a pattern such as 'photos/**/*.jpg'.

    A model with one input runs once for each file. A model with several takes a file for each, in
    order, or .npz files that hold them all by name.
    """
    normalization = Normalization(mean, std)
    session = neurun.load(model, backends=backends, threads=threads)
    metadata = _at_rate(read_metadata(model), sample_rate, len(session.inputs))
    if metadata.problem:
        _complain(f"Warning: {metadata.problem}")
    names = labels_by_output(labels, session.outputs, metadata)
    found = find_files(inputs, usable_suffixes(session.inputs, metadata))
    _report_search(found)
    runs = group_into_runs(found.files, len(session.inputs))
    destinations = result_paths(output, runs, session.outputs) if output else [None] * len(runs)
    job = Job(session, metadata, normalization, names, top, min_score, len(runs) == 1)
    stdout = sys.stdout  # while the bar shows, that name leads to standard error
    tasks = list(zip(runs, destinations, strict=True))
    wants_bar = len(tasks) > 1 and (as_json or not stdout.isatty())  # else results show progress
    records, failures = [], 0
    for files, destination in progress(tasks, "files") if wants_bar else tasks:
        result = job.run(files, destination)
        if as_json:
            records.append(asdict(result, dict_factory=_without_none))
        else:
            _print(result, min_score, stdout)
        if result.error:
            _complain(f"Error: {', '.join(map(str, files))}: {result.error}")
            failures += 1
    if as_json:
        print_json({"runs": records} | ({"explain": session.explain()} if explain else {}))
    elif explain:
        click.echo(f"\n{session.explain()}")
    if failures and len(runs) > 1:
        _complain(f"{failures} of {len(runs)} runs failed")
    raise SystemExit(int(bool(failures or found.problems)))


def _at_rate(metadata: Metadata, rate: int | None, inputs: int) -> Metadata:
    if rate is None:
        return metadata
    stated = tuple(replace(metadata.input(index), sample_rate=rate) for index in range(inputs))
    return replace(metadata, inputs=stated)


def _report_search(found: Found) -> None:
    if count := len(found.passed_over):
        examples = ", ".join(map(str, found.passed_over[:3])) + ", ..." * (count > 3)
        _complain(f"Passed over {count} file{'s' * (count > 1)} of other kinds: {examples}")
    for problem in found.problems:
        _complain(f"Error: {problem}")


def _print(result: Result, min_score: float, stream: TextIO) -> None:
    notes = zip(result.files, result.notes or (), strict=False)
    lines = [plain(f"{path}: {note}") for path, note in notes]
    lines += map(describe_output, result.outputs or ())
    if result.detections is not None:
        lines.append(describe_detections(result.detections, min_score))
    if result.saved:
        lines.append(plain(f"saved {result.saved}"))
    for line in lines:
        click.echo(line, stream)


def _without_none(fields: Sequence[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if value is not None}


def _complain(message: str) -> None:
    click.echo(plain(message), sys.stderr)
