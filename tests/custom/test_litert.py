"""The custom ops that come with LiteRT, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import pywrap_genai_ops
from ai_edge_litert.interpreter import InterpreterWithCustomOps

import neurun
from support.network import random_array
from support.oracle import assert_close, assert_like_litert, litert
from support.seeds import seeds

DETECTION = "TFLite_Detection_PostProcess"
SCALES = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}


def floats(rng, *shape):
    return random_array(rng, shape, "float32")


def detection_case(rng, regular, dtype):
    count, classes = int(rng.integers(1, 60)), int(rng.integers(1, 7))
    options = SCALES | {
        "num_classes": classes,
        "max_detections": int(rng.integers(1, 15)),
        "max_classes_per_detection": 1 if regular else int(rng.integers(1, 4)),
        "detections_per_class": int(rng.integers(1, 6)),
        "use_regular_nms": regular,
        "nms_iou_threshold": rng.uniform(0.1, 0.7),
        "nms_score_threshold": rng.choice([0, 0.5, 0.875]),
    }
    offsets = random_array(rng, (1, count, rng.choice([4, 6])), "uint8")
    # Boxes tie often. The classes of a box do not, as LiteRT leaves their order open.
    columns = classes + rng.integers(2)
    scores = np.array([[rng.permutation(16)[:columns] * 16 for _ in range(count)]], np.uint8)
    anchors = random_array(rng, (count, 4), "uint8")
    inputs = [(offsets, 1 / 32, 128), (scores, 1 / 256, 0), (anchors, 1 / 256, 0)]
    if dtype == "float32":
        inputs = [((x.astype(np.float32) - zero) * scale,) for x, scale, zero in inputs]
    return inputs, options


@pytest.mark.parametrize("seed", seeds(10))
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("regular", [False, True])
def test_detection(regular, dtype, seed, one_op):
    inputs, options = detection_case(np.random.default_rng(seed), regular, dtype)
    model, feed = one_op(DETECTION, inputs, ["float32"] * 4, options), [x[0] for x in inputs]
    expected = litert(model, *feed)
    # LiteRT does not write the spare rows.
    slots = options["max_classes_per_detection"]
    box, slot = np.divmod(np.arange(options["max_detections"] * slots), slots)
    for array in expected[:3]:
        array[0, (box >= expected[3]) | (slot >= options["num_classes"])] = 0
    assert_close(neurun.load(model).run(*feed), expected)


def test_detection_takes_int8_like_uint8(one_op):
    inputs, options = detection_case(np.random.default_rng(0), False, "uint8")
    signed = [((x ^ 128).view(np.int8), scale, zero - 128) for x, scale, zero in inputs]
    ours, expected = (
        neurun.load(one_op(DETECTION, xs, ["float32"] * 4, options)).run(*(x[0] for x in xs))
        for xs in (signed, inputs)
    )
    assert expected[3] > 0
    assert_close(ours, expected)


@pytest.mark.parametrize("seed", seeds(12))
def test_audio_spectrogram(seed, one_op):
    rng = np.random.default_rng(seed)
    audio = floats(rng, rng.integers(1, 300), rng.integers(1, 3))
    options = {
        "window_size": int(rng.choice([2, 7, 64, 100])),
        "stride": int(rng.integers(1, 80)),
        "magnitude_squared": bool(seed % 2),
    }
    assert_like_litert(one_op("AudioSpectrogram", [audio], options=options), [audio])


@pytest.mark.parametrize("seed", seeds(12))
def test_mfcc(seed, one_op):
    rng = np.random.default_rng(seed)
    spectrogram, bands = floats(rng, 2, 3, rng.choice([9, 65, 257])) ** 2, int(rng.integers(1, 41))
    options = {
        "lower_frequency_limit": rng.uniform(0, 300),
        "upper_frequency_limit": rng.choice([4000.0, 3456.7]),
        "filterbank_channel_count": bands,
        "dct_coefficient_count": int(rng.integers(bands) + 1),
    }
    feeds = [[spectrogram, np.array([rate], np.int32)] for rate in (8000, 22050)]
    model = one_op("Mfcc", feeds[0], options=options)
    assert_like_litert(model, *feeds)
    with pytest.raises(neurun.InputError, match="sample rate of 1000 is too low"):
        neurun.load(model).run(spectrogram, np.array([1000], np.int32))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "float16"])
def test_numeric_verify(dtype, one_op):
    rng = np.random.default_rng(0)
    x, original = random_array(rng, (2, 5), dtype), floats(rng, 2, 5)
    coding = {"float16": (), "int16": (0.001, 0)}.get(dtype, (0.1, 3))
    model = one_op("NumericVerify", [(x, *coding), original], options={"tolerance": 5.0})
    assert_like_litert(model, [x, original])


def test_numeric_verify_can_stop_a_run(one_op):
    x, options = np.array([2, 4], np.int8), {"tolerance": 2.0, "log_if_failed": True}
    model = one_op("NumericVerify", [(x, 0.5, 0), np.zeros(2, np.float32)], options=options)
    session = neurun.load(model)
    assert session.run(x, [2.0, 1.5])[0].tolist() == [-1, 0.5]
    with pytest.raises(neurun.InputError, match=r"off by -1\.5, and the limit is 1"):
        session.run(x, [1.0, 3.5])


@pytest.mark.parametrize("size", [1, 2, 8, 64])
@pytest.mark.parametrize("rows", [(3,), (2, 3)])
def test_hadamard_rotation(rows, size, one_op):
    x = floats(np.random.default_rng(0), *rows, 128)
    model = one_op("aeq.hadamard_rotation", [x], [(x.shape, "float32")], {"hadamard_size": size})
    assert_like_litert(model, [x], kernels="AUTO")


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize(
    ("options", "masked"),
    [({}, True), ({"scale": 0.75}, False), ({"scale": 0.75, "logit_cap": 1.5}, True)],
)
def test_attention(options, masked, groups, one_op):
    rng = np.random.default_rng(0)
    feed = [floats(rng, 1, 3, 4, 8), floats(rng, 1, 5, groups, 8), floats(rng, 1, 5, groups, 8)]
    feed += [floats(rng, 1, 1, 3, 5)] * masked
    outputs = [((1, 3, 4, 8), "float32")]
    model = one_op("odml.scaled_dot_product_attention", feed, outputs, options)
    assert_like_litert(model, feed, kernels="AUTO")


@pytest.mark.parametrize("positions", [[1, 2, 5], [4, 0, 5], [2, 2, 3]])
def test_external_kv_cache(positions, one_op):
    rng = np.random.default_rng(0)
    feed = [*floats(rng, 2, 1, 6, 2, 4), np.array(positions, np.int32), *floats(rng, 2, 1, 3, 2, 4)]
    model = one_op("odml.update_external_kv_cache", feed, [((1, 6, 2, 4), "float32")] * 2)
    interpreter = InterpreterWithCustomOps(
        [pywrap_genai_ops.GenAIOpsRegisterer], model_content=model
    )
    interpreter.allocate_tensors()
    for index, array in enumerate(feed):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    session = neurun.load(model)
    assert_close(session.run(*feed), [interpreter.get_tensor(index) for index in (5, 6)])
    feed[2] = np.array([4, 5, 6], np.int32)
    with pytest.raises(neurun.InputError, match="position 6 is outside a cache of 6"):
        session.run(*feed)
