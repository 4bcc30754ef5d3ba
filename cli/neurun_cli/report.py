"""A model's outputs, for people."""

from collections.abc import Iterator, Sequence

from neurun_cli.results.detections import Detection
from neurun_cli.results.summary import MAX_ROWS, Score, ScoreOverTime, Summary
from neurun_cli.terminal import plain


def describe_output(summary: Summary) -> str:
    return "\n".join(map(plain, _output_lines(summary)))


def describe_detections(detections: Sequence[Detection], min_score: float) -> str:
    count = f"{len(detections)} object{'s' * (len(detections) != 1)}"
    lines = [f"{count} with a score of at least {min_score:g}, which --min-score sets"]
    for found in detections:
        corners = f"({found.left:.4g}, {found.top:.4g}) to ({found.right:.4g}, {found.bottom:.4g})"
        lines.append(f"  {found.score:10.4g}  {_named(found)}  from {corners}")
    return "\n".join(map(plain, lines))


def _output_lines(summary: Summary) -> Iterator[str]:
    title = f"output {summary.name!r} ({summary.dtype} {list(summary.shape)})"
    if summary.top:
        yield title + _ranking(summary.top[0], summary.shape)
        for number, row in enumerate(summary.top):
            if len(summary.top) > 1:
                yield f" row {number}"
            yield from map(_score_line, row)
    elif summary.areas:
        yield f"{title}: share of the pixels"
        yield from (f"  {area.score:10.1%}  {_named(area)}" for area in summary.areas)
    elif summary.mean is not None:
        yield f"{title}: from {summary.min:.6g} to {summary.max:.6g}, mean {summary.mean:.6g}"
    elif summary.values is not None:
        texts = (repr(item.decode(errors="replace")) for item in summary.values.flat[:MAX_ROWS])
        yield f"{title}: {', '.join(texts)}{', ...' * (summary.values.size > MAX_ROWS)}"
    else:
        yield title
    if summary.timeline:
        yield " the best class at each time"
        for stretch in summary.timeline:
            yield f"{_score_line(stretch)}  from {stretch.start:.2f} to {stretch.end:.2f} s"


def _ranking(row: Sequence[Score], shape: Sequence[int]) -> str:
    """Without labels, the numbers may be coordinates or an embedding, and not scores."""
    if isinstance(row[0], ScoreOverTime):
        return ": mean over time"
    is_part = row[0].label is None and shape and len(row) < shape[-1]
    return f": the largest of {shape[-1]} values" if is_part else ""


def _score_line(score: Score) -> str:
    line = f"  {score.score:10.4g}  {_named(score)}"
    if isinstance(score, ScoreOverTime):
        return f"{line}  (peak {score.peak:.4g} at {score.peak_at:.2f} s)"
    return line


def _named(entry: Score | Detection) -> str:
    return f"[{entry.index}] {entry.label or ''}".rstrip()
