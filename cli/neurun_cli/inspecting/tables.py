"""A model's description, for people."""

from collections.abc import Iterable, Sequence

import click
from rich.filesize import decimal

from neurun_cli.inspecting.facts import Record
from neurun_cli.terminal import plain, print_table

_NUMBERS = {"index", "count", "ops", "multiply-adds", "share", "tensors", "values", "size"}
_EXAMPLES = 4  # of labels, and of kinds of op


def print_description(facts: Record) -> None:
    size = decimal(sum(total["bytes"] for total in facts["weights"]))
    work = f"{facts['multiply_adds']:,} multiply-adds"
    ops = f"{facts['op_count']:,} op{'s' * (facts['op_count'] != 1)}"
    click.echo(plain(f"{facts['model']}: {ops}, {size} of weights, {work}"))
    _section(
        ["tensor", "index", "type", "quantisation", "name"],
        [
            (kind, x["index"], tensor_type(x), _quantization(x["quantization"]), x["name"])
            for kind in ("input", "output")
            for x in facts[f"{kind}s"]
        ],
    )
    _section(
        ["signature", "tensor", "name", "type"],
        [
            (key + " (main)" * signature["is_main"], kind, name, tensor_type(x))
            for key, signature in facts["signatures"].items()
            for kind in ("input", "output")
            for name, x in signature[f"{kind}s"].items()
        ],
    )
    _section(
        ["op", "count", "multiply-adds", "share"],
        [(x["op"], x["count"], *_work(x["multiply_adds"], facts)) for x in facts["op_kinds"]],
    )
    _section(
        ["weights", "tensors", "values", "size"],
        [
            (x["dtype"], x["tensors"], f"{x['values']:,}", decimal(x["bytes"]))
            for x in facts["weights"]
        ],
    )
    _section(["metadata", "value"], _metadata(facts))
    _section(
        ["op", "name", "backend", "multiply-adds", "index", "type", "tensor, or reason"],
        (row for op in facts.get("ops", ()) for row in _op_rows(op, facts)),
    )
    _section(
        ["backend", "ops", "kinds", "reason"],
        [
            (x["backend"] or "-", x["count"], _some(x["kinds"]), x["reason"])
            for x in facts["placement"]
        ],
    )
    if facts["problem"]:
        click.echo(f"\nIt does not compile as it is: {plain(facts['problem'])}")


def tensor_type(tensor: Record) -> str:
    """A size that the file leaves open has a "?" after its placeholder."""
    sizes = [f"{size}{'?' * (i in tensor['open_axes'])}" for i, size in enumerate(tensor["shape"])]
    return f"{tensor['dtype']} [{', '.join(sizes)}]{' dynamic' * tensor['dynamic']}"


def _section(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if listed := list(rows):
        click.echo()
        print_table(header, listed, _NUMBERS)


def _quantization(parameters: Record | None) -> str:
    parts = [
        f"{key.replace('_', ' ')} {value:.7g}" if key != "block" else f"blocks of {list(value)}"
        for key, value in (parameters or {}).items()
    ]
    return ", ".join(parts) or "-"


def _work(multiply_adds: int, facts: Record) -> tuple[str, str]:
    if not multiply_adds:
        return "", ""
    return f"{multiply_adds:,}", f"{multiply_adds / facts['multiply_adds']:.1%}"


def _op_rows(op: Record, facts: Record) -> Iterable[Sequence[object]]:
    work, _ = _work(op["multiply_adds"], facts)
    yield op["path"], op["op"], op["backend"] or "-", work, "", "", op["reason"]
    for kind in ("input", "output"):
        for x in filter(None, op[f"{kind}s"]):
            role = "  constant" if x["constant"] else f"  {kind}"
            yield "", role, "", "", x["index"], tensor_type(x), x["name"]


def _metadata(facts: Record) -> Iterable[tuple[str, object]]:
    metadata = facts["metadata"]
    rows: list[tuple[str, object]] = [("written by", facts["description"])]
    rows += [(key, value) for key, value in metadata.items() if isinstance(value, str)]
    for kind in ("input", "output"):
        rows += [(f"{kind} {i}", _about(x)) for i, x in enumerate(metadata[f"{kind}s"])]
    rows += [("packed file", f"{x['name']} ({decimal(x['size'])})") for x in metadata["files"]]
    rows += [("entry", f"{name} ({decimal(n)})") for name, n in facts["metadata_entries"].items()]
    return [(key, value) for key, value in rows if value]


def _about(tensor: Record) -> str:
    parts = [
        tensor["name"],
        tensor["std"] and f"mean {list(tensor['mean'])}, std {list(tensor['std'])}",
        tensor["sample_rate"] and f"{tensor['sample_rate']} Hz",
        tensor["labels"]
        and f"{len(tensor['labels'])} labels: {_some(list(map(repr, tensor['labels'])))}",
        " ".join(tensor["description"].split()),
    ]
    return "; ".join(filter(None, parts))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_EXAMPLES]) + ", ..." * (len(names) > _EXAMPLES)
