"""MediaPipe's ops, against LiteRT's XNNPACK delegate where it has them, and else by hand."""

import numpy as np
import pytest

import neurun
from support.builder import ModelBuilder
from support.network import random_array
from support.oracle import assert_close, assert_like_litert
from support.seeds import seeds

SAME, VALID = 1, 2


def array(values, *shape):
    return np.array(values, np.float32).reshape(shape)


def affine(x_row, y_row):
    (a, b, c), (d, e, f) = x_row, y_row
    return array([a, b, 0, c, d, e, 0, f, 0, 0, 1, 0, 0, 0, 0, 1], 1, 4, 4)


def struct(*values):
    return np.array(values, "<i4").tobytes()


@pytest.mark.parametrize("backends", ["cpu", "reference"])
@pytest.mark.parametrize("padding", [SAME, VALID])
def test_one_pixel_grows_into_four(padding, backends, one_op):
    feed = [array(2, 1, 1, 1, 1), array([1, 2, 3, 4], 1, 2, 2, 1), array(0.5, 1)]
    model = one_op("Convolution2DTransposeBias", feed, options=[padding, 2, 2])
    session = neurun.load(model, backends=backends)
    assert_close(session.run(*feed), [array([2.5, 4.5, 6.5, 8.5], 1, 2, 2, 1)])
    assert "TransposeConv" in str(session.explain())


@pytest.mark.parametrize("seed", seeds(8))
def test_transposed_convolution(seed):
    rng, model = np.random.default_rng(seed), ModelBuilder()
    size, strides, padding = rng.integers(1, 6, 2), rng.integers(1, 4, 2), 1 + seed % 2
    kernel = strides + rng.integers(0, 3, 2)
    grown = size * strides + (kernel - strides) * (padding == VALID)
    inputs = [model.input((2, *size, 3))]
    inputs += [model.constant(random_array(rng, s, "float32")) for s in [(4, *kernel, 3), (4,)]]
    output = model.tensor((2, *grown, 4))
    model.custom("Convolution2DTransposeBias", inputs, output, struct(padding, *strides[::-1]))
    feed = [random_array(rng, inputs[0].shape, "float32")]
    assert_like_litert(model.finish(output), feed, kernels="AUTO")


@pytest.mark.parametrize(("height", "width"), [(2, 2), (3, 2), (2, 4)])
def test_pooling_and_back(height, width):
    model, shape = ModelBuilder(), (2, 3 * height, 2 * width, 5)
    pooled = [model.tensor((2, 3, 2, 5)) for _ in range(2)]
    sizes = (width, height, width, height, 0, 0, 0, 0, 0)
    model.custom("MaxPoolingWithArgmax2D", [model.input(shape)], pooled, struct(SAME, *sizes))
    restored = model.custom("MaxUnpooling2D", pooled, model.tensor(shape), struct(VALID, *sizes))
    feed = [random_array(np.random.default_rng(0), shape, "float32")]
    assert_like_litert(model.finish(pooled[0], restored), feed, kernels="AUTO")


def test_argmax_counts_within_the_window_and_takes_the_first(one_op):
    x = array([[1, 9, 2], [9, 3, 4], [-5, -1, np.nan]], 1, 3, 3, 1)
    relu6 = [SAME, 2, 2, 2, 2, 3]
    results = neurun.load(one_op("MaxPoolingWithArgmax2D", [x], ["float32"] * 2, relu6)).run(x)
    expected = [[6, 4, 0, np.nan], [1.1, 2.1, 1.1, 0.1]]
    assert_close(results, [array(values, 1, 2, 2, 1) for values in expected])


def test_unpooling_with_overlap_and_with_a_wrong_index(one_op):
    values, indices = array([5, 6, 7], 1, 1, 3, 1), array([1.1, 0.1, 1.1], 1, 1, 3, 1)
    session = neurun.load(one_op("MaxUnpooling2D", [values, indices], options=[2, 1, 1, 2, 1, 0]))
    assert session.run(values, indices)[0].ravel().tolist() == [0, 6, 0, 7, 0, 0]
    with pytest.raises(neurun.InputError, match=r"index 2\.1 is outside a window of 2"):
        session.run(values, indices + 1)


