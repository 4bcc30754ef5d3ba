"""Each mistake gives one error that names its cause."""

import io
import tarfile
import zipfile

import numpy as np
import pytest

import neurun
from support.builder import VALID
from support.network import Network, classifier
from support.seeds import seeds


def zipped(*names):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"just some text", "lacks the identifier TFL3"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:1", "git lfs pull"),
        (b"\n\n<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04....", "zip archive"),
        (classifier()[1][:700], "truncated or damaged"),
        (classifier()[1][:6], "truncated"),
        (b"\xef\xbb\xbf<!-- saved from url -->\r\n<html>", "web page"),
        (b'{"error": "not found"}', "JSON"),
        (b"\x08\x09\x12\x07pytorch\x1a\x052.1.0:", "ONNX"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (zipped("config.json", "model.weights.h5"), "Keras"),
        (zipped("model/data.pkl"), "PyTorch"),
        (
            bytes(2) + zipped("a.tflite", "b.tflite"),
            r"bundle with the models \['a.tflite', 'b.tflite'",
        ),
        (tarfile.TarInfo("model.tflite").tobuf(), "tar archive"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_not_a_model(content, cause, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(content)
    with pytest.raises(neurun.ModelError, match=f"model.tflite.*{cause}"):
        neurun.load(path)
    with pytest.raises(neurun.ModelError, match=cause):
        neurun.load(content)


def test_not_a_file(tmp_path):
    with pytest.raises(neurun.ModelError, match=r"cannot read .*absent.*No such file"):
        neurun.load(tmp_path / "absent")
    with pytest.raises(neurun.ModelError, match="folder that has no metadata/MANIFEST"):
        neurun.load(tmp_path)
    with pytest.raises(neurun.ModelError, match="path or bytes, not NoneType"):
        neurun.load(None)


def test_all_missing_ops_are_named_at_once():
    net = Network()
    inner = net.subgraph()
    erf = inner.returns(inner.custom("FlexErf", [inner.data(3)], inner.result([3])))
    x = net.op("STABLEHLO_CBRT", [net.data(3)], net.result([3]))
    x = net.custom("edgetpu-custom-op", [x], net.result([3]))
    options = {"options": "StableHLOCompositeOptions", "decompositionSubgraphIndex": erf}
    model = net.finish(net.op("STABLEHLO_COMPOSITE", [x], net.result([3]), **options))
    listed = (
        r"'STABLEHLO_CBRT' \(op 0\).*compiled for an Edge TPU.*'FlexErf'.*\"Flex\" op.*kernels="
    )
    with pytest.raises(neurun.UnsupportedError, match=listed):
        neurun.load(model)
    kernels = {"STABLEHLO_CBRT": np.cbrt, "edgetpu-custom-op": np.negative, "FlexErf": np.square}
    assert neurun.load(model, kernels=kernels).run([1, 8, 27])[0].tolist() == [1, 4, 9]


def test_unsupported_types_give_each_backends_reason():
    net = Network()
    x = net.input([1, 4], "float64")
    model = net.finish(net.op("SOFTMAX", [x], net.like(x), "SoftmaxOptions", beta=1.0))
    with pytest.raises(
        neurun.UnsupportedError, match=r"op 0 \(Softmax\).*cpu: .*float64.*reference: "
    ):
        neurun.load(model, backends="cpu,reference")


@pytest.mark.parametrize("backends", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("dtype", "arguments", "cause"),
    [
        ("float32", [np.zeros((12, 12, 3), "f")], r"'image'.*\[1, 12, 12, 3\].*\[12, 12, 3\]"),
        ("float32", [np.zeros((1, 3, 12, 12), "f")], r"op 0 \(Conv2D\).*take 3 channels, not 12"),
        ("float32", [np.zeros((1, 12, 12, 3), "uint8")], "float32.*cannot take uint8"),
        ("float32", [np.zeros((1, 12, 12, 3), "int32")], "cannot take int32"),
        ("int8", [np.zeros((1, 12, 12, 3), "f")], r"cannot take float32.*round\(real / 0.0"),
        ("int8", [np.zeros((1, 12, 12, 3), "uint8")], "cannot take uint8.*quantize"),
        ("int8", [np.full((1, 12, 12, 3), 200).tolist()], "cannot take int64"),
        ("float32", [[np.zeros((12, 12, 3), "uint8")]], "cannot take uint8"),
        ("float32", [np.zeros((1, 12, 12, 6), "f")], "take 3 channels, not 6"),
        ("float32", ["photo.jpg"], "pass an array of numbers"),
        ("float32", [None], "pass an array of numbers"),
        ("float32", [[[1], [1, 2]]], "list is no array"),
        ("float32", [], "got 0 inputs.*'image'"),
        ("float32", [np.zeros((1, 12, 12, 3), "f"), np.zeros((1, 5), "f")], "got 2 inputs"),
    ],
)
def test_wrong_input_and_then_a_good_one(dtype, arguments, cause, backends):
    net, model = classifier(dtype)
    session, feed = neurun.load(model, backends=backends), net.feed()
    (before,) = session.run(*feed)
    with pytest.raises(neurun.InputError, match=cause):
        session.run(*arguments)
    np.testing.assert_array_equal(session.run(*feed)[0], before)


def test_wrong_names():
    net, model = classifier()
    session, (image,) = neurun.load(model), net.feed()
    with pytest.raises(neurun.InputError, match="did you mean 'image'"):
        session.run(imag=image)
    with pytest.raises(neurun.InputError, match="given twice"):
        session.run(image, image=image)


def test_shapes_that_the_graph_forbids():
    net = Network()
    x = net.pool("MAX_POOL_2D", net.data(1, 4, 4, 2), (4, 4), padding=VALID)
    session = neurun.load(net.finish(net.reshape(x, (1, 2))))
    with pytest.raises(neurun.InputError, match=r"op 1 \(Reshape\).*\[2, 1, 1, 2\].*\[1, 2\]"):
        session.run(np.zeros((2, 4, 4, 2)))
    with pytest.raises(neurun.InputError, match=r"op 0 \(MaxPool2D\).*height 4.*height 3"):
        session.run(np.zeros((1, 3, 4, 2)))

    net = Network()
    session = neurun.load(net.finish(net.dense(net.data(1, 4), 3)))
    with pytest.raises(neurun.InputError, match="rows of 4 values"):
        session.run(np.zeros((1, 8)))


def test_a_larger_image_does_not_become_a_batch():
    net = Network()
    x = net.pool("AVERAGE_POOL_2D", net.data(1, 4, 4, 2), (4, 4), strides=(4, 4), padding=VALID)
    session = neurun.load(net.finish(net.reshape(x, (-1, 2))))
    assert session.run(np.zeros((3, 5, 5, 2)))[0].shape == (3, 2)
    with pytest.raises(neurun.InputError, match="one image for several"):
        session.run(np.zeros((1, 8, 8, 2)))


def change(table, **fields):
    vars(table).update(fields)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda g: change(g.operators[0].builtinOptions, strideW=0), "must all be positive"),
        (lambda g: change(g.operators[0].builtinOptions, fusedActivationFunction=4), "TANH"),
        (lambda g: change(g.operators[0], inputs=[0, 99, 2]), "entry 99 of Tensors"),
        (lambda g: change(g.operators[0], inputs=[0]), "cannot take 1 inputs"),
        (lambda g: change(g.operators[0], inputs=[0, -1, 2]), "leaves out a required input"),
        (lambda g: change(g.operators[0], outputs=[0]), "written twice"),
        (lambda g: change(g.tensors[1], shape=[8, 3, 3, 4]), "needs 288 bytes.*has 216"),
        (lambda g: change(g.tensors[2], shape=[7], quantization=None), "must have 8 values"),
        (lambda g: change(g.tensors[0].quantization, scale=[-1.0]), "positive scale"),
        (lambda g: change(g.tensors[0].quantization, zeroPoint=[300]), "zero point outside"),
        (lambda g: change(g.tensors[0], shape=[1, 2**30, 2**30, 3]), "over the limit"),
        (lambda g: change(g.tensors[-1].quantization, scale=[0.5]), "needs scale 1/256"),
        (lambda g: g.operators.reverse(), "read before anything writes it"),
    ],
)
def test_a_model_that_contradicts_itself(damage, cause):
    net, _ = classifier("int8")
    damage(net.graph)
    with pytest.raises(neurun.Error, match=cause):
        neurun.load(net.finish())


@pytest.mark.parametrize("seed", seeds(4))
def test_damaged_bytes_run_or_give_an_error(seed):
    rng = np.random.default_rng(seed)
    net, model = classifier(["float32", "int8", "uint8"][seed % 3], size=4, channels=2)
    refused = 0
    for _ in range(40):
        damaged = np.frombuffer(model, np.uint8).copy()
        damaged[rng.integers(8, len(model), 3)] = rng.choice([0, 1, 2, 3, 9, 128, 255], 3)
        try:
            neurun.load(damaged.tobytes()).run(*net.feed())
        except (neurun.ModelError, neurun.UnsupportedError, neurun.InputError):
            refused += 1
    assert 0 < refused < 40
