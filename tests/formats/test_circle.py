"""What a .circle file stores differently from a .tflite file."""

import pickle
import struct

import numpy as np
import pytest

import neurun
from support.circle import CircleNetwork, assert_gives, converted, relabelled, schema, table
from support.network import classifier
from support.oracle import assert_close, litert
from support.seeds import seeds


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
def test_what_the_formats_share(dtype, tmp_path):
    net, model = classifier(dtype)
    (path := tmp_path / "model.circle").write_bytes(relabelled(model))
    session, feed = pickle.loads(pickle.dumps(neurun.load(path, backends="reference"))), net.feed()
    assert_close(session.run(*feed), litert(model, *feed))


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_a_negative_code_in_either_field(unset):
    net = CircleNetwork()
    y = net.own("RMS_NORM", [net.data(1, 2), net.constant([1], "f")], net.result([1, 2]))
    setattr(net.model.operatorCodes[0], unset, 0)
    assert_gives(net.finish(y), [[[-3.0, 3.0]]], np.float32([[-1, 1]]))


@pytest.mark.parametrize("builtin", ["RUN_MODEL", "ATTENTION"])
def test_an_op_that_we_lack_is_named_and_can_be_supplied(builtin):
    net = CircleNetwork()
    model = net.finish(net.own(builtin, [net.data(2)], net.result([2])))
    with pytest.raises(neurun.UnsupportedError, match=builtin):
        neurun.load(model)
    assert neurun.load(model, kernels={builtin: np.negative}).run([1, 2])[0].tolist() == [-1, -2]


def test_call():
    net = CircleNetwork()
    callee = net.subgraph()
    index = callee.returns(callee.arithmetic("SUB", callee.data(2), callee.data(2)))
    a, b = net.data(2), net.data(2)
    y = net.op("CALL", [b, a], net.result([2]), "CallOptions", subgraph=index)
    assert_gives(net.finish(y), [[1.0, 2.0], [5.0, 9.0]], np.float32([4, 7]))


@pytest.mark.parametrize("identifier", [b"TFL3", b"CIR0"])
def test_case_is_newer_than_the_bindings_of_either_format(identifier):
    net, branches = CircleNetwork(), []
    for builtin in ["ADD", "MUL"]:
        branch = net.subgraph()
        branches.append(branch.returns(branch.arithmetic(builtin, *[branch.data(1)] * 2)))
    inputs, y = [net.input([], "int32"), net.data(1)], net.result([1])
    net.op("STABLEHLO_CASE", inputs, y, "StablehloCaseOptions", branchSubgraphIndices=branches)
    session = neurun.load(net.finish(y).replace(b"CIR0", identifier))
    assert [session.run(index, [3])[0].item() for index in (0, 1)] == [6, 9]


def ggml_block(rng, type):
    """The bytes of a block, and the 32 values that they stand for."""
    scale, extra = np.float16(rng.normal(size=2) / 8).tolist()
    header = struct.pack("<ee", scale, extra) if type.endswith("1") else struct.pack("<e", scale)
    if "Q8" in type:
        codes = rng.integers(-128, 128, 32)
        return header + struct.pack("32b", *codes), codes * scale
    codes = rng.integers(0, 16, 32)
    values = codes * scale + extra if type == "GGML_Q4_1" else (codes - 8) * scale
    return header + bytes(int(codes[i] + 16 * codes[i + 16]) for i in range(16)), values


@pytest.mark.parametrize("type", ["GGML_Q4_0", "GGML_Q4_1", "GGML_Q8_0", "GGML_Q8_1"])
def test_ggml_weights(type):
    net = CircleNetwork()
    raws, values = zip(*(ggml_block(net.rng, type) for _ in range(10)), strict=True)
    matrix, weights = np.float32(values).reshape(5, 64), net.stored(b"".join(raws), type, (5, 64))
    product = net.op("FULLY_CONNECTED", [net.data(3, 64), weights, None], net.result([3, 5]))
    rows = net.op("GATHER", [weights, net.input([2], "int32")], net.result([2, 64]))
    x, indices = net.feed()[0], np.int32([4, 1])
    assert_gives(net.finish(product, rows), [x, indices], x @ matrix.T, matrix[indices])


def test_uint4_is_packed_from_the_low_half_of_a_byte():
    net = CircleNetwork()
    codes = net.stored(b"\x21\xf0\x07", "UINT4", (1, 5), scale=0.5, zero_point=2)
    y = net.arithmetic("ADD", net.data(1, 5), net.op("DEQUANTIZE", [codes], net.result([1, 5])))
    assert_gives(net.finish(y), [np.zeros((1, 5))], np.float32([[-0.5, 0, -1, 6.5, 2.5]]))


@pytest.mark.parametrize(("type", "raw"), [("UINT4", b"\xf1\x90"), ("UINT8", b"\1\17\0\11")])
def test_unsigned_weights_under_float_data(type, raw):
    net = CircleNetwork()
    weights = net.stored(raw, type, (2, 2), scale=[0.5, 2.0], zero_point=8)
    y = net.op("FULLY_CONNECTED", [net.data(1, 2), weights, None], net.result([1, 2]))
    assert_gives(net.finish(y), [[[1.0, 0.001]]], np.float32([[-3.4965, -15.998]]))


