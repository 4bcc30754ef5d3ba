"""Runs on the caller's own buffers."""

import numpy as np
import pytest

import neurun
from support.network import Network, random_array
from support.oracle import assert_close, litert


class Case:
    def __init__(self, backends, dtype="float32"):
        self.net = net = Network(dtype)
        self.model = net.finish(net.conv(net.data(1, 5, 6, 3, name="image"), 3))
        self.session = neurun.load(self.model, backends=backends)
        (self.image,) = net.feed()
        (self.expected,) = litert(self.model, self.image)


@pytest.fixture(params=["cpu", "reference"])
def case(request):
    return Case(request.param)


def nchw(array):
    return array.transpose(0, 3, 1, 2).copy()


def test_reads_and_writes_the_buffers_at_each_run(case):
    frame, result = np.zeros_like(case.image), np.zeros_like(case.expected)
    io = case.session.bind(inputs=[frame], outputs=[result])
    io.run()
    frame[...] = case.image
    io.run()
    assert_close([result, frame], [case.expected, case.image])
    assert io.inputs[0].buffer is frame and io.outputs[0].buffer is result


def test_set_buffer(case):
    first, second = np.zeros_like(case.expected), np.zeros_like(case.expected)
    io = case.session.bind({"image": np.zeros_like(case.image)}, [first])
    io.inputs[0].set_buffer(case.image)
    io.outputs[0].set_buffer(second)
    io.run()
    assert_close([second], [case.expected])
    assert not first.any()

    batch = random_array(case.net.rng, (2, 4, 4, 3), "float32")
    io.inputs[0].set_buffer(batch)
    with pytest.raises(neurun.InputError, match=r"needs a buffer of shape \[2, 4, 4, 3\]"):
        io.run()
    io.outputs[0].set_buffer(np.empty_like(batch))
    io.run()
    assert_close([io.outputs[0].buffer], litert(case.model, batch))


def test_shapes_follow_the_buffers(case):
    io = case.session.bind([case.image])
    small = case.image[:, :3, :2].copy()
    io.inputs[0].buffer = small
    io.run()
    assert_close([io.outputs[0].buffer], litert(case.model, small))
    with pytest.raises(neurun.InputError, match=r"buffer of shape \[5, 6, 3\]"):
        io.inputs[0].set_buffer(case.image[0])
    io.inputs[0].set_buffer(case.image.tobytes())
    io.run()
    assert_close([io.outputs[0].buffer], [case.expected])


@pytest.mark.parametrize("layout", ["NCHW", neurun.Layout.NCHW, ["NCHW", "NHWC"], ["NHWC", "NCHW"]])
def test_layouts(case, layout):
    first, second = [layout] * 2 if isinstance(layout, str) else layout
    frame = nchw(case.image) if first == "NCHW" else case.image
    expected = nchw(case.expected) if second == "NCHW" else case.expected
    result = np.zeros_like(expected)
    case.session.bind([frame], [result], layout=layout).run()
    allocated = case.session.bind([frame], layout=layout)
    allocated.run()
    assert_close([result, allocated.outputs[0].buffer], [expected, expected])


def test_raw_bytes_at_any_offset(case):
    source = b"\0" + case.image.tobytes()
    memory = bytearray(b"\xaa" * (case.expected.nbytes + 5))
    case.session.bind([memoryview(source)[1:]], [memoryview(memory)[3:]]).run()
    assert_close([np.frombuffer(memory[3:-2], "float32").reshape(1, 5, 6, 3)], [case.expected])
    assert memory[:3] + memory[-2:] == b"\xaa" * 5


def test_strided_and_swapped_buffers(case):
    canvas = np.zeros((1, 5, 12, 3), ">f4")
    case.session.bind([np.asfortranarray(case.image)], [canvas[:, :, ::2]]).run()
    assert_close([canvas[:, :, ::2].astype("float32")], [case.expected])
    assert not canvas[:, :, 1::2].any()


@pytest.mark.parametrize("backends", ["cpu", "reference"])
def test_an_output_may_overwrite_an_input(backends):
    net = Network()
    model, (x,) = net.finish(net.dense(net.data(40, 300), 300)), net.feed()
    expected = litert(model, x)
    neurun.load(model, backends=backends).bind([x], [x]).run()
    assert_close([x], expected)


def test_what_a_user_tensor_tells():
    case = Case("cpu", "int8")
    io = case.session.bind([nchw(case.image)], layout=["NCHW", "NHWC"])
    (source,), (result,) = io.inputs, io.outputs
    assert (source.info.shape, source.size, source.layout) == ((1, 5, 6, 3), 90, "NCHW")
    assert (source.scale, source.zero_point) == (
        case.net.inputs[0].scale,
        case.net.inputs[0].zero_point,
    )
    assert source.offset([0, 1, 4, 2]) == 2 * 30 + 1 * 6 + 4
    assert result.offset([0, 1, 4, 2]) == 1 * 18 + 4 * 3 + 2
    with pytest.raises(neurun.InputError, match="outside"):
        source.offset([0, 5, 0, 0])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"outputs": [bytearray(359)]}, "needs 360 bytes; the buffer has 359"),
        ({"outputs": [bytes(360)]}, "read-only"),
        ({"outputs": [np.zeros((1, 5, 6, 3))]}, "buffer of float64"),
        ({"outputs": [np.zeros((1, 3, 5, 6), "f")]}, r"needs a buffer of shape \[1, 5, 6, 3\]"),
        ({"outputs": []}, "got 0 outputs"),
        ({"inputs": [np.zeros((1, 5, 6, 3)).tolist()]}, "list has no memory"),
        ({"layout": "NCWH"}, "did you mean 'NCHW'"),
        ({"layout": ["NCHW"]}, "1 layouts for 2"),
    ],
)
def test_unsuitable_buffers(arguments, cause):
    case = Case("reference")
    with pytest.raises(neurun.InputError, match=cause):
        case.session.bind(**{"inputs": [case.image]} | arguments)


def test_outputs_must_not_overlap():
    net = Network()
    x = net.data(4)
    session = neurun.load(net.finish(net.arithmetic("ADD", x, x), net.arithmetic("MUL", x, x)))
    memory = np.zeros(7, "float32")
    with pytest.raises(neurun.InputError, match="overlap"):
        session.bind(net.feed(), [memory[:4], memory[3:]])
