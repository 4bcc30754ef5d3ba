"""tflite-micro's signal ops, against the real-valued functions that they approximate."""

import hashlib
import math

import numpy as np
import pytest

import neurun
from support.network import random_array


@pytest.fixture
def run(one_op):
    """The outputs of the op for each feed in turn."""

    def run(id, feeds, outputs, **options):
        session = neurun.load(one_op(f"Signal{id}", feeds[0], outputs, options))
        return [[x.tolist() for x in session.run(*feed)] for feed in feeds]

    return run


def int16(*values):
    return np.array(values, np.int16)


def uint32(*values):
    return np.array(values, np.uint32)


def test_window_rounds_down_and_saturates(run):
    feed = [int16([5, -5, 30000, -30000], [4, 4, 4, 4]), int16(1, 1, 8, 8)]
    expected = [[1, -2, 32767, -32768], [1, 1, 8, 8]]
    assert run("Window", [feed], ["int16"], shift=2) == [[expected]]


def test_auto_scale(run):
    feeds = [[int16(3, -100)], [int16(0, 0)], [int16(1, -16384)], [int16(-32768, 1)]]
    expected = [[[768, -25600], 8], [[0, 0], 0], [[1, -16384], 0], [[-32768, 1], 0]]
    assert run("FftAutoScale", feeds, ["int16", "int32"]) == expected


@pytest.mark.parametrize("length", [2, 4, 8, 16, 512, 1024])
@pytest.mark.parametrize("dtype", ["float32", "int16", "int32"])
def test_fourier_transforms(dtype, length, run):
    rng, fixed = np.random.default_rng(0), dtype != "float32"
    frames = random_array(rng, (2, length - 1), dtype)
    spectra = random_array(rng, (2, length + 2), dtype)
    if fixed:
        frames, spectra = frames // 2, spectra // 2
    forward = np.fft.rfft(frames.astype(float), length).view(float) / (length if fixed else 1)
    inverse = np.fft.irfft(spectra.astype(float).view(complex))
    for id, x, expected in [("Rfft", frames, forward), ("Irfft", spectra, inverse)]:
        ((result,),) = run(id, [[x]], [dtype], fft_length=length)
        np.testing.assert_allclose(result, expected, rtol=0, atol=4 if fixed else 2e-5)


@pytest.mark.parametrize(
    ("id", "size", "length", "dtype", "digest"),
    [
        ("Rfft", 64, 64, "int16", "a45e585ea2b19868"),
        ("Rfft", 64, 64, "int32", "66a4c51675314996"),
        ("Irfft", 130, 128, "int16", "320053743f274fdc"),
        ("Irfft", 130, 128, "int32", "352f2179231657c1"),
    ],
)
def test_fixed_point_transforms_round_like_tflite_micro(id, size, length, dtype, digest, run):
    """The digests are of what tflite-micro computes."""
    x = (np.arange(1, size + 1) ** 3 * 2654435761).astype(dtype) // 2
    ((result,),) = run(id, [[x]], [dtype], fft_length=length)
    assert hashlib.sha256(np.array(result, dtype)).hexdigest().startswith(digest)


def test_energy(run):
    feed = [int16(1, 1, 3, -4, -32768, -32768, 1, 1)]
    assert run("Energy", [feed], ["uint32"], start_index=1, end_index=3) == [[[0, 25, 2**31, 0]]]


def test_filter_bank(run):
    weights, unweights = int16(0, 1, 2, 3, 4), int16(0, 5, 6, 7, 8)
    spans = [int16(0, 1, 3), int16(1, 2, 4), int16(1, 2, 1)]
    feed = [uint32(1, 10, 100, 2**32 - 1), weights, unweights, *spans]
    expected = [5 * 1 + 2 * 10 + 3 * 100, 6 * 10 + 7 * 100 + 4 * (2**32 - 1)]
    assert run("FilterBank", [feed], ["uint64"], num_channels=2) == [[expected]]
    feed[0] = feed[0][:3]
    with pytest.raises(neurun.InputError, match="reads frequency 3, and there are 3"):
        run("FilterBank", [feed], ["uint64"], num_channels=2)