def test_blockwise_quantization_has_another_tag():
    net = CircleNetwork()
    codes, scales = net.constant([[1, 2, 3, 4]], "int8"), net.constant([[2, 10]], "float16")
    details = table("BlockwiseQuantization", scales=scales.index, zeroPoints=-1, blockSize=2)
    tag = schema("QuantizationDetails").BlockwiseQuantization
    net.change(
        codes, quantization=table("QuantizationParameters", detailsType=tag, details=details)
    )
    y = net.arithmetic("ADD", net.data(1, 4), net.op("DEQUANTIZE", [codes], net.result([1, 4])))
    assert_gives(net.finish(y), [np.zeros((1, 4))], np.float32([[2, 4, 30, 40]]))


def shuffled_dense(weights):
    net, (rows, depth) = CircleNetwork(), weights.shape
    order = [
        weights[top : top + 16, column] for top in range(0, rows, 16) for column in range(depth)
    ]
    inputs = [net.data(2, depth), net.constant(np.concatenate(order).reshape(rows, depth)), None]
    format = schema("FullyConnectedOptionsWeightsFormat").SHUFFLED16x1FLOAT32
    y = net.result([2, rows])
    net.op("FULLY_CONNECTED", inputs, y, "FullyConnectedOptions", weightsFormat=format)
    return net.finish(y), net.feed()


def test_shuffled_weights():
    weights = np.random.default_rng(1).normal(size=(48, 5)).astype("f")
    model, (x,) = shuffled_dense(weights)
    assert_gives(model, [x], x @ weights.T)
    with pytest.raises(neurun.ModelError, match=r"op 0.*SHUFFLED16x1FLOAT32.*\[20, 5\]"):
        neurun.load(shuffled_dense(weights[:20])[0])


MX = table("QuantizationParameters", detailsType=2, details=table("MXQuantization", axis=1))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"compressionType": 1}, "compressed with HUFFMAN"),
        ({"type": -6}, "unsupported type MXFP4"),
        ({"type": -7}, "unsupported type MXINT8"),
        ({"type": -9}, "type.* -9"),
        ({"type": 20}, "unknown type 20"),
        ({"type": 9, "quantization": MX}, "MX quantisation"),
        ({"type": -2}, "GGML_Q4_0, so its rows must be blocks of 32"),
        ({"type": -4, "shape": [1, 32]}, "needs 34 bytes, and its buffer has 16"),
        ({"type": -4, "shape": [1, 32], "buffer": 0}, "GGML_Q8_0, which only dense weights"),
    ],
)
def test_a_tensor_that_we_cannot_read(fields, cause):
    net = CircleNetwork()
    y = net.arithmetic("ADD", net.data(4), net.change(net.fixed(4), name="w", **fields))
    with pytest.raises(neurun.Error, match=f"tensor 'w' .*{cause}"):
        neurun.load(net.finish(y))


def test_channels_first_is_refused():
    net = CircleNetwork()
    net.returns(net.conv(net.data(1, 3, 3, 3), 3))
    net.model.subgraphs[0] = converted(net.graph, "SubGraph", "v0_4", dataFormat=1)
    with pytest.raises(neurun.UnsupportedError, match="CHANNELS_FIRST"):
        neurun.load(net.finish())


@pytest.mark.parametrize("seed", seeds(2))
def test_damaged_bytes_run_or_give_an_error(seed):
    net = CircleNetwork(seed=seed)
    x = net.data(2, 1, 2)
    x = net.own("INSTANCE_NORM", [x, net.fixed(1), net.fixed(1)], net.like(x))
    x = net.own("RMS_NORM", [x, net.fixed(2)], net.like(x), "RmsNormOptions", epsilon=0.1)
    x = net.own("ROPE", [x, net.fixed(2), net.fixed(2)], net.like(x), "RoPEOptions", mode=1)
    weights = [net.fixed(6, 2), None, net.fixed(6, 2), net.fixed(6), net.fixed(1, 2)]
    x = net.reshape(net.own("GRU", [x, *weights], net.result([1, 1, 2])), (2, 1))
    codes = [net.fixed(1), net.constant([[2]], "int32"), None, net.constant([[1, 1]], "int32")]
    options = "BCQFullyConnectedOptions"
    y = net.own("BCQ_FULLY_CONNECTED", [x, *codes], net.like(x), options, weightsHiddenSize=2)
    model, refused = net.finish(y), 0
    for _ in range(60):
        damaged = np.frombuffer(model, np.uint8).copy()
        damaged[net.rng.integers(8, len(model), 2)] = net.rng.choice([0, 1, 2, 3, 9, 254], 2)
        try:
            neurun.load(damaged.tobytes(), backends="reference").run(*net.feed())
        except (neurun.ModelError, neurun.UnsupportedError, neurun.InputError):
            refused += 1
    assert 0 < refused < 60
