"""Files that are well formed, and wrong or wasteful in ways that no converter's are."""

import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import neurun
from neurun.ir import GraphBuilder, Node, ops
from support.flow import FlowNetwork
from support.oracle import assert_close
from support.package import chain, zipped


class Shared:
    """A table that the file holds once, however often it is listed."""

    def __init__(self, table):
        self._table, self._offset = table, None

    def Pack(self, builder):
        self._offset = self._offset or self._table.Pack(builder)
        return self._offset


def many_tensors(net, tensor, **fields):
    table = net.graph.tensors[tensor.index]
    vars(table).update(fields)
    first = len(net.graph.tensors)
    net.graph.tensors += [Shared(table)] * 3000
    net.graph.outputs = list(range(first, first + 3000))


def long_signatures(net):
    many_tensors(net, net.fixed(1), shapeSignature=np.ones(20_000, np.int32))


def long_zero_points(net):
    coding = schema.QuantizationParametersT(zeroPoint=np.zeros(20_000, np.int64))
    many_tensors(net, net.constant([1], "int8"), quantization=coding)


def long_strings(net):
    many_tensors(net, net.constant([b"x" * 200_000], object))


def long_metadata_names(net):
    net.model.metadata = [Shared(schema.MetadataT("x" * 200_000, 0))] * 3000


def wide_signatures(net):
    entries = [Shared(schema.TensorMapT("x", net.data(1).index))] * 200
    entries[0] = schema.TensorMapT("x" * 200_000, 0)
    net.model.signatureDefs = [Shared(schema.SignatureDefT(entries[:2], [], "key", 0))] * 3000


def long_userdata(net):
    net.custom("Erf", [], [], bytes(20_000))
    net.graph.operators = [Shared(net.graph.operators[0])] * 3000


@pytest.mark.parametrize(
    "build",
    [
        long_signatures,
        long_zero_points,
        long_strings,
        long_metadata_names,
        wide_signatures,
        long_userdata,
    ],
)
def test_each_use_of_a_shared_table_counts(build, monkeypatch):
    monkeypatch.setattr("neurun.frontend.tflite.allowance.FREE_BYTES", 1 << 20)
    build(net := FlowNetwork())
    with pytest.raises(neurun.UnsupportedError, match="expands past the limit"):
        neurun.read_model(net.finish())


def test_the_models_of_a_package_share_one_allowance(monkeypatch):
    monkeypatch.setattr("neurun.frontend.tflite.allowance.FREE_BYTES", 0)
    net = FlowNetwork()
    model = net.finish(net.plus(net.data(1000), net.fixed(1000)))
    neurun.read_model(zipped(chain(model, model, models=["m0.model"] * 2)))
    with pytest.raises(neurun.UnsupportedError, match="expands past the limit"):
        neurun.read_model(zipped(chain(*[model] * 200, models=["m0.model"] * 200)))


def test_a_wide_op_counts_for_many_at_each_call():
    net = FlowNetwork()
    x = net.data(1)
    net.composite(lambda graph, v: [graph.op("ADD_N", [v] * 8000, graph.like(v))], [x])
    net.graph.operators = [Shared(net.graph.operators[0])] * 600
    with pytest.raises(neurun.UnsupportedError, match="limit of 250,000 ops"):
        neurun.read_model(net.finish(x))


def test_state_counts_for_each_branch_that_carries_it(monkeypatch):
    monkeypatch.setattr("neurun.limits.MAX_OPS", 1000)
    net = FlowNetwork()

    def stateful(graph, v):
        return [
            graph.op("ADD_N", [graph.like(v, isVariable=True) for _ in range(200)], graph.like(v))
        ]

    branches = [stateful, *[lambda _, v: [v]] * 200]
    model = net.finish(*net.case(net.input([1], "int32"), branches, [net.data(1)]))
    neurun.read_model(model)
    with pytest.raises(neurun.UnsupportedError, match="limit of 1,000 ops"):
        neurun.load(model)


def test_int16_tensors_without_a_scale_are_surveyed_once(monkeypatch):
    monkeypatch.setattr("neurun.frontend.tflite.allowance.FREE_BYTES", 0)
    net = FlowNetwork()
    graph = neurun.read_model(net.finish(*(net.input([1], "int16", 0.0) for _ in range(300)))).main
    assert {x.type for x in graph.outputs} == {"int16"}