def test_resampler_fades_to_zero_round_the_image(one_op):
    image = array([[1, 2, 4], [8, 16, 32]], 1, 2, 3, 1)
    points = {
        (2, 0): 4,
        (0.5, 0.5): 6.75,
        (-0.25, 1): 6,
        (2.5, 1.5): 8,
        (3, 0): 0,
        (0, -1e30): 0,
        (np.nan, 0): np.nan,
    }
    warp = array(list(points), 1, 1, -1, 2)
    results = neurun.load(one_op("Resampler", [image, warp])).run(image, warp)
    assert_close(results, [array(list(points.values()), 1, 1, -1, 1)])


@pytest.mark.parametrize(
    ("id", "options", "expected"),
    [
        # Pixel (x, y) of the image is x + 10 y, and is read at (2 x + 0.25, y + 0.5)...
        ("TransformTensor", {"output_size": [2, 3]}, [5.25, 7.25, 0, 15.25, 17.25, 0]),
        # ...or, if pixels are centred on halves, at (2 (x + 0.5) + 0.25 - 0.5, y + 0.5).
        (
            "TransformTensorBilinear",
            {"output_height": 2, "output_width": 3},
            [5.75, 7.75, 0, 15.75, 17.75, 0],
        ),
    ],
)
def test_crops(id, options, expected, one_op):
    image = array(np.add.outer([0, 10, 20], range(5)), 1, 3, 5, 1)
    feed = [image, affine((2, 0, 0.25), (0, 1, 0.5))]
    results = neurun.load(one_op(id, feed, options=options)).run(*feed)
    assert_close(results, [array(expected, 1, 2, 3, 1)])


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((1, 3, 2), {}, [8, 22, 6, 26, 4, 30]),
        ((1, 2, 3), {}, [8, 22, 3, 5, 28, 6]),
        ((1, 1, 1, 6), {}, [8, 22, 3, 5, 28, 6]),
        ((1, 1, 1, 6), {"dimensions": 2, "scale": 0.5}, [3, 12, 1, 16, -1, 20]),
    ],
)
def test_transform_landmarks(shape, options, expected, one_op):
    feed = [array([1, 2, 3, 4, 5, 6], *shape), affine((0, -1, 10), (2, 0, 20))]
    results = neurun.load(one_op("TransformLandmarks", feed, options=options)).run(*feed)
    assert_close(results, [array(expected, *shape)])


# Corners of a box with sides (8, 6) and (-3, 4) and centre (12.5, 25), and a point far from it.
BOX = [[10, 20, 0], [18, 26, 1], [15, 30, 2], [7, 24, 3], [99, 99, 4]]
ROTATION = {"left_rotation_idx": 0, "right_rotation_idx": 1}
VERSION_2 = {"subset_idxs": [0, 1, 2, 3], "output_width": 4, "output_height": 2, "scale_y": 1.0}
VERSION_1 = {"subset": [0, 2, 3], "output_hw": [3, 5], "landmarks_range": 100, "dimensions": 3}


@pytest.mark.parametrize(
    ("shape", "options", "rows"),
    [
        ((1, 5, 3), VERSION_2 | {"scale_x": 1.0}, [(2, -1.5, 10), (1.5, 2, 20)]),
        ((1, 5, 3), VERSION_2 | {"scale_x": 2.0}, [(4, -1.5, 6), (3, 2, 17)]),
        (
            (1, 5, 3),
            VERSION_2 | {"scale_x": 1.0, "target_rotation_radians": np.pi / 2},
            [(0.75, 4, 7), (-1, 3, 24)],
        ),
        (
            (1, 1, 1, 15),
            VERSION_1 | {"input_hw": [101, 51], "bbox_size_multiplier": 2.0},
            [(2, -1.5, 3.75), (3, 4, 15)],
        ),
    ],
)
def test_landmarks_to_matrix(shape, options, rows, one_op):
    landmarks = array(BOX, *shape)
    model = one_op("Landmarks2TransformMatrix", [landmarks], options=ROTATION | options)
    assert_close(neurun.load(model).run(landmarks), [affine(*rows)])
