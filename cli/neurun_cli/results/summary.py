"""One output, cut down to what a person wants to know."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from neurun import OperandInfo
from neurun.ir import STRING, Array
from neurun_cli.files.labels import Labels
from neurun_cli.results.kinds import is_class_map

MAX_ROWS = 16  # of a batch
MAX_VALUES = 4096  # to list in full


@dataclass(frozen=True)
class Score:
    index: int
    label: str | None
    score: float  # of an area, its share of the pixels


@dataclass(frozen=True)
class ScoreOverTime(Score):
    peak: float
    peak_at: float  # seconds


@dataclass(frozen=True)
class Stretch(Score):
    """Windows in a row that have the same best class."""

    start: float
    end: float


@dataclass(frozen=True)
class Summary:
    """Numbers are dequantised. What does not apply to the output is None."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    top: Sequence[Sequence[Score]] | None = None  # for each row of the batch
    areas: Sequence[Score] | None = None
    timeline: Sequence[Stretch] | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    values: Array | None = None


def summarize(
    info: OperandInfo, array: Array, labels: Labels | None, top: int, edges: Array | None = None
) -> Summary:
    """With `edges`, the array has a first axis of windows, and those are their times."""
    summary = Summary(info.name, str(array.dtype), array.shape)
    if array.dtype == STRING:
        return replace(summary, values=array)
    if array.size == 0 or array.dtype.kind == "c":
        return summary
    values = info.dequantize(array).astype(np.float64)
    with np.errstate(all="ignore"):
        summary = replace(summary, min=values.min(), max=values.max(), mean=values.mean())
        if not labels and array.size <= MAX_VALUES:
            summary = replace(summary, values=values)
        rows = values.reshape(-1, values.shape[-1] if values.ndim else 1)
        if edges is not None:
            is_scores = len(rows) == len(edges) - 1 and values.ndim > 1
            return _over_time(summary, rows, labels or {}, top, edges) if is_scores else summary
    if is_class_map(replace(info, shape=array.shape)):
        return replace(summary, areas=_areas(array, array.size, labels or {}, top))
    if len(rows) <= (MAX_ROWS if labels or values.ndim == 2 else 1):
        return replace(summary, top=[_best(row, labels or {}, top) for row in rows])
    if labels and values.ndim == 4:  # a segmenter's scores, or its one mask
        classes = rows.argmax(1) if rows.shape[1] > 1 else np.zeros((rows > 0.5).sum(), int)
        return replace(summary, areas=_areas(classes, len(rows), labels, top))
    return summary


def _best(scores: Array, labels: Labels, top: int) -> list[Score]:
    indices = np.argsort(-scores, kind="stable")[:top].tolist()
    return [Score(index, labels.get(index), float(scores[index])) for index in indices]


def _areas(classes: Array, pixels: int, labels: Labels, top: int) -> list[Score]:
    indices, counts = (array.tolist() for array in np.unique(classes, return_counts=True))
    shares = [Score(i, labels.get(i), n / pixels) for i, n in zip(indices, counts, strict=True)]
    return sorted(shares, key=lambda share: -share.score)[:top]


def _over_time(summary: Summary, rows: Array, labels: Labels, top: int, edges: Array) -> Summary:
    # The last window may be mostly padding, and counts only for the sound in it.
    best = _best(np.average(rows, 0, np.diff(edges)), labels, top)
    if len(rows) == 1:
        return replace(summary, top=[best])
    peaks = [
        ScoreOverTime(
            **vars(score),
            peak=rows[:, score.index].max(),
            peak_at=edges[rows[:, score.index].argmax()],
        )
        for score in best
    ]
    timeline, start = [], 0
    for index, group in groupby(rows.argmax(1).tolist() if labels else ()):
        end = start + len(list(group))
        score = rows[start:end, index].mean()
        timeline.append(Stretch(index, labels.get(index), score, edges[start], edges[end]))
        start = end
    return replace(summary, top=[peaks], timeline=timeline or None)
