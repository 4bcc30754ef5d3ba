"""`neurun profile`"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import click

import neurun
from neurun_cli import options
from neurun_cli.files.inputs import Feed
from neurun_cli.terminal import plain, print_json, print_table, progress
from neurun_cli.timing.feeds import MADE_UP_HINT, one_feed
from neurun_cli.timing.units import digits, duration

Row = dict[str, Any]

_SECONDS = 1.0  # of runs, unless their number is given
_FEWEST_RUNS, _MOST_RUNS = 3, 100
_ROUNDS = 10
_MOST_SPANS = 300_000
_FIGURES = ["time", "share", "GMAC/s", "GB/s"]


@click.command()
@options.model
@click.argument("inputs", metavar="[INPUT]...", type=options.PATH, nargs=-1)
@click.option(
    "--runs",
    type=click.IntRange(1, 10_000),
    help="How many runs to time.  [default: a second's worth, from 3 to 100]",
)
@click.option(
    "--top", type=click.IntRange(min=1), default=20, show_default=True, help="Rows to show."
)
@click.option("--all", "show_all", is_flag=True, help="Show every row, in running order.")
@click.option("--signature", help="Profile this signature in place of the main graph.")
@click.option("--trace", type=options.PATH, help="Save a Chrome trace, for ui.perfetto.dev.")
@options.backends
@options.threads
@options.as_json
def profile(
    model: Path,
    inputs: Sequence[Path],
    runs: int | None,
    top: int,
    show_all: bool,
    signature: str | None,
    trace: Path | None,
    backends: str | None,
    threads: int | None,
    as_json: bool,
) -> None:
    """Show the time of each op or fused group of MODEL.

    INPUT is a file for each input, as for `run`. Without any, the inputs are made up.
    """
    session = neurun.load(model, backends=backends, threads=threads)
    runner = session if signature is None else session.signatures[signature]
    feed = one_feed(model, inputs, runner.inputs)
    try:
        found, seconds = _measure(runner, feed, runs)
    except neurun.InputError as error:
        raise (error if inputs else neurun.InputError(f"{error}. {MADE_UP_HINT}")) from None
    times = found.by_op()
    whole = sum(x.seconds for x in times)
    report: Row = {
        "model": str(model),
        "backends": session.settings.backends,
        "threads": session.settings.threads,
        "made_up_inputs": not inputs,
        "runs": len(found.runs),
        "run_seconds": seconds,
        "op_seconds": whole,
        "ops": [{"label": x.label} | asdict(x) | _figures([x], whole) for x in times],
        "by_kind": _summary(times, lambda x: x.name.partition("+")[0], whole),
        "by_backend": _summary(times, lambda x: x.backend, whole),
    }
    if as_json:
        print_json(report)
    else:
        _print(report, None if show_all else top)
    if trace:
        found.save(trace)
        click.echo(f"\nsaved {plain(trace)}; open it at https://ui.perfetto.dev", err=as_json)


def _measure(runner: neurun.Runner, feed: Feed, runs: int | None) -> tuple[neurun.Profile, float]:
    """Also the time of a run with no timers. The two kinds take turns, as machines are noisy."""

    def some(count: int) -> neurun.Profile:
        return runner.profile(*feed.positional, runs=count, **feed.named)

    if runs is None:
        sample = some(1)
        affordable = min(int(_SECONDS / sample.seconds), _MOST_SPANS // len(sample.spans))
        runs = max(_FEWEST_RUNS, min(affordable, _MOST_RUNS))
    rounds = min(_ROUNDS, max(1, runs // _FEWEST_RUNS))  # each starts with a run that is not timed
    traced: list[Sequence[neurun.Span]] = []
    times: list[float] = []
    for count in progress([len(range(i, runs, rounds)) for i in range(rounds)], "profile"):
        traced += some(count).runs
        times += (_plain_seconds(runner, feed) for _ in range(count))
    return neurun.Profile(traced), median(times)


def _plain_seconds(runner: neurun.Runner, feed: Feed) -> float:
    run, start = partial(runner.run, *feed.positional, **feed.named), perf_counter()
    run()
    return perf_counter() - start


def _figures(times: Sequence[neurun.OpTime], whole: float) -> Row:
    seconds = sum(x.seconds for x in times)
    return {
        "seconds": seconds,
        "share": whole and seconds / whole,
        "multiply_adds_per_second": seconds and sum(x.multiply_adds for x in times) / seconds,
        "bytes_per_second": seconds and sum(x.nbytes for x in times) / seconds,
    }


def _summary(
    times: Sequence[neurun.OpTime], key: Callable[[neurun.OpTime], str], whole: float
) -> list[Row]:
    groups = defaultdict(list)
    for x in times:
        groups[key(x)].append(x)
    rows = ({"name": name, "count": len(xs)} | _figures(xs, whole) for name, xs in groups.items())
    return sorted(rows, key=lambda row: -row["seconds"])


def _print(report: Row, top: int | None) -> None:
    inputs = "made-up inputs" if report["made_up_inputs"] else "your inputs"
    where = f"{','.join(report['backends'])}, threads={report['threads']}"
    click.echo(plain(f"{report['model']} on {where}: medians of {report['runs']} runs on {inputs}"))
    run, ops = duration(report["run_seconds"]), duration(report["op_seconds"])
    click.echo(f"A run takes {run}. With timers in them, its ops add up to {ops}.")
    if not report["ops"]:
        return
    click.echo()
    _print_ops(report["ops"], top)
    for title in ("kind", "backend"):
        if len(rows := report[f"by_{title}"]) > 1:
            click.echo()
            lines = ([x["name"], x["count"], *_cells(x)] for x in rows)
            print_table([title, "count", *_FIGURES], lines, right=["count", *_FIGURES])


def _print_ops(rows: Sequence[Row], top: int | None) -> None:
    rest: Sequence[Row] = []
    if top:
        rows = sorted(rows, key=lambda row: -row["seconds"])
        rows, rest = rows[:top], rows[top:]
    calls = ["calls"] * any(x["calls"] != 1 for x in rows)
    lines = (
        [
            *(_shortened(x["label"]), x["name"], x["backend"]),
            "" if x["shape"] is None else list(x["shape"]),
            *(x[key] for key in calls),
            *_cells(x),
        ]
        for x in rows
    )
    print_table(["op", "name", "backend", "output", *calls, *_FIGURES], lines, [*calls, *_FIGURES])
    if rest:
        seconds, share = (sum(x[key] for x in rest) for key in ("seconds", "share"))
        click.echo(f"{len(rest)} more take {duration(seconds)} ({share:.1%}); --all shows them")


def _cells(row: Row) -> list[str]:
    rates = (row[f"{unit}_per_second"] for unit in ("multiply_adds", "bytes"))
    shown = (digits(round(rate / 1e9, 3)) if rate >= 1e6 else "" for rate in rates)
    return [duration(row["seconds"]), f"{row['share']:.1%}", *shown]


def _shortened(label: str) -> str:
    return label if len(label) <= 32 else f"{label[:29]}..."
