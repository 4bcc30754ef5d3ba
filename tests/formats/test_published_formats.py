"""Files from ONE's repository."""

import shutil

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support.circle import assert_gives
from support.oracle import litert


@pytest.fixture
def folder(published_models):
    return published_models / "beyond_litert"


def as_tflite(path):
    """LiteRT reads a circle file that has only its ops, once the version is its own."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    model.version, builder = 3, flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_a_model_from_onnx(folder):
    path = folder / "one_test_onnx.circle"
    image = np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype("f")
    assert_gives(path, [image], *litert(as_tflite(path), image))


@pytest.mark.parametrize(("start", "end"), [(9, 9), (10, 11), (11, 11)])
def test_a_loop(start, end, folder):
    """It adds 1 while its count equals 10. Its product with a matrix reaches no output."""
    feed = [np.int32(start), np.ones((2, 3), "f")]
    assert_gives(folder / "one_while_000.circle", feed, np.array(end, np.int32))


def test_a_package(folder, tmp_path):
    path, x = folder / "nnpackage_add", np.float32([1.5])
    expected = litert((path / "add.tflite").read_bytes(), x)
    for source in [path, shutil.make_archive(tmp_path / "add", "zip", folder, path.name)]:
        assert_gives(source, [x], *expected)
