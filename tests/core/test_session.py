"""`load` and `run`, as users call them."""

import array
import gc
import pickle
import weakref

import numpy as np
import pytest

import neurun
from neurun.runtime.specializations import MAX_SHAPES
from support.builder import VALID
from support.network import Network, classifier, random_array
from support.oracle import assert_close, litert


@pytest.fixture(params=["cpu", "reference"])
def backends(request):
    return request.param


def difference():
    net = Network()
    a, b = net.data(2, 3, name="a:0"), net.data(2, 3, name="b:0")
    out = net.arithmetic("SUB", a, b)
    net.signature({"left": a, "right": b}, {"difference": out})
    return net.finish(out)


A, B = np.arange(6, dtype="float32").reshape(2, 3), np.full((2, 3), 0.5, "float32")


def test_loads_paths_and_bytes(tmp_path):
    path = tmp_path / "a model.tflite"
    path.write_bytes(difference())
    for source in (
        path,
        str(path),
        difference(),
        bytearray(difference()),
        memoryview(difference()),
    ):
        assert_close(neurun.load(source).run(A, B), [A - B])


def test_describes_inputs_and_outputs():
    net, model = classifier("int8")
    session = neurun.load(model)
    (image,), (scores,) = session.inputs, session.outputs
    assert (image.name, image.shape, image.dtype) == ("image", (1, 12, 12, 3), np.int8)
    assert {type(size) for size in image.shape + scores.shape} == {int}
    assert image.quantization.scale == net.inputs[0].scale
    assert image.quantization.zero_point == net.inputs[0].zero_point
    assert (scores.name, scores.shape, scores.quantization.scale) == ("scores", (1, 5), 1 / 256)
    assert neurun.load(difference()).inputs[0].quantization is None


def test_tensor_and_signature_names(backends):
    session = neurun.load(difference(), backends=backends)
    for outputs in (session.run(right=B, left=A), session.run(A, **{"b:0": B})):
        assert isinstance(outputs, tuple) and "t2" in outputs and "t1" not in outputs
        assert outputs["difference"] is outputs["t2"] is outputs[0]
        assert_close(outputs, [A - B])
    assert_close([pickle.loads(pickle.dumps(outputs))["difference"]], [A - B])
    with pytest.raises(neurun.Error, match="did you mean 'difference'"):
        outputs["diference"]


class OnlyDLPack:
    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


def misaligned(source):
    return np.frombuffer(b"\0" + source.tobytes(), source.dtype, offset=1).reshape(source.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: x.repeat(2, axis=1)[:, ::2],
        lambda x: x.astype(">f4"),
        lambda x: x.astype("float64"),
        lambda x: x.tolist(),
        lambda x: x.astype(int).tolist(),
        lambda x: memoryview(array.array("f", x.ravel())).cast("B").cast("f", x.shape),
        OnlyDLPack,
        misaligned,
    ],
)
def test_any_form_of_array_gives_the_same_answer(form, backends):
    assert_close(neurun.load(difference(), backends=backends).run(form(A), B), [A - B])


def test_arrays_belong_to_the_caller(backends):
    session = neurun.load(difference(), backends=backends)
    a = A.copy()
    (first,), (second,) = session.run(a, B), session.run(B, a)
    assert_close([first, second, a], [A - B, B - A, A])
    references = [weakref.ref(x) for x in (a, first, second)]
    del a, first, second
    assert [reference() for reference in references] == [None] * 3


def test_outputs_that_no_op_writes(backends):
    net = Network()
    x, unused, constant = net.data(2, 3), net.data(2, 3), net.constant(B)
    doubled = net.arithmetic("ADD", x, x)
    net.arithmetic("MUL", x, unused)
    session = neurun.load(net.finish(doubled, x, constant, doubled), backends=backends)
    for _ in range(2):
        outputs = session.run(A, B)
        assert_close(outputs, [2 * A, A, B, 2 * A])
        assert not np.shares_memory(outputs[1], A) and outputs[0] is not outputs[3]
        outputs[2][...] = 7
    assert "no output depends on it" in session.explain()


