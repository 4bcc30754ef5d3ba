"""What a model says about itself."""

import json
import zipfile
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image

from neurun_cli.files.metadata import MAX_BYTES, Metadata, PackedFile, read_metadata
from support.command import describe, identity, neurun, runs, write
from support.model_metadata import (
    audio,
    labelled,
    metadata_bytes,
    normalised,
    with_files,
    with_metadata,
)
from support.network import Network

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 4, 3), np.uint8)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bare():
    net = Network()
    return net.finish(net.reshape(net.input((1, 2)), (1, 2)))


def read(model):
    write("model.tflite", model)
    return read_metadata("model.tflite")


def test_every_field():
    about = {0: "name", 1: "about", 2: "v1", 4: "author", 5: "licence"}
    inputs = [{0: "photo", 1: "upright"} | normalised([0.1, 2], [3]), audio(8000, 2)]
    raw = metadata_bytes(inputs, [labelled(values=True)], about)
    metadata = read(with_metadata(bare(), raw, {"labels.txt": "\ufeffa\r\n\r\nb\r\n"}))
    assert list(json.loads(json.dumps(asdict(metadata))).values())[:5] == list(about.values())
    (photo, sound), (classes,) = metadata.inputs, metadata.outputs
    assert (photo.name, photo.description, photo.content) == ("photo", "upright", "image")
    assert (photo.mean, photo.std) == ((0.1, 2), (3,))
    assert (sound.content, sound.sample_rate, sound.channels) == ("audio", 8000, 2)
    assert classes.labels == ("a", "", "b") and classes.labels_name_values
    assert metadata.files == (PackedFile("labels.txt", 11),)


def test_a_model_without_any_and_a_package_give_an_empty_one():
    assert read(bare()) == read_metadata(".") == Metadata()


def test_published_models(published_models):
    path = published_models / "apps" / "yamnet_waveform.tflite"
    yamnet = read_metadata(path)
    with zipfile.ZipFile(path) as archive:
        labels = archive.read("yamnet_label_list.txt").decode().splitlines()
    assert (yamnet.inputs[0].sample_rate, list(yamnet.outputs[0].labels)) == (16000, labels)
    ssd = read_metadata(published_models / "apps" / "ssd_mobilenet_v1_coco_uint8.tflite")
    assert (ssd.inputs[0].mean, ssd.outputs[0].box_order) == ((127.5,), (1, 0, 3, 2))


def test_damage_never_raises():
    raw = metadata_bytes([normalised([1], [2]), audio(8000)], [labelled()])
    model, random = with_metadata(bare(), raw, {"labels.txt": "a\nb"}), np.random.default_rng(0)
    problems = 0
    for _ in range(400):
        damaged = np.frombuffer(model, np.uint8).copy()
        damaged[random.integers(len(model), size=4)] = random.integers(256, size=4)
        problems += bool(read(damaged.tobytes()).problem)
    assert 0 < problems < 400


def test_what_would_unfold_too_far_is_passed_over():
    large = {"labels.txt": b"\n" * (MAX_BYTES + 1)}
    shared = [{1: "x" * 10_000}] * 1000
    assert "8 MiB" in read(with_metadata(bare(), metadata_bytes([], [labelled()]), large)).problem
    assert "8 MiB" in read(with_metadata(bare(), metadata_bytes(shared))).problem


def test_a_model_with_damaged_metadata_still_runs():
    write("model.tflite", with_metadata(bare(), b"not metadata"))
    np.save("x.npy", [[1.0, 2.0]])
    assert runs("model.tflite x.npy")[0]["outputs"][0]["values"] == [[1, 2]]
    assert "Warning: the model's metadata is damaged" in neurun("run model.tflite y", fails=True)


@pytest.mark.parametrize(
    ("dtype", "coding", "mean", "std", "options", "expected"),
    [
        ("float32", {}, [1, 2, 3], [4], "", (PIXELS - [1.0, 2, 3]) / 4),
        ("float32", {}, [1], [4], "--std 255", PIXELS / 255),
        ("float32", {}, [1], [0], "", PIXELS / 127.5 - 1),
        ("int8", {"scale": 0.015}, [128], [100], "", np.rint((PIXELS - 128.0) / 1.5)),
        ("uint8", {"scale": 1 / 128, "zero_point": 128}, [0], [1], "", PIXELS),
        ("uint8", {}, [127.5], [127.5], "", PIXELS),
    ],
)
def test_normalisation(dtype, coding, mean, std, options, expected):
    identity((1, 2, 4, 3), dtype, **coding)
    describe([normalised(mean, std)])
    Image.fromarray(PIXELS).save("a.png")
    neurun(f"run model.tflite a.png -o out.npy {options}")
    np.testing.assert_allclose(np.load("out.npy")[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("own", "options", "expected"),
    [("a\nb", "", "b"), ("a\nb", "--labels mine.txt", "d"), ("a\nb\nc", "", None)],
)
def test_the_models_labels_serve_if_they_fit_and_none_are_given(own, options, expected):
    identity((1, 2))
    describe(outputs=[labelled()], labels=own)
    np.save("x.npy", [[1.0, 2.0]])
    write("mine.txt", b"c\nd")
    (run,) = runs(f"model.tflite x.npy {options}")
    assert run["outputs"][0]["top"][0][0].get("label") == expected


def test_ultralytics():
    stated = {"author": "someone", "imgsz": [2, 4], "names": {"1": "bee", "0": "ant"}}
    metadata = read(with_files(bare(), {"metadata.json": json.dumps(stated)}))
    assert (metadata.author, metadata.input(0).std) == ("someone", (255,))
    assert metadata.output(0).labels == ("ant", "bee")
