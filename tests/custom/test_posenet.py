"""PoseNet's decoder, against known poses and a decoder that takes one point at a time."""

import heapq

import numpy as np
import pytest

import neurun
from support.oracle import assert_close, litert
from support.seeds import seeds

NAMES = ["nose"] + [
    f"{side} {part}"
    for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in ("left", "right")
]
FACE = [("nose", "{} eye"), ("{} eye", "{} ear")]
BODY = [
    ("nose", "{} shoulder"),
    ("{} shoulder", "{} elbow"),
    ("{} elbow", "{} wrist"),
    ("{} shoulder", "{} hip"),
    ("{} hip", "{} knee"),
    ("{} knee", "{} ankle"),
]
PARENTS, CHILDREN = np.transpose(
    [
        [NAMES.index(name.format(side)) for name in limb]
        for limbs in (FACE, BODY)
        for side in ("left", "right")
        for limb in limbs
    ]
)
STRIDE, SIZE = 8, (9, 21)
OPTIONS = {"max_detections": 3, "score_threshold": 0.3, "stride": STRIDE, "nms_radius": 4.0}
PIXELS = np.moveaxis(np.indices(SIZE), 0, -1)[:, :, None] * STRIDE


def two_people(seed):
    """One in each half of the image, with a logit for each keypoint."""
    rng = np.random.default_rng(seed)
    poses = rng.uniform(4, 60, (2, 17, 2)) + np.array([[[0, 0]], [[0, 96]]])
    return poses, rng.uniform(0, 2, (2, 17)) + np.array([[1], [0]])


def maps(poses, logits, owners):
    """`owners` says which pose each cell describes, for each keypoint."""

    def channels(*vectors):
        return np.concatenate([v[..., axis] for v in vectors for axis in (0, 1)], -1)

    def towards(sources, targets):
        return poses[owners[..., sources], targets] - PIXELS

    each = np.arange(17)
    short = towards(each, each)
    # Near a keypoint only: a limb that leads elsewhere must not be rescued by these.
    near = np.abs(short).max(-1, keepdims=True) < 2 * STRIDE
    heatmaps = np.where(near[..., 0], logits[owners, each], -9)
    mid = channels(towards(PARENTS, CHILDREN) + 2, towards(CHILDREN, PARENTS) - 2)
    arrays = heatmaps, channels(short * near), mid, channels(short)
    return [x[None].astype(np.float32) for x in arrays]


def halves():
    return np.broadcast_to((np.arange(SIZE[1]) > 9)[:, None], (*SIZE, 17)).astype(int)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def outputs(poses, logits, totals, rows=3):
    padded = [np.zeros((1, rows, *shape), np.float32) for shape in [(17, 2), (17,), ()]]
    for array, values in zip(padded, [poses, sigmoid(logits), totals], strict=True):
        array[0, : len(poses)] = values
    return [*padded, np.array([len(poses)], np.float32)]


@pytest.mark.parametrize("root", range(17))
def test_poses_grow_from_any_keypoint(root, one_op):
    poses, logits = two_people(root)
    logits[:, root] = 4
    feed = maps(poses, logits, halves())
    results = neurun.load(one_op("PosenetDecoderOp", feed, ["float32"] * 5, OPTIONS)).run(*feed)
    masks = np.zeros((1, 3, *SIZE), np.float32)
    masks[0, 0, :, :10] = masks[0, 1, :, 10:] = 1
    totals = sigmoid(logits).mean(1)
    assert_close(results, [*outputs(poses, logits, totals), masks])


def test_a_shared_keypoint_counts_for_the_better_pose(one_op):
    poses, logits = two_people(0)
    ankle, owners = NAMES.index("right ankle"), halves()
    poses[1, ankle], logits[1, ankle] = poses[0, ankle], logits[0, ankle]
    feed = maps(poses, logits, owners)[:3]
    results = neurun.load(one_op("PosenetDecoderOp", feed, ["float32"] * 4, OPTIONS)).run(*feed)
    scores = sigmoid(logits)
    scores[1, ankle] = 0
    assert_close(results, outputs(poses, logits, scores.mean(1)))


@pytest.mark.parametrize("logit", [-5, np.nan])
def test_nobody(logit, one_op):
    feed = maps(*two_people(0), halves())
    feed[0][...] = logit
    results = neurun.load(one_op("PosenetDecoderOp", feed, ["float32"] * 5, OPTIONS)).run(*feed)
    assert not any(x.any() for x in results)


class Peak(float):
    """Compares by score alone, so that ties leave a heap as they leave C++'s."""


