"""`neurun run` on many files, and on detectors and segmenters."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from neurun_cli.main import main
from support.command import describe, identity, neurun, runs, write
from support.model_metadata import boxes, labelled
from support.network import Network


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photos(*names):
    """Each has its position in the list as its one pixel."""
    identity((1, 1, 1, 1), "uint8")
    for shade, name in enumerate(names):
        Image.new("L", (1, 1), shade).save(stream := io.BytesIO(), "PNG")
        write(name, stream.getvalue())


def shades(arguments):
    return [run["outputs"][0]["max"] for run in runs(f"model.tflite {arguments}")]


def test_folders_and_patterns():
    photos("p/a2.PNG", "p/a10.png", "p/[b].png", "p/sub/c.png", "p/.hidden/d.png")
    for litter in ("._a2.PNG", ".DS_Store", "Thumbs.db", "notes.txt"):
        write(f"p/{litter}", b"junk")
    assert shades("p") == [2, 0, 1]
    assert shades("p/[b].png p/a*") == [2, 0, 1]
    assert shades(f"{Path.cwd()}/p/**/*") == [2, 0, 1, 3]
    complaints = neurun("run model.tflite p *.gif", fails=True)
    assert f"Passed over 1 file of other kinds: {Path('p/notes.txt')}\n" in complaints


def test_a_folder_without_inputs_says_why():
    photos("deep/er/a.png", "other/a.heic")
    assert "it has only folders" in neurun("run model.tflite deep", fails=True)
    assert "no file that the model takes" in neurun("run model.tflite other", fails=True)


def test_results_of_files_with_one_name_stay_apart():
    photos("p/cat/a.png", "p/dog/a.png", "p/dog/a.gif")
    neurun("run model.tflite p/**/* -o out")
    for shade, name in enumerate(["cat/a", "dog/a.png", "dog/a.gif"]):
        with np.load(f"out/{name}.npz") as saved:
            assert [array.item() for array in saved.values()] == [shade]


def test_json_has_the_failures_too():
    photos("a.png", "c.png")
    write("b.png", b"")
    result = CliRunner().invoke(main, ["run", "model.tflite", "*.png", "--json", "--explain"])
    a, b, c = json.loads(result.stdout)["runs"]
    assert result.exit_code == 1 and "1 of 3 runs failed" in result.stderr
    assert "error" not in a | c and b["files"] == ["b.png"] and "not an image" in b["error"]


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_goes_to_the_terminal_and_results_to_the_pipe():
    photos("a.png", "b.png")
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "neurun_cli", "run", "model.tflite", "*.png"]
    printed = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    assert b"a.png" in printed and b"b.png" in printed
    assert b"%" in shown and b".png" not in shown


@pytest.mark.skipif(os.name != "posix", reason="needs control characters in a file's name")
def test_no_text_steers_the_terminal():
    photos("p/\x1b[2J.png")
    describe(outputs=[labelled()], labels="\x1b[31m\u202ered")
    write("p/\x07bad.png", b"")
    write("p/\x9b.txt", b"")
    text = CliRunner().invoke(main, ["run", "model.tflite", "p", "-o", "out"], color=True).output
    assert text.replace("\n", "").isprintable() and r"\x1b[31m\u202ered" in text


def detector(order):
    """Two objects, and a third row past the count."""
    arrays = {
        "boxes": [[[0.1, 0.2, 0.5, 1.2], [0, 0, 0.5, 0.5], [0, 0, 1, 1]]],
        "classes": [[1, 0, 1]],
        "scores": [[0.75, 0.25, 1]],
        "count": [2],
    }
    net = Network()
    net.input((1, 4, 4, 3))
    constants = [net.constant(arrays[name], "float32") for name in order.split()]
    write("model.tflite", net.finish(*(net.reshape(x, x.shape) for x in constants)))
    Image.new("RGB", (200, 100)).save("a.png")


@pytest.mark.parametrize(
    ("order", "labels"),
    [
        ("boxes classes scores count", "???\nant\nbee"),
        ("scores boxes count classes", "1 ant\n2 bee\n5 cat"),
        ("boxes scores classes count", "ant\nbee\ncat"),
    ],
)
def test_detectors(order, labels):
    detector(order)
    write("labels.txt", labels.encode())
    count, found = neurun("run model.tflite a.png --labels labels.txt").splitlines()[1:]
    assert count.startswith("1 object ")
    assert found.strip() == "0.75  [1] bee  from (40, 10) to (200, 50)"


def test_a_detector_with_metadata():
    detector("boxes classes scores count")
    describe(outputs=[boxes([0, 1, 2, 3]), labelled(values=True)], labels="ant\nbee")
    bee, ant = runs("model.tflite a.png --min-score 0")[0]["detections"]
    assert list(bee.values()) == [1, "bee", 0.75, 20, 20, 100, 100] and ant["label"] == "ant"


CLASSES = np.int32([[[1] * 6] * 3 + [[0] * 6]])


@pytest.mark.parametrize(
    ("output", "labels", "expected"),
    [
        (CLASSES, "sky\nsea", [("sea", 0.75), ("sky", 0.25)]),
        (np.eye(2, dtype="float32")[CLASSES], "sky\nsea", [("sea", 0.75), ("sky", 0.25)]),
        (np.float32(CLASSES[..., None] * 0.8 + 0.1), "sea", [("sea", 0.75)]),
    ],
)
def test_segmenters(output, labels, expected):
    identity(output.shape, output.dtype)
    describe(outputs=[labelled()], labels=labels)
    np.save("x.npy", output)
    areas = runs("model.tflite x.npy")[0]["outputs"][0]["areas"]
    assert [(area["label"], area["score"]) for area in areas] == expected
    assert "75.0%" in neurun("run model.tflite x.npy")
