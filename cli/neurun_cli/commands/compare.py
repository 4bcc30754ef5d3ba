"""`neurun compare`"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

import neurun
from neurun.ir import Array, Graph, Model
from neurun_cli import options
from neurun_cli.comparing.comparison import Comparison
from neurun_cli.comparing.litert import KERNEL_SETS, LiteRT
from neurun_cli.comparing.measure import Tolerance
from neurun_cli.comparing.probes import Probed
from neurun_cli.comparing.report import as_record, print_report
from neurun_cli.files import FileError
from neurun_cli.files.images import Normalization
from neurun_cli.files.inputs import group_into_runs, read_inputs
from neurun_cli.files.made_up import made_up_inputs
from neurun_cli.graphs import chosen_graph
from neurun_cli.terminal import print_json, progress
from neurun_cli.waiting import waiting

_LITERT = "litert"


@click.command(context_settings={"show_default": True})
@options.model
@click.argument("inputs", metavar="[INPUT...]", type=options.PATH, nargs=-1)
@options.backends
@click.option("--against", default="reference", help="The baseline: backends, or `litert`.")
@click.option(
    "--litert-kernels",
    type=click.Choice(list(KERNEL_SETS)),
    help="Compare against these kernels of LiteRT.  [default: optimized]",
)
@click.option("--signature", help="Compare this signature, in place of the main graph.")
@click.option("--runs", type=click.IntRange(min=1), default=3, help="How many inputs to make up.")
@click.option(
    "--steps", type=click.IntRange(min=0), default=1, help="The limit for a quantised result."
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=1e-4,
    help="The limit for a float result, as a share of its largest value.",
)
@options.threads
@options.as_json
def compare(
    model: Path,
    inputs: tuple[Path, ...],
    backends: str | None,
    against: str,
    litert_kernels: str | None,
    signature: str | None,
    runs: int,
    steps: int,
    tolerance: float,
    threads: int | None,
    as_json: bool,
) -> None:
    """Compare a backend with another, or with LiteRT, and name the first tensor that diverges.

    Each op gets the baseline's inputs, so that rounding does not add up and a wrong op stands out.
    The exit status is 1 if a tensor diverges. Without INPUT files, the inputs are made up.
    """
    baseline: LiteRT | Probed
    with waiting("compiling"):
        file = neurun.read_model(model)
        graph = chosen_graph(file, signature)
        session = neurun.load(model, backends=backends, threads=threads)
        if session.settings.is_auto:
            raise click.UsageError("`auto` may choose differently each time; name the --backends")
        whole = session.signatures[signature] if signature else session
        if litert_kernels or against.lower() == _LITERT:
            kernels = litert_kernels or "optimized"
            baseline, against = LiteRT(model, graph, signature, kernels), f"LiteRT ({kernels})"
        else:
            with _without_op_settings():
                baseline = Probed(graph, against, threads)
        ops = Probed(graph, session.settings.backends, threads)

    comparison = Comparison(graph, ops, Tolerance(steps, tolerance))
    sources = group_into_runs(inputs, len(whole.inputs)) if inputs else []
    count = len(sources) or runs
    for run in progress(range(count), "comparing"):
        feed = _read(sources[run], file, graph) if inputs else made_up_inputs(whole.inputs, run)
        try:
            outputs = dict(zip(graph.outputs, whole.run(*feed), strict=True))
        except (neurun.InputError, neurun.ModelError) as error:
            advice = "" if inputs else ". The inputs were made up; give INPUT files that suit it"
            raise neurun.InputError(f"{error}{advice}") from error
        comparison.add_run(feed, outputs, baseline.run(feed))
    with waiting("looking for the first divergence"):
        load = partial(neurun.load, backends=session.settings.backends, threads=threads)
        first = comparison.first_divergence(load)

    report = {
        "backends": ",".join(session.settings.backends),
        "against": against,
        "inputs": "the files" if inputs else "made-up inputs",
        "runs": count,
        **as_record(comparison, first, ops.backends()),
    }
    (print_json if as_json else print_report)(report)
    raise SystemExit(int(first is not None))


def _read(files: Sequence[Path], file: Model, graph: Graph) -> list[Array]:
    """In the graph's order and types, which a graph without ops brings them into."""
    tensor_names = {
        alias: graph.inputs[position].info.name
        for signature in file.signatures.values()
        if signature.graph is graph
        for alias, position in signature.inputs.items()
    }
    with _without_op_settings():
        echo = neurun.load(Graph(graph.inputs, graph.inputs, ()), backends="reference")
    try:
        feed = read_inputs(files, echo.inputs, Normalization(None, None))
        named = {tensor_names.get(name, name): array for name, array in feed.named.items()}
        return list(echo.run(*feed.positional, **named))
    except neurun.Error as error:
        raise FileError(f"{', '.join(map(click.format_filename, files))}: {error}") from error


@contextmanager
def _without_op_settings() -> Iterator[None]:
    """They would send an op to one backend on both sides, where it would agree with itself."""
    names = [name for name in os.environ if name.startswith("NEURUN_OP_BACKEND_")]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)