def plainly_decoded(heatmaps, short, mid, max_detections, score_threshold, stride, nms_radius):
    heatmaps, short, mid = heatmaps[0], short[0] / stride, mid[0] / stride
    last, radius = np.subtract(heatmaps.shape[:2], 1), nms_radius / stride

    def read(field, point, channels):
        rows, columns = (np.maximum(1 - abs(np.arange(last[i] + 1) - point[i]), 0) for i in (0, 1))
        return columns @ np.tensordot(rows, field[:, :, channels], 1)

    def follow(field, point, *channels):
        return np.clip(point + read(field, point, list(channels)), 0, last)

    def grow(pose, kind, point):
        pose[kind] = point
        for limb, ends in enumerate(zip(PARENTS, CHILDREN, strict=True)):
            for channel, (source, target) in [(limb, ends), (32 + limb, ends[::-1])]:
                if source == kind and target not in pose:
                    reached = follow(mid, point, channel, 16 + channel)
                    for _ in range(5):
                        reached = follow(short, reached, target, 17 + target)
                    grow(pose, target, reached)
        return pose

    heap, found, kept = [], [], []
    for y, x, kind in np.argwhere(sigmoid(heatmaps) >= score_threshold):
        if (
            heatmaps[y, x, kind]
            == heatmaps[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2, kind].max()
        ):
            peak = Peak(-heatmaps[y, x, kind])
            peak.root = kind, follow(short, (y, x), kind, 17 + kind)
            heapq.heappush(heap, peak)
    while heap and len(found) < max_detections:
        kind, point = heapq.heappop(heap).root
        if all(np.linalg.norm(pose[kind] - point) > radius for pose, _ in found):
            pose = np.array([point for _, point in sorted(grow({}, kind, point).items())])
            logits = np.array([read(heatmaps, pose[kind], kind) for kind in range(17)])
            if sigmoid(logits).mean() >= score_threshold:
                found.append((pose, logits))
    found.sort(key=lambda entry: -sigmoid(entry[1]).mean())
    for rank, (pose, logits) in enumerate(found):
        scores = sigmoid(logits)
        for better, _ in found[:rank]:
            scores[np.linalg.norm(better - pose, axis=1) <= radius] = 0
        if scores.mean() >= score_threshold:
            kept.append((pose * stride, logits, scores.mean()))
    kept.sort(key=lambda entry: -entry[2])
    return outputs(*map(np.array, zip(*kept, strict=True)), rows=max_detections)


@pytest.mark.parametrize("seed", seeds(4))
def test_random_quantized_maps(seed, one_op):
    rng = np.random.default_rng(seed)
    raw = [rng.integers(100, 157, (1, 6, 7, depth), np.uint8) for depth in (17, 34, 64)]
    # Rougher offsets would multiply a rounding error at each step along the skeleton.
    inputs = list(zip(raw, (1 / 8, 1 / 128, 1 / 8), [128] * 3, strict=True))
    options = OPTIONS | {"max_detections": 8, "nms_radius": 7.3}
    session = neurun.load(one_op("PosenetDecoderOp", inputs, ["float32"] * 4, options))
    reals = [(x - float(zero)) * scale for x, scale, zero in inputs]
    assert_close(session.run(*raw), plainly_decoded(*reals, **options))


def figures():
    """Two people of thick strokes, and each one's joints as (y, x)."""
    image, people = np.full((353, 481, 3), (190, 200, 205), np.uint8), []
    pixels = np.moveaxis(np.indices(image.shape[:2]), 0, -1)

    def stroke(a, b, radius, colour):
        along = np.clip((pixels - a) @ (b - a) / max((b - a) @ (b - a), 1), 0, 1)[..., None]
        image[np.linalg.norm(pixels - a - along * (b - a), axis=-1) < radius] = colour

    skin, dark, down = (215, 160, 130), (40, 30, 30), np.array([1, 0])
    left = [(48, 8), (52, 19), (98, 30), (145, 48), (188, 54), (190, 18), (255, 24), (320, 26)]
    for x, shirt in [(140, (170, 30, 30)), (350, (30, 110, 60))]:
        joints = np.array([(56, x), *((y, x + side * dx) for y, dx in left for side in (1, -1))])
        stroke(joints[0] - (12, 0), joints[0] - (8, 0), 22, dark)
        stroke(joints[0], joints[0] + (40, 0), 9, skin)
        stroke(joints[0] - (4, 0), joints[0] + (4, 0), 18, skin)
        stroke(joints[0] + (11, -5), joints[0] + (11, 5), 2, (140, 50, 50))
        stroke(joints[0] + (58, 0), joints[0] + (120, 0), 29, shirt)
        for side in (0, 1):
            eye, _, shoulder, elbow, wrist, hip, knee, ankle = joints[1 + side :: 2]
            stroke(eye, eye, 3, dark)
            stroke(hip, knee, 16, (40, 50, 100))
            stroke(knee, ankle, 12, (40, 50, 100))
            stroke(ankle + 10 * down, ankle + 14 * down, 11, dark)
            stroke(elbow, wrist + 10 * down, 8, skin)
            stroke(shoulder, elbow, 11, shirt)
        people.append(joints)
    return image[None], np.array(people)


def test_the_published_model_finds_two_drawn_people(model):
    image, people = figures()
    keypoints, _, _, count = neurun.load(model("coral_posenet_decoder_uint8")).run(image)
    assert count == 2
    errors = np.linalg.norm(sorted(keypoints[0, :2], key=lambda x: x[0, 1]) - people, axis=-1)
    assert errors.mean() < 8  # half a cell of the heatmap
    assert errors.max() < 32


def test_the_published_model_is_litert_and_a_plain_decoder(model):
    codings = []

    def remove_decoder(graph):
        graph.outputs = graph.operators.pop().inputs
        codings.extend(graph.tensors[i].quantization for i in graph.outputs)

    name, (image, _) = "coral_posenet_decoder_uint8", figures()
    raw = litert(model(name, remove_decoder), image)
    reals = [(x - q.zeroPoint) * q.scale for x, q in zip(raw, codings, strict=True)]
    expected = plainly_decoded(*reals, 20, score_threshold=0.2, stride=16, nms_radius=10)
    assert_close(neurun.load(model(name), backends="reference").run(image), expected)
