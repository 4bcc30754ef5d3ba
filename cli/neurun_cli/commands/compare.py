"""`neurun compare`"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import click

import neurun
from neurun_cli import options
from neurun_cli.comparing.comparison import Comparison
from neurun_cli.comparing.feeds import read_feeds
from neurun_cli.comparing.litert import KERNEL_SETS, LiteRT
from neurun_cli.comparing.measure import Tolerance
from neurun_cli.comparing.probes import Probed
from neurun_cli.comparing.report import as_record, print_report
from neurun_cli.files.made_up import made_up_inputs
from neurun_cli.files.metadata import Metadata, read_metadata
from neurun_cli.graphs import chosen_graph
from neurun_cli.terminal import print_json, progress, waiting

_LITERT = "litert"
_MADE_UP_RUNS, _FILE_RUNS = 3, 100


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
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    help=f"The most runs.  [default: {_MADE_UP_RUNS}, or {_FILE_RUNS} on files]",
)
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
    runs: int | None,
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
        if inputs:
            metadata = read_metadata(model) if graph is file.main else Metadata()
            with _without_op_settings():
                feeds = list(islice(read_feeds(inputs, file, graph, metadata), runs or _FILE_RUNS))
        else:
            feeds = [made_up_inputs(whole.inputs, seed) for seed in range(runs or _MADE_UP_RUNS)]
        if litert_kernels or against.lower() == _LITERT:
            kernels = litert_kernels or "optimized"
            baseline, against = LiteRT(model, graph, signature, kernels), f"LiteRT ({kernels})"
        else:
            with _without_op_settings():
                baseline = Probed(graph, against, threads)
        ops = Probed(graph, session.settings.backends, threads)

    comparison = Comparison(graph, ops, Tolerance(steps, tolerance))
    for feed in progress(feeds, "comparing"):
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
        "runs": len(feeds),
        **as_record(comparison, first, ops.backends()),
    }
    (print_json if as_json else print_report)(report)
    raise SystemExit(int(first is not None))


@contextmanager
def _without_op_settings() -> Iterator[None]:
    """They would send an op to one backend on both sides, where it would agree with itself."""
    names = [name for name in os.environ if name.startswith("NEURUN_OP_BACKEND_")]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)
