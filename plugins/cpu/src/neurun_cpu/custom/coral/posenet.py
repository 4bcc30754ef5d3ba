"""PoseNet's decoder: from heatmaps and offsets to the keypoints of several people.

Points are (y, x), in cells of the heatmap until the end. The method is PersonLab's
(Papandreou et al., 2018).
"""

import heapq
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from neurun.ir import Array, Operand, Padding, Shape, Window
from neurun.plugin import CustomNode
from neurun_cpu.custom.coral.skeleton import KEYPOINTS, LIMBS, grown, moved, sampled, vectors
from neurun_cpu.custom.definition import REAL, CustomOp, padded, real, require_shape
from neurun_cpu.custom.options import Natural, Positive, Within
from neurun_cpu.reference.windows import taps

_EACH_KEYPOINT = np.arange(KEYPOINTS)
_LONG_OFFSET_STEPS = 3


@dataclass(frozen=True)
class PosenetDecoder(CustomOp):
    """Gives keypoints, their scores, the poses' scores, their count and, if asked, their masks."""

    signatures = (
        f"{REAL} {REAL} {REAL} -> float32 float32 float32 float32",
        f"{REAL} {REAL} {REAL} {REAL} -> float32 float32 float32 float32 float32",
    )

    max_detections: Natural
    score_threshold: Annotated[float, Within(0, 1)]
    stride: Positive
    nms_radius: float

    def output_shapes(
        self, heatmaps: Operand, short: Operand, mid: Operand, long: Operand | None = None
    ) -> list[Shape]:
        _, height, width, _ = require_shape(heatmaps, 1, None, None, KEYPOINTS)
        require_shape(short, 1, height, width, 2 * KEYPOINTS)
        require_shape(mid, 1, height, width, 4 * len(LIMBS))
        poses = (1, self.max_detections)
        shapes: list[Shape] = [(*poses, KEYPOINTS, 2), (*poses, KEYPOINTS), poses, (1,)]
        if long:
            shapes.append((*poses, *require_shape(long, 1, None, None, 2 * KEYPOINTS)[1:3]))
        return shapes

    def compute(self, node: CustomNode, *inputs: Array) -> tuple[Array, ...]:
        logits, short, mid, *long = map(real, node.inputs, (values[0] for values in inputs))
        short, mid = vectors(short / self.stride, KEYPOINTS), vectors(mid / self.stride, len(LIMBS))
        cells, kinds = self._peaks(logits)
        roots = moved(short, cells, kinds)
        poses = grown(roots, kinds, short, mid)
        scores = 1 / (1 + np.exp(-sampled(logits[..., None], poses, _EACH_KEYPOINT)[..., 0]))
        chosen = self._distinct(poses, kinds, scores.mean(1) >= self.score_threshold)
        ranks, totals = self._rescored(poses[chosen], scores[chosen])
        poses, scores = poses[chosen[ranks]], scores[chosen[ranks]]
        results = [poses * self.stride, scores, totals]
        results += [_masks(vectors(x / self.stride, KEYPOINTS), poses) for x in long]
        outputs = [padded(result, self.max_detections)[None] for result in results]
        return (*outputs[:3], np.array([len(poses)]), *outputs[3:])

    def _peaks(self, logits: Array) -> tuple[Array, Array]:
        """The cells and kinds of the local maxima that reach the threshold, best first."""
        peaks = logits >= -np.log(1 / (np.float32(self.score_threshold) + 1e-6) - 1)
        sweeps = Window(padding=Padding.SAME).sweeps((1, *logits.shape), (3, 3))
        for _, _, neighbours in taps(logits[None], *sweeps, -np.inf):
            peaks &= logits >= neighbours[0]
        places = np.argwhere(peaks)[_heap_order(logits[peaks])]
        return places[:, :2].astype(np.float32), places[:, 2]

    def _distinct(self, poses: Array, kinds: Array, eligible: Array) -> Array:
        """The first poses whose root is not where an earlier one of them has that keypoint."""
        roots = poses[np.arange(len(poses)), kinds]
        chosen: list[int] = []
        while len(chosen) < self.max_detections and eligible.any():
            chosen.append(int(eligible.argmax()))
            eligible = eligible & ~self._near(roots, poses[chosen[-1], kinds])
            eligible[chosen[-1]] = False
        return np.array(chosen, np.intp)

    def _rescored(self, poses: Array, scores: Array) -> tuple[Array, Array]:
        """The final order and scores, in which keypoints that a better pose has do not count."""
        order = np.argsort(-scores.mean(1), kind="stable")
        better = np.tri(len(order), k=-1, dtype=bool)[..., None]
        taken = (self._near(poses[order, None], poses[order]) & better).any(1)
        totals = np.where(taken, 0, scores[order]).mean(1)
        ranks = np.argsort(-totals, kind="stable")[: (totals >= self.score_threshold).sum()]
        return order[ranks], totals[ranks]

    def _near(self, a: Array, b: Array) -> Array:
        return np.asarray(np.square(a - b).sum(-1) <= np.square(self.nms_radius / self.stride))


class _Entry(float):
    index: int


def _heap_order(scores: Array) -> list[int]:
    """Best first. Quantised scores often tie, and Coral's decoder takes them as a heap does."""
    heap: list[_Entry] = []
    for index, score in enumerate(scores.tolist()):
        entry = _Entry(-score)
        entry.index = index
        heapq.heappush(heap, entry)
    return [heapq.heappop(heap).index for _ in scores]


def _masks(long: Array, poses: Array) -> Array:
    """Gives each cell to the pose nearest to where the cell's long offsets lead."""
    points = np.moveaxis(np.indices(long.shape[:3], np.float32)[:2], 0, -1)
    for _ in range(_LONG_OFFSET_STEPS):
        points = moved(long, points, _EACH_KEYPOINT)
    distances = np.square(points - poses[:, None, None]).sum((3, 4))
    owners = distances.argmin(0) if len(poses) else np.zeros(long.shape[:2])
    return np.asarray(np.arange(len(poses))[:, None, None] == owners)
