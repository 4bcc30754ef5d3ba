"""Non-maximum suppression. A box is (top, left, bottom, right). Of equal scores, the first wins."""

import numpy as np

from neurun import InputError
from neurun.ir import Array, NodeOf, ops
from neurun_cpu.reference.reduction.ranking import descending
from neurun_cpu.reference.registry import FLOAT32, implements

_BLOCK = 64


def overlaps(box: Array, others: Array) -> Array:
    """Intersection over union, which is 0 if either box has no area. The two broadcast."""
    height, width = (
        np.minimum(box[..., i + 2], others[..., i + 2]) - np.maximum(box[..., i], others[..., i])
        for i in (0, 1)
    )
    shared = np.maximum(height, 0) * np.maximum(width, 0)
    area, areas = _areas(box), _areas(others)
    solid = (area > 0) & (areas > 0)
    return np.asarray(np.divide(shared, area + areas - shared, np.zeros_like(shared), where=solid))


def _areas(boxes: Array) -> Array:
    return np.asarray((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]))


def suppress(boxes: Array, scores: Array, limit: int, max_overlap: float) -> Array:
    """The indices of up to `limit` boxes, best first, none over `max_overlap` with a better one."""
    order = descending(scores)
    chosen: list[int] = []
    for start in range(0, len(order), _BLOCK):  # the first block often fills the list
        if len(chosen) >= limit:
            break
        block, earlier = order[start : start + _BLOCK], len(chosen)
        rivals = boxes[[*chosen, *block.tolist()]]
        clashes = overlaps(rivals[:, None], rivals[earlier:]) > max_overlap
        is_out = np.asarray(clashes[:earlier].any(0))
        for i, index in enumerate(block.tolist()):
            if len(chosen) < limit and not is_out[i]:
                chosen.append(index)
                is_out |= clashes[earlier + i]
    return np.array(chosen, np.intp)


def _suppress_softly(
    boxes: Array, scores: Array, limit: int, max_overlap: float, floor: Array, sigma: Array
) -> tuple[Array, Array]:
    """Each chosen box also lowers the others' scores, by a Gaussian of the overlap."""
    waiting, scores = np.arange(len(scores)), scores.copy()
    chosen: list[int] = []
    while len(waiting) and len(chosen) < limit:
        best = waiting[scores[waiting].argmax()]
        chosen.append(best)
        rest = waiting[waiting != best]
        shared = overlaps(boxes[best], boxes[rest])
        scores[rest] *= np.exp(-0.5 / sigma * shared * shared)
        waiting = rest[~(shared > max_overlap) & (scores[rest] > floor)]
    return np.array(chosen, np.intp), scores


@implements(ops.NonMaxSuppressionV4, ops.NonMaxSuppressionV5, types=FLOAT32)
def non_max_suppression(
    node: NodeOf[ops.NonMaxSuppression], boxes: Array, scores: Array, _: Array, *settings: Array
) -> tuple[Array, ...]:
    threshold, floor, sigma = np.append([x.item() for x in settings], 0).astype(np.float32)[:3]
    if sigma < 0:
        raise InputError(f"its sigma {sigma} is below 0")
    (limit,) = node.outputs[0].shape
    max_overlap = np.nextafter(threshold, -np.inf)  # the threshold itself suppresses
    candidates = np.flatnonzero(scores > floor)
    boxes = np.sort(boxes[candidates].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    scores = scores[candidates]
    if sigma > 0:
        chosen, scores = _suppress_softly(boxes, scores, limit, max_overlap, floor, sigma)
    else:
        chosen = suppress(boxes, scores, limit, max_overlap)
    lists = [candidates[chosen].astype(np.int32), scores[chosen]][: len(node.outputs) - 1]
    return *(np.pad(x, (0, limit - len(x))) for x in lists), np.array(len(chosen), np.int32)
