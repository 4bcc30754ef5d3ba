"""A comparison, as data and as text."""

import math
from collections.abc import Mapping
from typing import Any

import click

from neurun_cli.comparing.comparison import Check, Comparison
from neurun_cli.comparing.measure import unit
from neurun_cli.terminal import plain, print_table

Record = dict[str, Any]

_HEADER = (
    *("op", "name", "backend", "output"),
    *("error", "limit", "drift", "unit", "verdict", "index", "tensor"),
)


def as_record(comparison: Comparison, first: Check | None, backends: Mapping[int, str]) -> Record:
    def record(check: Check) -> Record:
        info = check.tensor.info
        return {
            "op_index": check.node.index,
            "op": check.node.op.name,
            "backend": backends.get(check.node.index),
            "tensor_index": info.index,
            "tensor": info.name,
            "dtype": check.tensor.type,
            "shape": check.shape,
            "unit": unit(info),
            "error": check.error.size,
            "limit": check.limit,
            "drift": check.drift,
            "diverges": check.diverges,
            "worst": check.error.where if check.error.size else None,
            "run": check.run,
        }

    only_fused = not any(check.diverges for check in comparison.layers)
    return {
        "first_divergence": first and record(first) | {"only_fused": only_fused},
        "layers": [record(x) for x in comparison.layers if x.shape is not None],
        "outputs": list(map(record, comparison.outputs)),
        "not_compared": [x.tensor.info.name for x in comparison.layers if x.shape is None],
    }


def print_report(report: Record) -> None:
    click.echo("Each op on the baseline's inputs. Drift includes the errors of earlier ops.\n")
    _print_checks(report["layers"])
    if report["outputs"]:
        click.echo("\nThe outputs with ops fused as usual, against those of the ops one by one.\n")
        _print_checks(report["outputs"])
    if missing := report["not_compared"]:
        click.echo(plain(f"The baseline lacks {len(missing)} tensors, such as {missing[0]!r}."))
    click.echo()
    for line in _verdict(report):
        click.echo(plain(line))


def _print_checks(checks: list[Record]) -> None:
    rows = [
        (
            *(x["op_index"], x["op"], x["backend"] or "-", f"{x['dtype']} {list(x['shape'])}"),
            *(_amount(x[key], x["unit"]) for key in ("error", "limit", "drift")),
            *(x["unit"], "DIVERGES" if x["diverges"] else "ok", x["tensor_index"], x["tensor"]),
        )
        for x in checks
    ]
    print_table(_HEADER, rows, right={"op", "error", "limit", "drift", "index"})


def _verdict(report: Record) -> list[str]:
    sides = f"{report['backends']} and {report['against']}"
    if not (first := report["first_divergence"]):
        scope = f"tensors: {len(report['layers'])}; runs: {report['runs']}, on {report['inputs']}"
        return [f"{sides} agree ({scope})."]
    tensor = f"tensor {first['tensor_index']} {first['tensor']!r}"
    source = f"op {first['op_index']} ({first['op']}) on {first['backend']}"
    detail = f"In run {first['run']} it has {first['worst']}."
    if math.isfinite(first["error"]):
        error, limit = (_amount(first[key], first["unit"]) for key in ("error", "limit"))
        detail += f" The error is {error} ({first['unit']}), and the limit {limit}."
    if not first["only_fused"]:
        return [f"{sides} first diverge at {source}, in {tensor}.", detail]
    return [
        f"{sides} agree op by op, but not once ops are fused.",
        f"Then they first diverge at {source}, or an op fused into it, in {tensor}.",
        detail,
    ]


def _amount(size: float, unit: str) -> str:
    return f"{size:.1e}" if unit == "relative" and size else f"{size:.0f}"
