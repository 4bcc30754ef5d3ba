"""Models that other people trained and converted."""

import os
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from click.testing import CliRunner

import neurun
from neurun.interpreter import Interpreter
from neurun_cli.main import main
from support.network import random_array
from support.oracle import assert_close, assert_like_litert, litert_runs

FOLDER = Path(os.environ.get("NEURUN_TEST_MODELS", "absent"))
MODELS = [path for kind in ("apps", "fixtures") for path in sorted(FOLDER.glob(f"{kind}/*.tflite"))]
KERNEL_SETS = ["BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"]
SHAPE_INPUTS = {"tflm_seanet_tconv_int16": [1, 3, 12, 64]}


def random_input(rng, info, name):
    if info.dtype.kind == "i" and info.dtype.itemsize >= 4:  # an index, a count or a shape
        return np.array(SHAPE_INPUTS.get(name) or rng.integers(1, 3, info.shape), info.dtype)
    if info.dtype.kind == "f":
        return np.asarray(rng.random(info.shape), info.dtype)
    return random_array(rng, info.shape, info.dtype)


def joined(runs):
    """For each output, its values over all the runs."""
    return [np.concatenate([x.ravel() for x in arrays]) for arrays in zip(*runs, strict=True)]


def distance(a, b):
    return np.linalg.norm(a.astype(float) - b)


@pytest.mark.slow
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_answers(path):
    """Rounding differences grow from layer to layer, so the measure is how far LiteRT's own sets of
    kernels are from each other. On integers alone, `reference` equals LiteRT's reference set.
    """
    model, rng = path.read_bytes(), np.random.default_rng(0)
    sessions = {name: neurun.load(model, backends=name) for name in ("cpu", "reference")}
    infos = sessions["cpu"].inputs
    feeds = [[random_input(rng, info, path.stem) for info in infos] for _ in range(3)]
    theirs = {}
    for kernels in KERNEL_SETS:
        with suppress(RuntimeError, ValueError):  # each set lacks a few ops
            theirs[kernels] = joined(litert_runs(model, feeds, kernels))
    for backend, session in sessions.items():
        ours = joined(session.run(*feed) for feed in feeds)
        exact = backend == "reference" and "float" not in session.explain()
        for info, found, *expected in zip(session.outputs, ours, *theirs.values(), strict=True):
            if found.dtype == object or (exact and "BUILTIN_REF" in theirs):
                assert_close([found], expected[:1])
                continue
            if info.quantization and any(abs(found.astype(int) - x).max() <= 1 for x in expected):
                continue
            spread = max((distance(*pair) for pair in combinations(expected, 2)), default=0)
            floor = 1e-4 * np.linalg.norm(expected[0]) if found.dtype.kind == "f" else 0
            assert min(distance(found, x) for x in expected) <= max(2 * spread, floor), info


@pytest.mark.slow
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_the_interpreter(path):
    """It has LiteRT's details, and the answers of a session, which `test_answers` checks."""
    ours, session = Interpreter(path), neurun.load(path)
    kernels = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    theirs = litert.Interpreter(str(path), experimental_op_resolver_type=kernels)
    try:
        theirs.allocate_tensors()
    except RuntimeError:  # only its delegate has some ops
        theirs = litert.Interpreter(str(path))
        theirs.allocate_tensors()
    ours.allocate_tensors()
    feed = [random_input(np.random.default_rng(0), info, path.stem) for info in session.inputs]
    for interpreter in (ours, theirs):
        for details, array in zip(interpreter.get_input_details(), feed, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
    results = [np.asarray(ours.get_tensor(x["index"])) for x in ours.get_output_details()]
    assert_close(results, session.run(*feed))
    for method in ("get_input_details", "get_output_details", "get_signature_list"):
        assert repr(getattr(ours, method)()) == repr(getattr(theirs, method)())
    expected = {details["index"]: details for details in theirs.get_tensor_details()}
    read = {i for op in theirs._get_ops_details() for i in op["inputs"]}
    for details in ours.get_tensor_details():
        other = expected[details["index"]]
        if other["name"] == "Densify_output":  # its kernel overwrites the file's name
            other["name"] = details["name"]
        if details["index"] not in read:  # its loops do not resize such outputs
            other["shape"], other["shape_signature"] = details["shape"], details["shape_signature"]
        np.testing.assert_equal(details, other, details["name"])


def test_a_count_in_the_data_decides_the_shapes(published_models):
    model = (published_models / "beyond_litert" / "litert_dynamic_shapes.tflite").read_bytes()
    rng = np.random.default_rng(0)
    frames, queries = (random_array(rng, shape, "f") for shape in [(8, 42, 1024), (1, 90, 1024)])
    assert_like_litert(model, *([frames, queries, np.array([[n]], "f")] for n in (3, 90, 1, 17)))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("edgetpu_split_concat", "'edgetpu-custom-op'.*compiled for an Edge TPU"),
        ("flex_planestrike_agents", "'FlexMultinomial'.*TensorFlow \"Flex\" op"),
    ],
)
def test_refusals(name, cause, published_models):
    with pytest.raises(neurun.UnsupportedError, match=f"{cause}.*kernels="):
        neurun.load(published_models / "refuse" / f"refuse_{name}.tflite")


@pytest.mark.parametrize("backends", ["cpu", "reference"])
def test_a_photo_of_a_macaw(backends, published_models):
    samples = published_models.parent / "samples"
    model = published_models / "apps" / "coral_mobilenet_v2_uint8.tflite"
    arguments = [model, samples / "parrot.jpg", "--labels", samples / "imagenet_labels.txt"]
    result = CliRunner().invoke(
        main, ["run", *map(str, arguments)], env={"NEURUN_BACKENDS": backends}
    )
    assert result.exit_code == 0
    assert result.output.splitlines()[2].endswith("[89] macaw")
