"""The human skeleton, and how PoseNet's offsets lead along it. Points are (y, x) in cells."""

import numpy as np

from neurun.ir import Array
from neurun_cpu.custom.bilinear import interpolated

# The nose, and then left and right: eye, ear, shoulder, elbow, wrist, hip, knee, ankle.
KEYPOINTS = 17
LIMBS = np.array(
    [
        *[(0, 1), (1, 3), (0, 2), (2, 4)],
        *[(0, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15)],
        *[(0, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16)],
    ]
)
_SOURCES, _TARGETS = np.concatenate([LIMBS, LIMBS[:, ::-1]]).T  # outwards, and then inwards
_REFINEMENTS = 5


def vectors(offsets: Array, count: int) -> Array:
    """From channels in groups of `count` y's and then `count` x's, to [height, width, any, 2]."""
    height, width, channels = offsets.shape
    groups = offsets.reshape(height, width, channels // (2 * count), 2, count)
    return groups.swapaxes(3, 4).reshape(height, width, channels // 2, 2)


def sampled(field: Array, points: Array, channels: Array) -> Array:
    """`field[y, x, channel]` between cells."""
    height, width = field.shape[:2]

    def read(rows: Array, columns: Array) -> Array:
        rows, columns = np.minimum(rows, height - 1), np.minimum(columns, width - 1)
        return np.asarray(field[rows, columns, channels])

    return interpolated(read, points[..., 0], points[..., 1])


def moved(field: Array, points: Array, channels: Array) -> Array:
    """Follows the offsets once, as far as the border."""
    last = np.array(field.shape[:2], np.float32) - 1
    return np.asarray(np.minimum(np.fmax(points + sampled(field, points, channels), 0), last))


def grown(roots: Array, kinds: Array, short: Array, mid: Array) -> Array:
    """A whole pose from each root, which is one keypoint of it.

    The skeleton is a tree, so the order in which limbs are added makes no difference.
    """
    poses = np.full((len(roots), KEYPOINTS, 2), -1, np.float32)
    poses[np.arange(len(roots)), kinds] = roots
    while not (found := poses[..., 0] >= 0).all():
        pose, limb = np.nonzero(found[:, _SOURCES] & ~found[:, _TARGETS])
        points, targets = moved(mid, poses[pose, _SOURCES[limb]], limb), _TARGETS[limb]
        for _ in range(_REFINEMENTS):
            points = moved(short, points, targets)
        poses[pose, targets] = points
    return poses
