"""The `neurun` command."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from neurun import CacheFolder
from neurun.plugin import ByteCache
from neurun_cli.commands.demo import FOLDER
from neurun_cli.main import main
from support.command import identity, neurun, runs, write
from support.network import Network
from support.oracle import assert_close, litert

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
GREY = PIXELS[:, :, 0]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fed(image, options="", **saving):
    """What the model gets for an image."""
    image.save("image.PNG", **saving)
    neurun(f"run model.tflite image.PNG --output out.npy {options}")
    return np.load("out.npy")[0]


def test_demo():
    text = neurun("demo")
    assert "The digit is 3." in text and "compiled for" in text and " ms" in text
    image = (np.asarray(Image.open(FOLDER / "digit.png")) - np.uint8(128)).view(np.int8)
    assert litert((FOLDER / "digits.tflite").read_bytes(), image[None, :, :, None])[0].argmax() == 3


def test_strings_are_shown_escaped_and_saved_without_pickle():
    identity((2,), object)
    np.save("words.npy", np.array(["n\u00e9", "\x1b[2J"]))
    assert "'n\u00e9', '\\x1b[2J'" in neurun("run model.tflite words.npy -o out.npy")
    assert np.load("out.npy").tolist() == ["n\u00e9".encode(), b"\x1b[2J"]


def test_backends(install_plugin):
    install_plugin("broken", "import a_missing_driver")
    rows = {line.split()[0]: line for line in neurun("backends").splitlines() if line}
    assert "neurun-cpu" in rows["cpu"] and rows["reference"].endswith("ready")
    assert "broken-plugin 1.0" in rows["broken"] and "a_missing_driver" in rows["broken"]


@pytest.mark.parametrize(
    ("dtype", "coding", "options", "expected"),
    [
        ("float32", {}, "", PIXELS / 127.5 - 1),
        ("float32", {}, "--std 255", PIXELS / 255),
        ("float32", {}, "--mean 1,2,3 --std 4,5,6", (PIXELS - [1.0, 2, 3]) / [4, 5, 6]),
        ("uint8", {}, "", PIXELS),
        ("uint8", {"scale": 0.007, "zero_point": 120}, "", PIXELS),
        ("int8", {"scale": 0.02, "zero_point": -14}, "", PIXELS - 128.0),
        ("int8", {"scale": 1.0, "zero_point": 5}, "--std 3", np.rint(PIXELS / 3) + 5),
    ],
)
def test_normalisation(dtype, coding, options, expected):
    identity((1, 6, 8, 3), dtype, **coding)
    assert_close([fed(Image.fromarray(PIXELS), options)], [expected.astype(dtype)])


def test_states_what_it_did_to_the_image():
    identity((1, 3, 4, 3))
    Image.fromarray(PIXELS).save("a.jpg")
    assert "8x6 image resized to 4x3 RGB, normalised as (pixel - 127.5) / 127.5" in neurun(
        "run model.tflite a.jpg"
    )


def test_a_model_for_any_size_gets_the_whole_image():
    net = Network()
    x = net.input((1, 1, 1, 3), "uint8")
    net.graph.tensors[0].shapeSignature = [-1, -1, -1, 3]
    write("model.tflite", net.finish(net.concat([x], 0)))
    np.testing.assert_array_equal(fed(Image.fromarray(PIXELS)), PIXELS)


def test_images_as_people_save_them():
    identity((1, 6, 8, 3), "uint8")
    image, turned = Image.fromarray(PIXELS), Image.Exif()
    turned[0x0112] = 6  # "rotate clockwise to view"
    grey = np.dstack([GREY] * 3)
    palette = image.quantize(64)
    for saved, expected in [
        (fed(Image.fromarray(np.rot90(PIXELS)), exif=turned), PIXELS),
        (fed(image.convert("RGBA")), PIXELS),
        (fed(Image.new("RGBA", (8, 6))), np.full_like(PIXELS, 255)),
        (fed(palette), np.asarray(palette.convert("RGB"))),
        (fed(image.convert("CMYK"), format="TIFF"), PIXELS),
        (fed(Image.fromarray(GREY)), grey),
        (fed(Image.fromarray(GREY.astype(np.uint16) * 257)), grey),
    ]:
        np.testing.assert_array_equal(saved, expected)


@pytest.mark.parametrize(
    ("shape", "image", "expected"),
    [
        ((1, 3, 6, 8), PIXELS, PIXELS.transpose(2, 0, 1)),
        ((1, 6, 8, 1), GREY, GREY[..., None]),
        ((1, 6, 8), GREY, GREY),
    ],
)
def test_image_shapes(shape, image, expected):
    identity(shape, "uint8")
    np.testing.assert_array_equal(fed(Image.fromarray(image)), expected)


@pytest.mark.parametrize(
    "text",
    [
        "ant\nbee\nold cat\n",
        "\ufeffant\r\nbee\r\nold cat\r\n\r\n",
        "0 ant\n2  old cat\n1 bee",
        "0: ant\n1: bee\n2: old cat",
        "1. ant\n2. bee\n3. old cat",
        "0,ant\r1,bee\r2,old cat",
        "0\tant\n2\told\u00a0cat",
    ],
)
def test_labels(text):
    identity((1, 3), "int8", scale=0.5, zero_point=-2)
    np.save("x.npy", np.int8([[0, -9, 4]]))
    write("labels.txt", text.encode())
    lines = neurun("run model.tflite x.npy --labels labels.txt --top 2").splitlines()
    assert [line.split(maxsplit=2) for line in lines[2:]] == [
        ["3", "[2]", "old cat"],
        ["1", "[0]", "ant"],
    ]


@pytest.mark.parametrize("line", ["class{0}", "{0} class{0}"])
def test_imagenet_labels_without_the_background_class(line):
    identity((1, 1001))
    np.save("x.npy", np.eye(1001)[[90]])
    write("labels.txt", "\n".join(map(line.format, range(1000))).encode())
    assert neurun("run model.tflite x.npy --labels labels.txt --top 1").endswith("[90] class89\n")


@pytest.mark.parametrize("files", ["a.npy b.npy", "named.npz", "ordered.npz"])
def test_several_inputs_and_outputs(files):
    net = Network()
    a, b = net.data(2, 3, name="a"), net.data(2, 3, name="b")
    write("model.tflite", net.finish(net.arithmetic("SUB", a, b), net.arithmetic("MUL", a, b)))
    a, b = net.feed()
    np.save("a.npy", a)
    np.save("b.npy", b)
    np.savez("named.npz", b=b, a=a)
    np.savez_compressed("ordered.npz", a, b)
    neurun(f"run model.tflite {files} -o out.npz")
    with np.load("out.npz") as saved:
        assert_close([saved["t2"], saved["t3"]], [a - b, a * b])


def test_one_bad_file_does_not_lose_the_rest():
    identity((2,))
    np.save("a.npy", [1.0, 2.0])
    write("b.npy", b"junk")
    np.save("c.npy", [3.0, 4.0])
    assert "b.npy: it is damaged" in neurun(
        "run model.tflite a.npy b.npy c.npy -o results", fails=True
    )
    for name, expected in [("a", [1, 2]), ("c", [3, 4])]:
        with np.load(f"results/{name}.npz") as saved:
            assert saved["t1"].tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("model.tflite good.npy --backends cpuu", "did you mean 'cpu'"),
        ("unsupported.tflite good.npy", "no kernel for 'STABLEHLO_CBRT'"),
        ("good.npy good.npy", "is not a .tflite or .circle model"),
        ("absent.tflite good.npy", "No such file"),
        ("model.tflite absent.png", "No such file"),
        ("model.tflite shape.npy", "cannot have shape [3]"),
        ("model.tflite dtype.npy", "cannot take int64"),
        ("model.tflite labels.txt", "not an image"),
        ("model.tflite cut.png", "truncated"),
        ("model.tflite good.npy --labels labels.txt", "2 labels, and the model has 3 classes"),
        ("model.tflite good.npy --labels wide.txt", "save it as UTF-8"),
        ("model.tflite floats.tif", "its pixels are floats"),
        ("model.tflite speech.wav", "does not look like a waveform"),
        ("model.tflite *.jpg -o out.npy", "matches this pattern"),
        ("model.tflite good.npy --std 0", "must not be 0"),
        ("model.tflite good.npy -o out.json", "not 'out.json'"),
        ("model.tflite good.npy -o good.npy", "would overwrite the input"),
        ("model.tflite good.npy good.npy -o out", "would overwrite the result"),
        ("model.tflite good.npy good.npy -o out.npz", "give --output a folder"),
    ],
)
def test_mistakes_give_one_message(arguments, cause):
    identity((1, 6, 8, 3))
    net = Network()
    write(
        "unsupported.tflite", net.finish(net.op("STABLEHLO_CBRT", [net.data(1)], net.result([1])))
    )
    write("labels.txt", b"ant\nbee\n")
    np.save("good.npy", np.zeros((1, 6, 8, 3)))
    np.save("shape.npy", np.zeros(3))
    np.save("dtype.npy", np.zeros((1, 6, 8, 3), np.int64))
    write("wide.txt", "ant\nbee\ncat".encode("utf-16-le"))
    Image.new("F", (8, 6)).save("floats.tif")
    write("cut.png", (FOLDER / "digit.png").read_bytes()[:120])
    (message,) = neurun(f"run {arguments}", fails=True).splitlines()
    assert message.startswith("Error: ") and cause in message


def test_as_a_process():
    done = subprocess.run(
        [sys.executable, "-m", "neurun_cli", "run", "a", "b"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "Error: cannot read 'a': No such file or directory\n"


def test_the_cache_command_clears_only_its_own_files(tmp_path, monkeypatch):
    monkeypatch.setenv("NEURUN_CACHE_DIR", str(tmp_path))
    (tmp_path / "notes.txt").touch()
    ByteCache(CacheFolder.find()).put("key", b"code")
    assert f"{tmp_path}\nentries  1\n" in CliRunner().invoke(main, ["cache"]).output
    assert "entries  0\n" in CliRunner().invoke(main, ["cache", "--clear"]).output
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_small_commands_give_json(tmp_path, monkeypatch):
    monkeypatch.setenv("NEURUN_CACHE_DIR", str(tmp_path))
    ByteCache(CacheFolder.find()).put("key", b"code")
    cache = json.loads(neurun("cache --json"))
    assert (cache["folder"], cache["entries"]) == (str(tmp_path), 1)
    assert json.loads(neurun("demo --json"))["digit"] == 3
    problems = {b["name"]: b["problem"] for b in json.loads(neurun("backends --json"))["backends"]}
    assert problems["cpu"] is None


def test_an_array_may_lack_the_batch_axis():
    identity((1, 3))
    np.save("x.npy", [1.0, 3.0, 2.0])
    assert runs("model.tflite x.npy")[0]["outputs"][0]["values"] == [[1, 3, 2]]


@pytest.mark.parametrize(("shape", "expected"), [((1,), ["a b\nc"]), ((1, 2), [["a b", "c"]])])
def test_text_files_feed_strings(shape, expected):
    identity(shape, object)
    write("words.TXT", b"\xef\xbb\xbfa b\r\nc\r\n")
    assert runs("model.tflite words.TXT")[0]["outputs"][0]["values"] == expected


def test_labels_reach_a_stream_that_has_only_ascii():
    identity((1,))
    np.save("x.npy", [1.0])
    write("labels.txt", "caf\u00e9".encode())
    arguments = ["-m", "neurun_cli", "run", "model.tflite", "x.npy", "--labels", "labels.txt"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.check_output([sys.executable, *arguments], env=environment)
    assert b"[0] caf\\xe9" in printed
