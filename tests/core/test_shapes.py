"""Input shapes that the file does not record, and shapes that depend on data."""

import numpy as np
import pytest

import neurun
from neurun.plugin import KernelBuilder
from support.builder import VALID
from support.network import Network
from support.oracle import assert_close, assert_like_litert, litert


@pytest.mark.parametrize("signature", [[1, 1, -1, 1], None])
def test_a_placeholder_that_the_graph_cannot_take(signature):
    net = Network()
    y = net.conv(net.data(1, 1, 1, 1, shapeSignature=signature), 2, (1, 512), padding=VALID)
    net.graph.tensors[y.index].shape = [1, 1, 1, 2]
    model = net.finish(y)
    session, audio = neurun.load(model), net.rng.normal(size=(1, 1, 1280, 1)).astype(np.float32)
    assert session.run(audio)[0].shape == (1, 1, 769, 2)
    assert_close(session.run(audio), litert(model, audio))
    with pytest.raises(neurun.InputError, match=r"\(Conv2D\).*width 512.*width 1$"):
        session.run(audio[:, :, :1])


def test_a_placeholder_for_the_rank():
    net = Network()
    x = net.data()
    session = neurun.load(net.finish(net.arithmetic("ADD", x, x)))
    assert session.run(np.ones((2, 3)))[0].tolist() == [[2, 2, 2]] * 2


def test_a_placeholder_for_the_rank_that_the_graph_cannot_take():
    net = Network()
    session = neurun.load(net.finish(net.softmax(net.data(hasRank=False))))
    assert session.run(np.ones((3, 2)))[0].tolist() == [[0.5, 0.5]] * 3
    io = session.bind([np.ones((1, 4), "f")])
    io.run()
    assert io.outputs[0].buffer.tolist() == [[0.25] * 4]


def test_a_placeholder_that_fails_only_after_a_stride():
    net = Network()
    x = net.data(1, 1, 1, 1, shapeSignature=[1, 1, -1, 1])
    options = {"strideW": 4, "strideH": 1, "filterWidth": 4, "filterHeight": 1}
    pooled = net.op("MAX_POOL_2D", [x], net.like(x), "Pool2DOptions", **options)
    y = net.conv(pooled, 1, (1, 2), padding=VALID)
    net.graph.tensors[y.index].shape = [1, 1, 1, 1]
    model, audio = net.finish(y), net.rng.normal(size=(1, 1, 32, 1)).astype(np.float32)
    assert_close(neurun.load(model).run(audio), litert(model, audio))


def test_an_empty_placeholder_is_no_constant():
    net = Network()
    x = net.data(0, shapeSignature=[-1])
    session = neurun.load(net.finish(net.op("NEG", [net.arithmetic("ADD", x, x)], net.like(x))))
    assert session.run([1, 2])[0].tolist() == [-2, -4]
    assert session.run(np.ones(0))[0].shape == (0,)


def test_a_shape_from_a_segment_product_is_static():
    net = Network()
    x = net.data(2, 3, 4)
    sizes = net.op("SHAPE", [x], net.tensor([3], "int32"))
    inputs = [sizes, net.constant([0, 0, 1], "int32"), net.constant(2, "int32")]
    shape = net.op("UNSORTED_SEGMENT_PROD", inputs, net.tensor([2], "int32"))
    (output,) = neurun.load(net.finish(net.op("RESHAPE", [x, shape], net.like(x)))).outputs
    assert (output.shape, output.dynamic) == ((6, 4), False)


def test_elementwise_ops_take_any_rank():
    net = Network()
    model = net.finish(net.arithmetic("ADD", net.data(2, 3), net.fixed(3)))
    assert_like_litert(model, [np.ones(3, "f")], [np.ones((2, 4, 3), "f")])


def selecting():
    """A layer, the rows of its result for which a mask is set, and another layer."""
    net = Network()
    x, mask = net.data(6, 4), net.input([6], bool)
    hidden = net.dense(x, 5)
    indices = net.op("WHERE", [mask], net.tensor([1, 1], "int64"))
    rows = net.op("GATHER_ND", [hidden, indices], net.result([1, 5]))
    return net, net.finish(net.dense(rows, 3), net.softmax(hidden), x)


def masks(net, *counts):
    return [[net.feed()[0], np.arange(6) < count] for count in counts]


def test_the_parts_round_a_dynamic_shape_are_compiled():
    net, model = selecting()
    assert_like_litert(model, *masks(net, 2, 6, 0, 1, 2))
    session = neurun.load(model)
    assert [x.dynamic for x in session.outputs] == [True, False, False]
    assert "placed once a run has found its shapes" in session.explain()
    session.run(*masks(net, 3)[0])
    compiled = [p.op for p in session.placements if p.method.startswith("compiled")]
    assert compiled == ["FullyConnected", "GatherNd", "FullyConnected", "Softmax"]


