"""Models that other people trained and converted."""

import numpy as np
import pytest
from click.testing import CliRunner

import neurun
from neurun_cli.main import main
from support.network import random_array
from support.oracle import assert_close, litert

MODELS = [
    "coral_mobilenet_v2_uint8",
    "mlperf_ad_fp32",
    "mlperf_ad_int8",
    "mlperf_kws_int8",
    "mlperf_resnet8_fp32",
    "mlperf_resnet8_int8",
    "mlperf_vww_int8",
    "planestrike_tf",
    "tflm_hello_world_int8",
    "tflm_micro_speech_int8",
]


def distance(a, b):
    return np.linalg.norm(a.astype(float) - b)


@pytest.mark.parametrize("name", MODELS)
def test_answers(name, published_models):
    model = (published_models / "apps" / f"{name}.tflite").read_bytes()
    cpu, reference = neurun.load(model), neurun.load(model, backends="reference")
    assert all(p.method.startswith("compiled") for p in cpu.placements if p.backend)
    (info,), rng = cpu.inputs, np.random.default_rng(0)
    feeds = [random_array(rng, info.shape, info.dtype) for _ in range(4)]
    expected = [litert(model, x)[0] for x in feeds]
    assert_close([reference.run(x)[0] for x in feeds], expected)
    ours = [cpu.run(x)[0] for x in feeds]
    if info.quantization is None:
        assert_close(ours, expected)
        return
    # Rounding differences grow from layer to layer, so the measure is how far LiteRT's own default
    # kernels are from its reference ones.
    ours, expected = np.array(ours), np.array(expected)
    default = np.array([litert(model, x, kernels="AUTO")[0] for x in feeds])
    within_a_step = any(
        np.abs(ours.astype(int) - other).max() <= 1 for other in (expected, default)
    )
    assert within_a_step or distance(ours, expected) <= 2 * distance(default, expected)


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