def test_scalars_and_empty_tensors(backends):
    net = Network()
    total = net.arithmetic("ADD", net.data(), net.data())
    joined = net.concat([net.data(0, 3), net.data(2, 3)], 0)
    session = neurun.load(net.finish(total, joined), backends=backends)
    assert_close(session.run(1.5, np.float32(2), A[:0], A), [np.array(3.5, "float32"), A])


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_new_input_shapes(dtype, backends):
    net, model = classifier(dtype)
    session = neurun.load(model, backends=backends)
    for shape in [(3, 12, 12, 3), (1, 7, 20, 3), (1, 12, 12, 3), (3, 12, 12, 3)]:
        image = random_array(net.rng, shape, dtype)
        assert_close(session.run(image), litert(model, image), steps=1)
    assert session.run(image[:0])[0].shape == (0, 5)


def test_placeholder_sizes_that_the_graph_cannot_take(backends):
    net = Network()
    x = net.conv(net.data(1, 9, 9, 4), 8, padding=VALID)
    model = net.finish(net.conv(net.depthwise(x, multiplier=2), 6, groups=2))
    image = random_array(net.rng, (1, 7, 5, 4), "float32")
    expected = litert(model, image)
    for tensor in net.graph.tensors:
        if not tensor.buffer:
            tensor.shape, tensor.shapeSignature = [1, 1, 1, 1], [-1] * 4
    session = neurun.load(net.finish(), backends=backends)
    assert (session.inputs[0].shape, session.inputs[0].open_axes) == ((1, 1, 1, 1), (0, 1, 2, 3))
    with pytest.raises(neurun.InputError, match="run the model once first"):
        session.explain()
    with pytest.raises(neurun.InputError, match="does not fit an input of height 2"):
        session.run(image[:, :2])
    assert_close(session.run(image), expected)
    assert "[1, 5, 3, 6]" in session.explain()


def test_shape_arithmetic_is_folded_for_each_shape(backends):
    net = Network()
    x = net.data(1, 2, 3)
    shape = net.op("SHAPE", [x], net.tensor([3], "int32"), "ShapeOptions", outType=2)
    bounds = [net.constant([n], "int32") for n in (0, 1, 1)]
    batch = net.op(
        "STRIDED_SLICE",
        [shape, *bounds],
        net.tensor([], "int32"),
        "StridedSliceOptions",
        shrinkAxisMask=1,
    )
    wanted = net.op(
        "PACK",
        [batch, net.constant(-1, "int32")],
        net.tensor([2], "int32"),
        "PackOptions",
        valuesCount=2,
    )
    session = neurun.load(
        net.finish(net.op("RESHAPE", [x, wanted], net.tensor([1, 6]))), backends=backends
    )
    assert [p.backend for p in session.placements] == [None, None, None, backends]
    data = random_array(net.rng, (4, 2, 3), "float32")
    assert_close(session.run(data), [data.reshape(4, 6)])


def test_keeps_a_bounded_number_of_shapes():
    session = neurun.load(difference(), backends="reference")
    session.run(np.ones((3, 3)), np.ones((3, 3)))
    oldest = weakref.ref(session._latest)
    for rows in range(4, 4 + MAX_SHAPES):
        session.run(np.ones((rows, 3)), np.ones((rows, 3)))
    gc.collect()
    assert oldest() is None


def test_a_pickle_keeps_the_model_and_its_settings(monkeypatch):
    data = pickle.dumps(neurun.load(difference(), backends="reference", threads=3))
    monkeypatch.setenv("NEURUN_BACKENDS", "cpu")
    session = pickle.loads(data)
    assert (session.placements[0].backend, session.settings.threads) == ("reference", 3)
    assert_close(session.run(A, B), [A - B])


def test_the_file_may_go_after_load(tmp_path):
    net, model = classifier()
    path = tmp_path / "model.tflite"
    path.write_bytes(model)
    session = neurun.load(path)
    path.write_bytes(b"")
    image = random_array(net.rng, (2, 9, 9, 3), "float32")
    assert_close(session.run(image), litert(model, image))