def test_a_shape_that_is_an_input():
    net = Network()
    x, shape = net.data(2, 6), net.input([2], "int32")
    model = net.finish(net.softmax(net.op("RESHAPE", [x, shape], net.like(x))))
    assert_like_litert(model, *([net.feed()[0], np.array(s, np.int32)] for s in ([3, 4], [-1, 2])))
    with pytest.raises(neurun.InputError, match=r"op 0 \(Reshape\).*\[2, 6\].*\[5, 5\]"):
        neurun.load(model).run(net.feed()[0], [5, 5])


def test_many_dynamic_shapes_in_a_row():
    net = Network("int32")
    x = net.data(8)
    for _ in range(40):
        x = net.op("UNIQUE", [x], [net.like(x), net.like(x)], "UniqueOptions")[0]
        x = net.op("CONCATENATION", [x, x], net.like(x), "ConcatenationOptions")
    assert neurun.load(net.finish(x)).run([4, 4, 1, 4, 1, 1, 0, 0])[0].tolist() == [4, 1, 0] * 2


@pytest.mark.parametrize(
    "capacity",
    [np.zeros((4, 3), np.float32), np.zeros(13, np.float32), bytearray(50)],
    ids=["shaped", "flat", "raw"],
)
def test_a_bound_buffer_is_a_capacity(capacity):
    net, model = selecting()
    x, mask = masks(net, 2)[0]
    io = neurun.load(model).bind([x, mask], [capacity, np.zeros((6, 5), "f"), np.zeros_like(x)])
    memory = np.frombuffer(capacity, np.float32, 12)
    for count in (2, 4, 0, 5, 3):
        mask[:] = np.arange(6) < count
        if count == 5:
            with pytest.raises(neurun.InputError, match=r"\[5, 3\]\) does not fit its buffer"):
                io.run()
            continue
        io.run()
        expected = litert(model, x, mask)
        assert (io.outputs[0].info.shape, io.outputs[0].size) == ((count, 3), count * 12)
        assert_close([tensor.buffer for tensor in io.outputs], expected)
        assert_close([memory[: count * 3]], [expected[0].ravel()])


def test_bind_allocates_dynamic_outputs():
    net, model = selecting()
    x, mask = masks(net, 5)[0]
    io = neurun.load(model).bind([x, mask])
    for count in (5, 1, 6):
        mask[:] = np.arange(6) < count
        io.run()
        assert_close([tensor.buffer for tensor in io.outputs], litert(model, x, mask))


def positives(signature):
    net = Network()
    y = net.custom("Positives", [net.data(4)], net.tensor([4], shapeSignature=signature))
    return net.finish(net.arithmetic("ADD", y, y))


def test_a_kernel_decides_the_shapes_that_the_file_leaves_open():
    kernels = {"Positives": lambda x: x[x > 0]}
    assert neurun.load(positives([-1]), kernels=kernels).run([1, -1, 2, 0])[0].tolist() == [2, 4]
    session = neurun.load(positives(None), kernels=kernels)
    assert session.run([3, -3])[0].tolist() == [6]
    with pytest.raises(neurun.BackendError, match=r"returned float32 \[2\]"):
        session.run([1, -1, 2, 0])


class RunningTotal(KernelBuilder):
    def initial_state(self, op):
        return (np.zeros((), np.float32),)

    def output_shapes(self, node):
        return [node.inputs[0].shape, ()]

    def build_kernel(self, id, params):
        (x, before), (y, after) = params.inputs, params.outputs

        def run():
            y.write(before.buffer + x.buffer.cumsum())
            after.write(y.buffer[-1])

        return run


def test_a_builder_with_a_shape_rule_and_state():
    session = neurun.load(positives([-1]), kernels={"Positives": RunningTotal()})
    assert not session.outputs[0].dynamic
    assert session.run([1, 1])[0].tolist() == [2, 4]
    assert session.run([1, 1, 1])[0].tolist() == [6, 8, 10]
    session.reset()
    assert session.run([1])[0].tolist() == [2]


@pytest.mark.parametrize(
    "words",
    [["né", "b"], np.array(["né", "b"]), np.array(["né".encode(), b"b"]), ["né".encode(), "b"]],
    ids=range(4),
)
def test_strings_in_any_form(words):
    net = Network(object)
    x = net.data(2)
    session = neurun.load(
        net.finish(net.op("GATHER", [x, net.constant([1, 0, 0], "int32")], net.like(x)))
    )
    assert session.run(words)[0].tolist() == [b"b", "né".encode(), "né".encode()]
    assert session.run([b"a\0", b""])[0].tolist() == [b"", b"a\0", b"a\0"]
    with pytest.raises(neurun.InputError, match="takes bytes or str, not int"):
        session.run([1, 2])
