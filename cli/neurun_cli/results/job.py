"""Runs a model on one set of files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import neurun
from neurun.ir import Array
from neurun_cli.files import FileError
from neurun_cli.files.images import Normalization
from neurun_cli.files.inputs import Feed, read_inputs
from neurun_cli.files.labels import Labels
from neurun_cli.files.metadata import Metadata
from neurun_cli.files.results import save_outputs
from neurun_cli.results.detections import Detection, find_detections
from neurun_cli.results.kinds import is_detector
from neurun_cli.results.summary import Summary, summarize
from neurun_cli.terminal import progress


@dataclass(frozen=True)
class Result:
    files: Sequence[Path]
    notes: Sequence[str] | None = None  # what was done to each file
    outputs: Sequence[Summary] | None = None
    detections: Sequence[Detection] | None = None
    saved: Path | None = None
    error: str | None = None


@dataclass(frozen=True)
class Job:
    session: neurun.Session
    metadata: Metadata
    normalization: Normalization
    labels: Sequence[Labels | None]  # for each output
    top: int
    min_score: float
    shows_progress: bool  # through the windows of a sound

    def run(self, files: Sequence[Path], destination: Path | None) -> Result:
        """A failure goes in the result, so that one bad file does not cost the rest."""
        result = Result(files)
        try:
            feed = read_inputs(files, self.session.inputs, self.normalization, self.metadata)
            arrays = self._outputs(feed)
            result = self._explained(files, feed, arrays)
            if destination:
                save_outputs(destination, self.session.outputs, arrays)
        except neurun.Error as error:
            return replace(result, error=str(error))
        except MemoryError:
            return replace(result, error="there is not enough memory for it")
        return replace(result, saved=destination)

    def _outputs(self, feed: Feed) -> Sequence[Array]:
        self.session.reset()  # state lasts from window to window, but not from file to file
        if feed.edges is None:
            return self.session.run(*feed.positional, **feed.named)
        count = len(feed.edges) - 1
        parts = np.array_split(np.arange(count), min(count, 100))  # drawing the bar takes time
        runs = [
            self.session.run(*feed.window(number), **feed.named)
            for part in (progress(parts, "windows") if self.shows_progress else parts)
            for number in part
        ]
        try:
            return [np.stack(windows) for windows in zip(*runs, strict=True)]
        except ValueError as error:
            raise FileError("the outputs' shapes differ from window to window") from error

    def _explained(self, files: Sequence[Path], feed: Feed, arrays: Sequence[Array]) -> Result:
        pairs = list(zip(self.session.outputs, arrays, strict=True))
        infos = [replace(info, shape=array.shape) for info, array in pairs]
        if not is_detector(infos):
            summaries = [
                summarize(info, array, labels, self.top, feed.edges)
                for (info, array), labels in zip(pairs, self.labels, strict=True)
            ]
            return Result(files, feed.notes, summaries)
        values = [info.dequantize(array) for info, array in pairs]
        labels = next(filter(None, self.labels), {})
        found = find_detections(values, labels, self.metadata, feed.image_size)
        return Result(files, feed.notes, detections=[d for d in found if d.score >= self.min_score])
