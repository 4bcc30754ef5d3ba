"""`neurun bench`"""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import neurun
from neurun.plugin import Settings
from neurun_cli import options
from neurun_cli.terminal import plain, print_json, print_table, progress
from neurun_cli.timing.feeds import MADE_UP_HINT, one_feed
from neurun_cli.timing.trials import Trial
from neurun_cli.timing.units import digits, duration

Row = Mapping[str, Any]

_TIMES = {
    "import": "import_seconds",
    "first load": "first_load_seconds",
    "cached load": "cached_load_seconds",
    **{name: f"{name}_seconds" for name in ("p50", "p90", "p99")},
}
_FEWEST_RUNS_FOR_P99 = 100


def _counts(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> list[int]:
    try:
        return [int(part) for text in texts for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("give whole numbers with commas, like 1,2,4") from None


@click.command()
@click.argument("models", metavar="MODEL...", type=options.PATH, nargs=-1, required=True)
@click.option(
    "--backends",
    multiple=True,
    help="A backend, or a list like opencl,cpu. Repeat the option for a row each.",
)
@click.option(
    "--threads",
    multiple=True,
    callback=_counts,
    metavar="N[,N]",
    help="Thread counts.  [default: NEURUN_NUM_THREADS, or 1 and all cores]",
)
@click.option(
    "--input",
    "inputs",
    type=options.PATH,
    multiple=True,
    help="A file for each input, as for `run`.  [default: made up]",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0.001, 3600),
    default=1.0,
    show_default=True,
    help="How long to time each row.",
)
@click.option("--no-litert", is_flag=True, help="Leave LiteRT out, though it is installed.")
@options.as_json
def bench(
    models: Sequence[Path],
    backends: Sequence[str],
    threads: Sequence[int],
    inputs: Sequence[Path],
    seconds: float,
    no_litert: bool,
    as_json: bool,
) -> None:
    """Measure load time, latency, throughput and memory.

    Each row is measured in new processes, with a cache of their own. LiteRT gets
    rows too, if ai-edge-litert is installed.
    """
    settings = [*map(Settings.read, backends)] or [Settings.read()]
    runtimes: list[str | None] = [",".join(x.backends) for x in settings]
    if not no_litert and find_spec("ai_edge_litert"):
        runtimes.append(None)
    counts = [Settings.read(threads=n).threads for n in threads] or _default_counts()
    rows: list[Row] = []
    for model in models:
        trials = [
            Trial(model, x, n) for n in counts for x in runtimes if x or _may_be_tflite(model)
        ]
        own = _measure(model, list(dict.fromkeys(trials)), inputs, seconds)
        if not as_json:
            click.echo("\n" * bool(rows) + plain(model))
            _print(own)
        rows += own
    if as_json:
        print_json(rows)
    raise SystemExit(int(any("error" in x and x.get("runtime") != "LiteRT" for x in rows)))


def _may_be_tflite(model: Path) -> bool:
    return not model.is_dir() and model.suffix.lower() not in (".circle", ".zip")


def _default_counts() -> list[int]:
    count = Settings.read().threads
    return [count] if os.environ.get("NEURUN_NUM_THREADS", "").strip() else [1, count]


def _measure(
    model: Path, trials: Sequence[Trial], inputs: Sequence[Path], seconds: float
) -> list[Row]:
    try:
        feed = one_feed(model, inputs, [x.info for x in neurun.read_model(model).main.inputs])
    except neurun.Error as error:  # one bad model must not cost the rest
        return [{"model": str(model), "error": str(error)}]
    rows: list[Row] = []
    for trial in progress(trials, model.name):
        found = trial.measure(feed, seconds)
        if found.pop("is_due_to_inputs", False) and not inputs:
            found["error"] += f". {MADE_UP_HINT} with --input"
        rows.append(
            {"model": str(model), "runtime": trial.runtime, "threads": trial.threads} | found
        )
    return rows


def _print(rows: Sequence[Row]) -> None:
    if measured := [row for row in rows if "error" not in row]:
        _print_figures(measured)
    failed = [row for row in rows if "error" in row]
    for runtime, error in dict.fromkeys((x.get("runtime"), x["error"]) for x in failed):
        start = f"{runtime} cannot run it" if runtime else "Error"
        click.echo(plain(f"{start}: {' '.join(error.split())}"), err=runtime != "LiteRT")


def _print_figures(rows: Sequence[Row]) -> None:
    litert = {row["threads"]: row["p50_seconds"] for row in rows if row["runtime"] == "LiteRT"}
    header = ["runtime", "threads", *_TIMES, "runs/s", "memory", *["vs LiteRT"] * bool(litert)]
    lines = []
    for row in rows:
        times = {name: duration(row[key]) for name, key in _TIMES.items()}
        if row["runs"] < _FEWEST_RUNS_FOR_P99:
            times["p99"] = "-"
        memory = "-" if row["memory_bytes"] is None else f"{row['memory_bytes'] / 2**20:.0f} MiB"
        peer = litert.get(row["threads"]) if row["runtime"] != "LiteRT" else None
        ratio = f"{digits(peer / row['p50_seconds'])}x" if peer else ""
        figures = [*times.values(), digits(row["runs_per_second"]), memory, ratio]
        lines.append([row["runtime"], row["threads"], *figures][: len(header)])
    print_table(header, lines, right=header[1:])
