"""Published models with custom ops, and those that LiteRT cannot run."""

import hashlib
import wave

import numpy as np
import pytest
from PIL import Image

import neurun
from support.oracle import assert_close, litert

BACKENDS = pytest.mark.parametrize("backends", ["cpu", "reference"])


@pytest.fixture
def samples(published_models):
    return published_models.parent / "samples"


def photo(path, height, width, mode="RGB"):
    return np.array(Image.open(path).convert(mode).resize((width, height)))[None]


@BACKENDS
def test_ssd_finds_a_cat(backends, model, samples):
    content, image = model("ssd_mobilenet_v1_coco_uint8"), photo(samples / "cat.bmp", 300, 300)
    results = neurun.load(content, backends=backends).run(image)
    labels = (samples / "ssd_mobilenet_v1_labels.txt").read_text().splitlines()
    assert labels[int(results[1][0, 0])] == "cat"
    if backends == "reference":
        assert_close(results, litert(content, image))


@pytest.mark.parametrize("name", ["mp_selfie_segmentation_fp16", "mp_hair_segmentation"])
def test_segmentation(name, model):
    session = neurun.load(model(name))
    image = np.random.default_rng(0).random(session.inputs[0].shape, np.float32)
    assert_close(session.run(image), litert(model(name), image, kernels="AUTO"))


@BACKENDS
def test_face_mesh_with_attention(backends, model, samples):
    image = np.array(Image.open(samples / "cat.bmp"))[None, 20:212, 160:352] / np.float32(255)
    results = neurun.load(model("mp_face_landmark_attention"), backends=backends).run(image)
    # The first two and the last two values of each output, as MediaPipe 0.10.14 computes them.
    expected = [
        [93.266, 137.113, 87.945, -7.712],  # mesh
        [80.302, 139.220, 109.140, 138.917],  # lips
        [71.864, 93.865, 86.432, 91.179],  # eyes
        [124.100, 90.683, 99.103, 89.838],
        [74.677, 89.779, 74.204, 93.095],  # irises
        [118.556, 89.520, 117.713, 92.667],
        [-20.625] * 4,  # the logit of there being a face
    ]
    ends = [x.take([0, 1, -2, -1], mode="wrap") for x in results]
    np.testing.assert_allclose(ends, expected, rtol=0, atol=2e-3)


@BACKENDS
@pytest.mark.parametrize(
    ("word", "digest"), [("yes", "83077a32cd04b7bc"), ("no", "b227fe08a61ade78")]
)
def test_a_spoken_word(word, digest, backends, model, samples):
    """The digests are of the features that tflite-micro computes."""
    with wave.open(str(samples / f"{word}_1000ms.wav")) as file:
        audio = np.frombuffer(file.readframes(16000), "<i2")[None]
    front_end = neurun.load(model("tflm_audio_preprocessor_int8"), backends=backends)
    front_end.run(audio[:, 8000:8480])
    front_end.reset()
    features = np.hstack([front_end.run(audio[:, i : i + 480])[0] for i in range(0, 15680, 320)])
    assert hashlib.sha256(features).hexdigest().startswith(digest)
    (scores,) = neurun.load(model("tflm_micro_speech_int8"), backends=backends).run(features[None])
    assert ["silence", "unknown", "yes", "no"][scores.argmax()] == word


def test_person_detection_with_misplaced_bias_scales(model, samples):
    def repair(graph):
        for tensor in graph.tensors:
            if len(tensor.shape) == 1 and tensor.quantization:
                tensor.quantization.quantizedDimension = 0

    content = model("tflm_person_detect_int8")
    reference, cpu = (neurun.load(content, backends=name) for name in ("reference", "cpu"))
    for name in ("cat.bmp", "burger.jpg"):
        image = (photo(samples / name, 96, 96, "L")[..., None] ^ 128).view(np.int8)
        (expected,) = litert(model("tflm_person_detect_int8", repair), image)
        assert_close(reference.run(image), [expected])
        assert cpu.run(image)[0].argmax() == expected.argmax()
