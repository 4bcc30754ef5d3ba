"""`neurun run` on sound files."""

import wave

import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from support.command import describe, identity, neurun, runs, write
from support.flow import FlowNetwork
from support.model_metadata import audio, labelled
from support.network import Network
from support.oracle import litert_runs

PCM = np.random.default_rng(0).integers(-128, 128, 10, np.int16) * np.int16(256)
SAMPLES = PCM / 32768


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fed(options=""):
    neurun(f"run model.tflite sound.WAV -o out.npy {options}")
    return np.load("out.npy")


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_every_depth(width):
    identity((10,))
    levels = (PCM >> 8).tolist()
    frames = [bytes(width - 1) + bytes([(x + 128 * (width == 1)) % 256]) for x in levels]
    with wave.open("sound.WAV", "wb") as file:
        file.setparams((1, width, 8000, 0, "NONE", ""))
        file.writeframes(b"".join(frames))
    np.testing.assert_array_equal(fed(), [SAMPLES])


def test_stereo_floats_with_an_extensible_header_are_mixed():
    identity((10,))
    soundfile.write("sound.WAV", np.c_[SAMPLES, 0 * SAMPLES], 8000, "FLOAT", format="WAVEX")
    np.testing.assert_array_equal(fed(), [SAMPLES / 2])


def test_a_stereo_model_gets_interleaved_channels():
    identity((1, 20))
    describe([audio(8000, 2)])
    wavfile.write("sound.WAV", 8000, np.c_[PCM, PCM[::-1]])
    np.testing.assert_array_equal(fed().ravel(), np.c_[SAMPLES, SAMPLES[::-1]].ravel())


@pytest.mark.parametrize(("coding", "expected"), [({}, PCM), ({"scale": 2**-10}, PCM // 32)])
def test_integer_inputs(coding, expected):
    identity((1, 10), "int16", **coding)
    wavfile.write("sound.WAV", 8000, PCM)
    np.testing.assert_array_equal(fed().ravel(), expected)


@pytest.mark.parametrize("option", ["", "--sample-rate 8000"])
def test_resampling_keeps_the_pitch_and_drops_what_would_alias(option):
    def tone(pitch, rate):
        return 0.4 * np.sin(2 * np.pi * pitch * np.arange(rate) / rate)

    identity((8000,))
    describe([audio(16000 if option else 8000)])
    wavfile.write("sound.WAV", 44100, tone(440, 44100) + tone(7000, 44100))
    np.testing.assert_allclose(fed(option)[0, 200:-200], tone(440, 8000)[200:-200], atol=1e-4)


def test_a_model_for_any_length_gets_the_whole_sound():
    net = Network()
    x = net.input((1, 1))
    net.graph.tensors[0].shapeSignature = [-1, -1]
    write("model.tflite", net.finish(net.concat([x], 0)))
    wavfile.write("sound.WAV", 8000, PCM)
    np.testing.assert_array_equal(fed(), [[SAMPLES]])


def test_state_lasts_from_window_to_window_and_not_from_file_to_file():
    net = FlowNetwork()
    x = net.input((4,))
    net.call_once(lambda init: init.assign(init.variable("sum"), init.constant([0] * 4, "float32")))
    total = net.plus(x, net.read(net.variable("sum"), x))
    net.assign(net.variable("sum"), total)
    write("model.tflite", model := net.finish(total))
    windows = np.float32([*SAMPLES, 0, 0]).reshape(3, 1, 4)
    for name in ("a.wav", "b.wav"):
        wavfile.write(name, 8000, PCM)
    expected = [outputs[0].tolist() for outputs in litert_runs(model, windows)]
    first, second = (run["outputs"][0]["values"] for run in runs("model.tflite a.wav b.wav"))
    assert first == second == expected


def test_scores_over_time():
    identity((2,))
    describe([audio(2)], [labelled()], "dog\ncat")
    wavfile.write("sound.wav", 2, np.float32([0.5, 0, 1, 0.5, -0.5]))
    assert [" ".join(x.split()) for x in neurun("run model.tflite sound.wav").splitlines()[2:]] == [
        "0.5 [0] dog (peak 1 at 1.00 s)",  # the last window counts half
        "0.2 [1] cat (peak 0.5 at 1.00 s)",
        "the best class at each time",
        "0.75 [0] dog from 0.00 to 2.00 s",
        "0 [1] cat from 2.00 to 2.50 s",
    ]


@pytest.mark.parametrize(
    ("rate", "samples", "cause"),
    [(8000, [], "no samples"), (8000, [np.nan], "not finite"), (1, [0] * 999, "cut it into parts")],
)
def test_sounds_that_cannot_be_used(rate, samples, cause):
    identity((10,))
    wavfile.write("sound.wav", rate, np.float32(samples))
    assert cause in neurun("run model.tflite sound.wav --sample-rate 1000000", fails=True)


def test_a_file_that_is_not_sound():
    identity((10,))
    write("sound.m4a", b"junk" * 9)
    assert "cannot read it as sound" in neurun("run model.tflite sound.m4a", fails=True)
