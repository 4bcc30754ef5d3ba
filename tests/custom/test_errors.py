"""What all the custom ops share: lazy loading, and clear errors for files that are wrong."""

import subprocess
import sys

import numpy as np
import pytest

import neurun
from neurun_cpu.custom import DEFINITIONS


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


IMAGE, MATRIX, SAMPLES = zeros(1, 4, 4, 2), zeros(1, 4, 4), zeros(8, dtype="int16")
DETECTION = {"num_classes": 3, "max_detections": 5, "nms_iou_threshold": 0.5}
DETECTION |= dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 1.0)
CROP = {"left_rotation_idx": 0, "right_rotation_idx": 1, "scale_x": 1.0, "scale_y": 1.0}
CROP |= {"output_height": 2, "output_width": 2}
ONE, FOUR = ["float32"], ["float32"] * 4


@pytest.mark.parametrize(
    ("id", "inputs", "outputs", "options", "message"),
    [
        ("Erf", [SAMPLES], ONE, {}, "must be float32 -> float32, not int16 -> float32"),
        ("Erf", [IMAGE], FOUR, {}, "must be float32 -> float32, not float32 -> float32 float32"),
        ("SignalDelay", [SAMPLES], ["int16"], {}, "option 'delay_length' is missing"),
        ("SignalDelay", [SAMPLES], ["int16"], {"delay_length": -1}, "from 0 to 2147483647, not -1"),
        ("SignalDelay", [SAMPLES], ["int16"], {"delay_length": "3"}, "must be a number, not '3'"),
        ("SignalRfft", [SAMPLES], ["int16"], {"fft_length": 12}, "power of 2"),
        ("SignalRfft", [SAMPLES], ["int16"], {"fft_length": 4}, "from 1 to 4 samples"),
        ("SignalIrfft", [SAMPLES], ["int16"], {"fft_length": 8}, r"shape \[10\]"),
        ("TransformTensor", [IMAGE, MATRIX], ONE, {"output_size": [1]}, "must be a list of 2"),
        ("TransformLandmarks", [zeros(1, 5, 2), zeros(3, 3)], ONE, {}, "one 4x4 matrix"),
        ("Resampler", [IMAGE, MATRIX], ONE, {}, r"shape \[1, any, any, 2\]"),
        ("MaxUnpooling2D", [IMAGE, IMAGE], ONE, [1, 2], "must be 6 int32 values"),
        ("MaxUnpooling2D", [IMAGE, IMAGE], ONE, [1, 0, 2, 2, 2, 0], "'stride_width' must be from"),
        ("MaxPoolingWithArgmax2D", [zeros(4)], ONE * 2, [1, 2, 2, 2, 2, 0], "must have shape"),
        ("MaxPoolingWithArgmax2D", [IMAGE], ONE * 2, [1, 2, 2, 1 << 30, 2, 0], "from 1 to 256"),
        ("Einsum", [MATRIX, IMAGE], ONE, {"equation": "abc,abdc->a"}, "axis c has two sizes"),
        ("Einsum", [MATRIX], ONE, {"equation": "ab->a"}, "does not suit"),
        ("aeq.hadamard_rotation", [IMAGE], ONE, {"hadamard_size": 4}, "divides the last axis"),
        (
            "Landmarks2TransformMatrix",
            [zeros(1, 5, 3)],
            ONE,
            CROP | {"subset_idxs": [0, 5]},
            "up to landmark 5",
        ),
        (
            "TFLite_Detection_PostProcess",
            [zeros(1, 7, 4), zeros(1, 7, 5), zeros(7, 4)],
            FOUR,
            DETECTION,
            "must score 3 classes",
        ),
    ],
)
def test_messages(id, inputs, outputs, options, message, one_op):
    with pytest.raises(neurun.ModelError, match=f"op 0 .*{id}.*{message}"):
        neurun.load(one_op(id, inputs, outputs, options))


@pytest.mark.parametrize("id", DEFINITIONS)
def test_every_op_refuses_a_node_without_inputs(id, one_op):
    with pytest.raises(neurun.ModelError, match=id):
        neurun.load(one_op(id, []))


def test_a_callers_kernel_wins(one_op):
    session = neurun.load(one_op("Erf", [zeros(2)]), kernels={"Erf": np.negative})
    assert session.run([1.0, 2.0])[0].tolist() == [-1, -2]


def test_offering_the_ops_imports_none():
    script = (
        "import sys, neurun_cpu; neurun_cpu.neurun_kernel_builders();"
        "print(*sorted(x for x in sys.modules if x.startswith(('neurun_cpu', 'llvmlite'))))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["neurun_cpu", "neurun_cpu.custom"]
