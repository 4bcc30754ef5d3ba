"""The objects that a detector's four outputs describe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurun.ir import Array
from neurun_cli.files.labels import Labels
from neurun_cli.files.metadata import Metadata

_USUAL_BOX_ORDER = (1, 0, 3, 2)  # top, left, bottom, right


@dataclass(frozen=True)
class Detection:
    index: int
    label: str | None
    score: float
    left: float
    top: float
    right: float
    bottom: float


def find_detections(
    values: Sequence[Array],
    labels: Labels,
    metadata: Metadata,
    image_size: tuple[int, int] | None,
) -> list[Detection]:
    """The best first. Edges are in pixels if the size is known, and otherwise in fractions."""
    count_at, *pair, boxes_at = sorted(range(4), key=lambda position: values[position].ndim)
    count = int(np.nan_to_num(values[count_at][0]).clip(0, values[boxes_at].shape[1]))
    # TensorFlow 1 writes boxes, classes, scores, count; TensorFlow 2 scores, boxes, count, classes.
    classes, scores = (values[at][0, :count] for at in (pair if boxes_at == 0 else pair[::-1]))
    if _are_whole(scores) and not _are_whole(classes):
        classes, scores = scores, classes
    order = metadata.output(boxes_at).box_order or _USUAL_BOX_ORDER
    boxes = values[boxes_at][0, :count][:, order].astype(np.float64)
    boxes = (boxes.clip(0, 1) * (image_size * 2)).round(1) if image_size else boxes
    indices = [round(index) for index in np.nan_to_num(classes).tolist()]
    return [
        Detection(indices[i], labels.get(indices[i]), float(scores[i]), *boxes[i].tolist())
        for i in np.argsort(-scores.astype(np.float64), kind="stable").tolist()
    ]


def _are_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())
