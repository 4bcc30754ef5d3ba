"""The programs in examples/, run as their readers would run them."""

import http.client
import importlib
import json
import os
import re
import runpy
import subprocess
import sys
import threading
import wave
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from flatbuffers import flexbuffers
from PIL import Image

import neurun
from support.flow import FlowNetwork
from support.network import Network, classifier
from support.oracle import litert

EXAMPLES = Path(__file__).parent.parent / "examples"
LABELS = ["ant", "bee", "cat", "dog", "émeu"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, with a classifier of 12 by 12 photos and its labels."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    Path("model.tflite").write_bytes(classifier()[1])
    Path("labels.txt").write_bytes("\r\n".join([*LABELS, ""]).encode("utf-8-sig"))


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(EXAMPLES / f"{name}.py", run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def save_photo(path, seed=0):
    """Noise round a colour of its own, so that each photo scores differently."""
    rng = np.random.default_rng(seed)
    pixels = (rng.integers(0, 200, 3) + rng.integers(0, 56, (12, 12, 3))).astype(np.uint8)
    Image.fromarray(pixels).save(path)
    return pixels


def expected_guesses(pixels):
    image = (pixels[None] / 127.5 - 1).astype(np.float32)
    (scores,) = litert(Path("model.tflite").read_bytes(), image)
    best = sorted(zip(scores[0], LABELS, strict=True), reverse=True)[:3]
    return [{"label": label, "score": pytest.approx(score, abs=2e-5)} for score, label in best]


def test_the_index_lists_every_example():
    links = re.findall(r"\]\((\w+\.py)\)", (EXAMPLES / "README.md").read_text("utf-8"))
    assert set(links) == {path.name for path in EXAMPLES.glob("*.py")}


def test_camera_loop(example):
    rng, model = np.random.default_rng(0), Path("model.tflite").read_bytes()
    frames = [rng.integers(0, 100, (1, 3, 12, 12)).transpose(0, 2, 3, 1) for _ in range(3)]
    classes = [litert(model, frame.astype(np.float32))[0].argmax() for frame in frames]
    lines = [f"frame {number}: class {x}" for number, x in enumerate(classes)]
    assert example("camera_loop", "model.tflite") == lines


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
def test_classify(dtype, example):
    model, pixels = classifier(dtype)[1], save_photo("photo.png")
    Path("model.tflite").write_bytes(model)
    image, zero, scale = {
        "float32": (pixels / 127.5 - 1, 0, 1),
        "uint8": (pixels, 0, 1 / 256),
        "int8": (pixels.astype(int) - 128, -128, 1 / 256),
    }[dtype]
    scores = (litert(model, image[None].astype(dtype))[0][0].astype(float) - zero) * scale
    rows = [x.split() for x in example("classify", "model.tflite", "labels.txt", "photo.png")]
    printed = pytest.approx([float(score) for score, _ in rows], abs=0.0005 + (scale < 1) * scale)
    assert [scores[LABELS.index(label)] for _, label in rows] == printed
    assert sorted(scores, reverse=True)[:3] == printed


def test_photos_are_upright_and_keep_their_tones():
    read_photo, pixels = importlib.import_module("photos").read_photo, save_photo("photo.png")
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(pixels[::-1, ::-1]).save("turned.png", exif=exif)
    np.testing.assert_array_equal(read_photo(Path("turned.png")), pixels)
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save("deep.png")
    np.testing.assert_array_equal(read_photo(Path("deep.png")), pixels[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("classify labels.txt labels.txt photo.png", "labels.txt.*model"),
        ("classify grey.tflite labels.txt photo.png", r"must take one \[1, height, width, 3\]"),
        ("classify model.tflite two.txt photo.png", r"2 labels for .*\[1, 5\]"),
        ("classify model.tflite labels.txt labels.txt", "none of JPEG, PNG"),
        ("classify model.tflite labels.txt absent.png", "No such file.*absent.png"),
        ("classify model.tflite labels.txt huge.png", "more than 64,000,000 pixels"),
        ("detect model.tflite labels.txt photo.png out.png", "must give boxes"),
        ("stream_audio model.tflite model.tflite labels.txt", "not a WAV file"),
        ("stream_audio model.tflite model.tflite fast.wav", "must be mono, with 16000"),
    ],
)
def test_a_mistake_names_its_cause(arguments, cause, example):
    save_photo("photo.png")
    save_sound("fast.wav", np.zeros(9), rate=44_100)
    Path("two.txt").write_text("a\nb\n")
    net = Network()
    Path("grey.tflite").write_bytes(net.finish(net.softmax(net.data(1, 4, 4, 1))))
    if "huge" in arguments:
        Image.new("1", (8001, 8000)).save("huge.png")
    with pytest.raises(SystemExit, match=f"^error: .*{cause}"):
        example(*arguments.split())


def detector():
    """Its three anchors are its boxes, and it scores each with one colour of the photo."""
    net = Network()
    photo = net.data(1, 8, 8, 3)
    colours = net.reshape(net.mean(photo, [1, 2]), [1, 3, 1])
    scores = net.arithmetic("MUL", colours, net.constant(np.eye(3)[None], "float32"))
    centres_and_sizes = [[0.5, 0.25, 0.6, 0.3], [0.2, 0.6, 0.2, 0.1], [0.8, 0.9, 0.2, 0.4]]
    offsets, anchors = (net.constant(x, "f") for x in (np.zeros((1, 3, 4)), centres_and_sizes))
    options = {f"{axis}_scale": 1.0 for axis in "yxhw"} | {
        "num_classes": 3,
        "max_detections": 5,
        "max_classes_per_detection": 1,
        "nms_iou_threshold": 0.5,
        "nms_score_threshold": 0.1,
    }
    inputs, outputs = [offsets, scores, anchors], [net.tensor(()) for _ in range(4)]
    userdata = flexbuffers.Dumps(options)
    return net.finish(*net.custom("TFLite_Detection_PostProcess", inputs, outputs, userdata))


def test_detect_draws_its_boxes_and_overwrites_nothing(example):
    Path("model.tflite").write_bytes(detector())
    background = (255, 153, 204)  # 1, 0.2 and 0.6 to the model
    Image.new("RGB", (400, 200), background).save("photo.png")
    assert example("detect", "model.tflite", "labels.txt", "photo.png", "out.png") == [
        "ant 100% at (40, 40, 160, 160)",
        "cat 60% at (280, 140, 400, 180)",
    ]
    with Image.open("out.png") as picture:
        drawn = (np.asarray(picture) != background).any(-1)
    assert drawn[40:161, [40, 160]].all() and drawn[[140, 180], 280:].all()
    assert drawn[42:48, 42:70].all()  # the caption
    assert not drawn[60:160, 41:160].any() and not drawn[:, 161:280].any()

    before = Path("photo.png").read_bytes()
    with pytest.raises(SystemExit):
        example("detect", "model.tflite", "labels.txt", "photo.png", "photo.png")
    assert Path("photo.png").read_bytes() == before


def save_sound(path, samples, rate=16_000):
    with wave.open(path, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(np.asarray(samples, np.int16).tobytes())


def test_each_stream_of_audio_has_state_of_its_own(example):
    """The front end sums all that it hears; the model says yes above 100, and no below -100."""
    net = FlowNetwork()
    frame, handle = net.input((1, 480), "int16"), net.variable("total")
    level = net.mean(net.op("CAST", [frame], net.tensor(frame.shape)), [1])
    net.assign(handle, total := net.plus(net.read(handle, level), level))
    Path("front.tflite").write_bytes(net.finish(total))
    net = Network()
    logits = net.arithmetic("MUL", net.data(1, 1), net.constant([0, 0, 1, -1], "float32"))
    logits = net.arithmetic("ADD", logits, net.constant([100, 0, 0, 0], "float32"))
    Path("words.tflite").write_bytes(net.finish(net.softmax(logits)))
    samples = np.zeros(16_100)
    samples[3200:3360], samples[9600:9760] = 900, -1800  # heard by 0.22 s and 0.62 s
    save_sound("a.wav", samples)
    heard = ["'a.wav' at 0.36 s: yes", "'a.wav' at 0.76 s: no"]  # each in its eighth frame
    lines = example("stream_audio", "front.tflite", "words.tflite", "a.wav", "a.wav")
    assert lines == heard * 2


@pytest.fixture
def post():
    """Sends a request to a server on a free port of this machine."""
    serve = importlib.import_module("serve")
    classify = serve.Classifier(neurun.load("model.tflite", threads=1), LABELS)
    with serve.Server(("127.0.0.1", 0), classify) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield lambda *args, **options: request(server.server_port, *args, **options)
        server.shutdown()


def request(port, body, method="POST", path="/", headers=()):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return response.status, json.load(response)


def test_the_server_gives_each_of_many_callers_its_own_answer(post):
    expected = [expected_guesses(save_photo(f"{i}.png", i)) for i in range(16)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(post, [Path(f"{i}.png").read_bytes() for i in range(16)] * 3))
    assert answers == [(200, {"guesses": guesses}) for guesses in expected] * 3


def test_the_server_explains_a_refusal_and_goes_on(post):
    pixels, photo = save_photo("photo.png"), Path("photo.png").read_bytes()
    for (status, answer), expected, cause in [
        (post(b"words"), 400, "none of JPEG"),
        (post(b""), 400, "none of JPEG"),
        (post(photo[:200]), 400, "truncated"),
        (post(photo, path="/other"), 404, "post the photo to /"),
        (post(iter([photo])), 411, "Content-Length"),
        (post(b"", headers={"Content-Length": "-1"}), 411, "Content-Length"),
        (post(bytes(2**24 + 1)), 413, "16777216 bytes"),
        (post(b"", headers={"Content-Length": "9" * 5000}), 413, "16777216 bytes"),
        (post(None, "GET"), 501, "GET"),
    ]:
        assert status == expected and cause in answer["error"]
    assert post(photo) == (200, {"guesses": expected_guesses(pixels)})


def test_the_server_listens_on_loopback_by_default():
    pixels = save_photo("photo.png")
    command = [sys.executable, EXAMPLES / "serve.py", "model.tflite", "labels.txt", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            (port,) = re.findall(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())
            answer = request(int(port), Path("photo.png").read_bytes())
        finally:
            server.terminate()
    assert answer == (200, {"guesses": expected_guesses(pixels)})


WITNESS = """
import os
from PIL import Image
from neurun.plugin import hookimpl

def note(event):
    with open(f"{os.getpid()}.events", "a") as file:
        print(event, file=file)

@hookimpl
def neurun_stage_generators():  # each compilation asks for the backends
    note("compile")
    return {}

def open_photo(path, open=Image.open, **options):
    note("photo")
    if path.stem == "crash":
        os._exit(1)
    return open(path, **options)

Image.open = open_photo
"""


def score_with_dask(*arguments, **variables):
    """The process, which sees the test's plugins, and its results by the photos' names."""
    paths = filter(None, [str(Path.cwd()), os.environ.get("PYTHONPATH")])
    process = subprocess.run(
        [sys.executable, EXAMPLES / "score_with_dask.py", *arguments, "--workers", "2"],
        env=os.environ | variables | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    rows = [json.loads(line) for line in process.stdout.splitlines()]
    results = {Path(row.pop("photo")).name: row for row in rows}
    assert len(results) == len(rows) > 0, process.stderr
    return process, results


def save_photos(count):
    Path("set/deeper").mkdir(parents=True)
    paths = [Path(f"set/{i}.png" if i % 2 else f"set/deeper/{i}.PNG") for i in range(count)]
    return {x.name: {"guesses": expected_guesses(save_photo(x, i))} for i, x in enumerate(paths)}


def test_dask_compiles_once_on_each_worker_and_a_bad_photo_fails_alone(install_plugin):
    install_plugin("witness", WITNESS)
    expected = save_photos(40)
    Path("set/2-cut.png").write_bytes(Path("set/1.png").read_bytes()[:200])
    process, results = score_with_dask("model.tflite", "labels.txt", "set", "--batch-size", "4")
    assert "truncated" in results.pop("2-cut.png")["error"]
    assert results == expected
    assert process.returncode == 1 and "1 of 41 photos failed" in process.stderr

    events = [Counter(path.read_text().split()) for path in Path().glob("*.events")]
    client, *workers = sorted(events, key=lambda counts: counts["photo"])
    assert client == {"compile": 1}
    assert [x["compile"] for x in workers] == [1, 1]  # for 11 tasks
    assert 0 < workers[0]["photo"] == 41 - workers[1]["photo"]


@pytest.mark.slow
def test_dask_outlives_a_photo_that_crashes_its_worker(install_plugin):
    install_plugin("witness", WITNESS)
    expected = save_photos(12)
    save_photo("set/crash.png")
    impatient = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    arguments = ["model.tflite", "labels.txt", "set", "--batch-size", "4"]
    _, results = score_with_dask(*arguments, **impatient)
    assert results == expected | {"crash.png": {"error": "the photo crashed its worker"}}


@pytest.fixture
def published(published_models):
    """The path of a published model or sample."""
    return lambda name: next(published_models.parent.glob(f"**/{name}"))


def test_classify_a_macaw(example, published):
    names = ["coral_mobilenet_v2_uint8.tflite", "imagenet_labels.txt", "parrot.jpg"]
    assert example("classify", *map(published, names))[0].endswith("  macaw")


def test_detect_a_cat_where_litert_does(example, published):
    names = ["ssd_mobilenet_v1_coco_uint8.tflite", "ssd_mobilenet_v1_labels.txt", "cat.bmp"]
    model, labels, path = map(published, names)
    best = example("detect", model, labels, path, "out.png")[0]
    with Image.open(path) as photo:
        boxes, *_ = litert(model.read_bytes(), np.asarray(photo.resize((300, 300)))[None])
    box = np.array(re.findall(r"\d+", best)[1:], int) / (photo.size * 2)
    assert best.startswith("cat ")
    assert box == pytest.approx(boxes[0, 0, [1, 0, 3, 2]].clip(0, 1), abs=0.02)


def test_hear_yes_and_no(example, published):
    models = ["tflm_audio_preprocessor_int8.tflite", "tflm_micro_speech_int8.tflite"]
    lines = example("stream_audio", *map(published, [*models, "yes_1000ms.wav", "no_1000ms.wav"]))
    assert [line.split()[-1] for line in lines] == ["yes", "no"]


@pytest.mark.slow
def test_dask_scores_the_samples(published):
    model, labels = map(published, ["coral_mobilenet_v2_uint8.tflite", "imagenet_labels.txt"])
    process, results = score_with_dask(model, labels, labels.parent, "--batch-size", "1")
    best = [results[name]["guesses"][0]["label"] for name in ("parrot.jpg", "burger.jpg")]
    assert (process.returncode, best) == (0, ["macaw", "cheeseburger"])