def test_square_roots_are_the_nearest_that_fit(run):
    near = [r * r + d for r in (1, 7, 65534, 65536, 2**32 - 2) for d in (-1, 0, r, r + 1)]
    roots = {x: (math.isqrt(4 * x) + 1) // 2 for x in near}
    roots |= {2**32 - 1: 65535, 2**64 - 1: 2**32 - 1}
    feeds = [[np.array(list(roots), np.uint64), np.array(bits, np.int32)] for bits in (0, 3)]
    expected = [[[root >> bits for root in roots.values()]] for bits in (0, 3)]
    assert run("FilterBankSquareRoot", feeds, ["uint32"]) == expected


def test_log(run):
    x = np.geomspace(1, 2**28, 500).astype(np.uint32)
    options = {"input_correction_bits": 3, "output_scale": 64}
    ((logs,),) = run("FilterBankLog", [[np.append(x, uint32(0))]], ["int16"], **options)
    np.testing.assert_allclose(logs, [*(64 * np.log(8.0 * x)), 0], rtol=0, atol=0.7)


@pytest.mark.parametrize("clamping", [False, True])
def test_spectral_subtraction(clamping, run):
    options = {
        "num_channels": 2,
        "spectral_subtraction_bits": 3,  # so these are eighths
        "smoothing": 4,
        "one_minus_smoothing": 4,
        "alternate_smoothing": 2,
        "alternate_one_minus_smoothing": 6,
        "min_signal_remaining": 1,
        "smoothing_bits": 1,
        "clamping": clamping,
    }
    feeds = [[uint32(80, 80)], [uint32(16, 80)]]
    assert run("FilterBankSpectralSubtraction", feeds, ["uint32"] * 2, **options) == [
        [[40, 60], [80, 40]],
        [[2, 45], [32 if clamping else 56, 70]],
    ]


def test_pcan(run):
    table = np.zeros(125, np.int16)
    table[:3] = 64, 32, 16
    table[10:13] = 100, -40, 8  # from 8 to 16, so that the gain at 12 is 100 - 40 / 2 + 8 / 4
    feed = [uint32(128, 128, 2048, 4096), uint32(0, 1, 2, 12), table]
    # The ratios are 1, 0.5, 4 and 41. Below 2 they become x * x / 4, and else x - 1, in 64ths.
    assert run("PCAN", [feed], ["uint32"], snr_shift=1) == [[[16, 4, 3 * 64, 40 * 64]]]


def test_delay_and_reset(one_op):
    x = int16([1, 2], [3, 4])
    session = neurun.load(one_op("SignalDelay", [x], ["int16"], {"delay_length": 3}))
    for _ in range(2):
        stream = np.hstack([session.run(x * gain)[0] for gain in (1, 10, 100)])
        assert stream.tolist() == [[0, 0, 0, 1, 2, 10], [0, 0, 0, 3, 4, 30]]
        session.reset()


@pytest.mark.parametrize(
    ("prefill", "expected"),
    [
        (False, [[[[0, 0, 0], [1, 2, 3]], False], [[[3, 4, 5], [5, 6, 7]], True]]),
        (True, [[[[0, 1, 2], [2, 3, 4]], True], [[[4, 5, 6], [6, 7, 8]], True]]),
    ],
)
def test_framer(prefill, expected, run):
    feeds = [[int16(1, 2, 3, 4)], [int16(5, 6, 7, 8)]]
    options = {"frame_size": 3, "frame_step": 2, "prefill": prefill}
    assert run("Framer", feeds, ["int16", "bool"], **options) == expected


@pytest.mark.parametrize(("dtype", "peak"), [("int16", 32767), ("float32", 60000)])
def test_overlap_add(dtype, peak, run):
    frames = np.array([[[1, 2, 3], [10, 20, 30000]], [[30000, 5, 6], [1, 1, 1]]], dtype)
    results = run("OverlapAdd", [[x] for x in frames], [dtype], frame_step=2)
    assert results == [[[1, 2, 13, 20]], [[peak, 5, 7, 1]]]


def test_stacker(run):
    options = {"stacker_left_context": 1, "stacker_right_context": 1, "stacker_step": 2}
    feeds = [[int16(i, -i)] for i in range(1, 5)]
    assert run("Stacker", feeds, ["int16", "bool"], num_channels=2, **options) == [
        [[0] * 6, False],
        [[1, -1, 1, -1, 2, -2], True],
        [[0] * 6, False],
        [[2, -2, 3, -3, 4, -4], True],
    ]
