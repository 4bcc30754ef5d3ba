"""The end of an SSD detector: from offsets against anchors to a short list of boxes."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from neurun import ModelError
from neurun.ir import Array, Operand, Shape
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import REAL, CustomOp, padded, real, require_shape
from neurun_cpu.custom.options import Natural, Positive, Within
from neurun_cpu.reference.misc.suppression import suppress
from neurun_cpu.reference.reduction.ranking import descending


@dataclass(frozen=True)
class DetectionPostProcess(CustomOp):
    """Gives boxes as (top, left, bottom, right), classes, scores and a count. Spare rows are 0."""

    signatures = (f"{REAL} {REAL} {REAL} -> float32 float32 float32 float32",)

    num_classes: Positive
    max_detections: Natural
    nms_iou_threshold: Annotated[float, Within(0, 1)]
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    nms_score_threshold: float = 0.0
    max_classes_per_detection: Positive = 1
    use_regular_nms: bool = False
    detections_per_class: Natural = 100

    def output_shapes(self, offsets: Operand, scores: Operand, anchors: Operand) -> list[Shape]:
        _, count, size = require_shape(offsets, 1, None, None)
        require_shape(anchors, count, 4)
        if size < 4:  # any more are keypoints
            raise ModelError(f"tensor {offsets} must have at least 4 values for each box")
        if require_shape(scores, 1, count, None)[2] - self.num_classes not in (0, 1):
            raise ModelError(
                f"tensor {scores} must score {self.num_classes} classes, and perhaps a background"
            )
        rows = self.max_detections * self.max_classes_per_detection
        return [(1, rows, 4), (1, rows), (1, rows), (1,)]

    def compute(
        self, node: CustomNode, offsets: Array, scores: Array, anchors: Array
    ) -> tuple[Array, ...]:
        scores = scores[0, :, -self.num_classes :]
        best = real(node.inputs[1], np.fmax.reduce(scores, axis=1))
        likely = np.flatnonzero(best >= self.nms_score_threshold)
        offsets = real(node.inputs[0], offsets[0, likely, :4])
        boxes = self._decoded(offsets, real(node.inputs[2], anchors[likely]))
        if self.use_regular_nms:
            lists = self._per_class(boxes, real(node.inputs[1], scores[likely]))
            count = len(lists[0])
        else:
            chosen = suppress(boxes, best[likely], self.max_detections, self.nms_iou_threshold)
            lists = self._top_classes(boxes[chosen], real(node.inputs[1], scores[likely[chosen]]))
            count = len(chosen)
        rows = node.outputs[0].shape[1]
        return *(padded(x, rows)[None] for x in lists), np.array([count])

    def _decoded(self, offsets: Array, anchors: Array) -> Array:
        """Both are (y, x, height, width) of a centre. The offsets' sizes are logarithms."""
        scales = np.array([self.y_scale, self.x_scale, self.h_scale, self.w_scale])
        # NumPy is quick along long rows.
        offsets, anchors = offsets.T.copy() / scales[:, None], anchors.T.copy()
        centers = (offsets[:2] * anchors[2:] + anchors[:2]).astype(np.float32)
        halves = (0.5 * np.exp(offsets[2:]) * anchors[2:]).astype(np.float32)
        return np.concatenate([centers - halves, centers + halves]).T

    def _per_class(self, boxes: Array, scores: Array) -> tuple[Array, Array, Array]:
        """Boxes suppress only those of their own class."""
        limit, survivors = min(self.detections_per_class, self.max_detections), []
        for column in scores.T:
            likely = np.flatnonzero(column >= self.nms_score_threshold)
            kept = suppress(boxes[likely], column[likely], limit, self.nms_iou_threshold)
            survivors.append(likely[kept])
        rows = np.concatenate(survivors)
        classes = np.repeat(np.arange(self.num_classes), list(map(len, survivors)))
        best = descending(scores[rows, classes])[: self.max_detections]
        return boxes[rows[best]], classes[best], scores[rows[best], classes[best]]

    def _top_classes(self, boxes: Array, scores: Array) -> tuple[Array, Array, Array]:
        """Each box is listed once for each of its best classes."""
        slots = self.max_classes_per_detection
        classes = descending(scores)[:, :slots]
        repeated = np.repeat(boxes[:, None], classes.shape[1], axis=1)
        return (
            padded(repeated, len(boxes), slots).reshape(-1, 4),
            padded(classes, len(boxes), slots).ravel(),
            padded(np.take_along_axis(scores, classes, axis=1), len(boxes), slots).ravel(),
        )