def nested_options(levels):
    """{"a": v}, where each v is a vector that lists the one before it twice."""
    vector = flexbuffers.Type.VECTOR << 2
    data = b"a\0" + b"\0"  # the key, and an empty vector
    for level in range(levels):
        back = 5 if level else 1
        data += bytes([2, back, back + 1, vector, vector])
    keys = struct.pack("<HH", 1, len(data) + 2)
    entries = struct.pack("<HHHHB", 2, 2, 1, 14, vector)
    return data + keys + entries + bytes([3, flexbuffers.Type.MAP << 2 | 1, 1])


def test_options_that_multiply_are_no_options():
    assert ops.Custom("x", nested_options(2)).options == {"a": [[[], []], [[], []]]}
    assert ops.Custom("x", nested_options(60)).options == {}
    assert ops.Custom("x", nested_options(3000)).options == {}


def test_options_of_every_kind_are_decoded():
    options = {"text": "é" * 999, "bytes": b"\0\1", "none": None, "flag": True, "real": 0.5}
    options |= {"maps": [{"a_rather_long_key" * 2: i} for i in range(999)], "mixed": [1, "a", []]}
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.TypedVectorFromElements("integers", [-1, 2, 70_000])
        builder.TypedVectorFromElements("flags", [True, False])
        builder.TypedVectorFromElements("words", ["a", "bc"])
        builder.FixedTypedVectorFromElements("pair", [0.5, 2.0])
    typed = bytes(builder.Finish())
    assert ops.Custom.with_options("x", **options).options == options
    assert ops.Custom("x", typed).options == flexbuffers.Loads(typed)


def test_an_op_may_not_write_a_constant():
    net = FlowNetwork()
    y = net.op("NEG", [net.data(2)], net.fixed(2))
    with pytest.raises(neurun.ModelError, match=r"op 0 \(Neg\).* is a constant"):
        neurun.load(net.finish(y))


@pytest.mark.parametrize("variable", [False, True])
def test_an_op_may_not_write_an_input(variable):
    net = FlowNetwork()
    x = net.data(2, isVariable=variable)
    with pytest.raises(neurun.ModelError, match="written twice"):
        neurun.load(net.finish(net.op("NEG", [x], x)))


def test_the_callers_input_wins_over_bytes_in_the_file():
    net = FlowNetwork()
    x = net.constant([1, 2], "float32")
    net.graph.inputs.append(x.index)
    session = neurun.load(net.finish(net.plus(x, x)))
    assert_close(session.run([5, 6]), [np.float32([10, 12])])


@pytest.mark.parametrize(("rank", "cause"), [(70, "limit of 32 axes"), (5000, "limit of 4096")])
def test_a_derived_rank_is_limited(rank, cause):
    net = FlowNetwork()
    y = net.op("RESHAPE", [net.data(1), net.integer([1] * rank)], net.result([1]))
    with pytest.raises(neurun.UnsupportedError, match=cause):
        neurun.load(net.finish(y))


@pytest.mark.parametrize("words", [[], [2], [2, 16, 17, 99]])
def test_strings_must_lie_in_their_buffer(words):
    net = FlowNetwork()
    strings = net.constant([b"a", b"b"], object)
    net.model.buffers[-1].data = np.frombuffer(np.int32(words).tobytes() + b"ab", np.uint8)
    with pytest.raises(neurun.ModelError, match="does not hold 2 strings"):
        neurun.load(net.finish(strings))


def test_the_start_of_an_update_is_a_vector():
    net = FlowNetwork()
    inputs = [net.data(3, 5, 4), net.data(1, 1, 4), net.input([1, 3], "int32")]
    with pytest.raises(neurun.ModelError, match="must have rank 1"):
        neurun.load(net.finish(net.op("DYNAMIC_UPDATE_SLICE", inputs, net.result([1]))))


def test_a_dilation_may_not_pad_past_the_limit():
    net = FlowNetwork()
    y = net.conv(net.data(1, 4, 4, 1), 1, (3, 3), dilations=(1 << 30, 1 << 30))
    with pytest.raises(neurun.UnsupportedError, match="limit of 16 GiB"):
        neurun.load(net.finish(y))


def test_a_shape_that_a_custom_op_is_fed_is_limited():
    net = FlowNetwork()
    y = net.custom("StatelessRandomUniform", [net.input([2], "int32")] * 2, net.result([1, 1]))
    with pytest.raises(neurun.UnsupportedError, match="limit of 16 GiB"):
        neurun.load(net.finish(y)).run([1 << 20, 1 << 20])


def test_a_constant_that_overflows_is_infinite():
    assert GraphBuilder().constant(1e45).value == np.inf


def test_an_op_without_inputs_has_the_type_of_its_output():
    output = GraphBuilder().input([1], np.int32)
    assert Node(ops.Custom("x"), (), (output,), 0).type == "int32"
