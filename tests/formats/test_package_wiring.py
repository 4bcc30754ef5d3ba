"""Packages of several models."""

import numpy as np
import pytest

import neurun
from support.circle import CircleNetwork, assert_gives
from support.network import Network, classifier
from support.oracle import assert_close, litert
from support.package import arithmetic, chain, package, zipped

ADD, DOUBLE = arithmetic("ADD", 10), arithmetic("MUL", 2, network=CircleNetwork)


def identity(shape, dtype="float32", scale=None, zero_point=0):
    net = Network()
    return net.finish(net.input(shape, dtype, scale, zero_point))


def test_models_run_in_the_order_of_their_connections():
    net = Network()
    difference = net.finish(net.arithmetic("SUB", net.data(1, 2), net.data(1, 2)))
    links = [{"from": "1:0:0", "to": ["0:0:1"]}, {"from": "2:0:0", "to": ["1:0:0", "0:0:0"]}]
    ends = {"pkg_inputs": ["2:0:0"], "pkg_outputs": ["0:0:0", "2:0:0"]}
    source = zipped(package(difference, DOUBLE, ADD, model_connect=links, **ends))
    assert_gives(source, [[[1.0, 2.0]]], np.float32([[-11, -12]]), np.float32([[11, 12]]))
    placements = neurun.load(source).placements
    assert [(p.index, p.op) for p in placements] == [(0, "Sub"), (1, "Mul"), (2, "Add")]


def test_a_name_that_two_models_use_gets_their_numbers():
    ends = {"pkg_inputs": ["1:0:0", "0:0:0"], "pkg_outputs": ["0:0:0", "1:0:0"]}
    session = neurun.load(zipped(package(ADD, DOUBLE, **ends)))
    assert [x.name for x in session.inputs] == ["1:x", "0:x"]
    outputs = session.run(**{"0:x": [[1, 2]], "1:x": [[3, 4]]})
    assert (outputs["0:y"].tolist(), outputs["1:y"].tolist()) == ([[11, 12]], [[6, 8]])


def test_one_file_twice_has_two_states():
    net = Network()
    handle = net.tensor([], "int32", type=13)
    net.op("VAR_HANDLE", [], handle, "VarHandleOptions", sharedName="total")
    total = net.arithmetic("ADD", net.op("READ_VARIABLE", [handle], net.result([1])), net.data(1))
    net.op("ASSIGN_VARIABLE", [handle, total], [])
    start = net.subgraph()
    handle = start.tensor([], "int32", type=13)
    start.op("VAR_HANDLE", [], handle, "VarHandleOptions", sharedName="total")
    start.op("ASSIGN_VARIABLE", [handle, start.constant([100], "f")], [])
    net.op("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=start.returns())
    net.graph.operators.insert(0, net.graph.operators.pop())
    model = net.finish(total)
    session = neurun.load(zipped(chain(model, model, models=["m0.model"] * 2)))
    assert [session.run([1])[0].item() for _ in range(2)] == [201, 303]


def test_a_chain_gives_what_its_models_give_in_turn():
    (first, features), second = classifier("int8"), Network("uint8")
    x = second.data(1, 5)
    head = second.finish(second.dense(x, 3))
    images = np.concatenate([first.feed()[0] for _ in range(3)])
    (scores,) = litert(features, images)
    codes = np.floor(np.float32((scores + 128.0) / 256) / np.float32(x.scale) + 0.5) + x.zero_point
    session = neurun.load(zipped(chain(features, head)), backends="reference")
    assert_close(session.run(images), litert(head, codes.astype(np.uint8)))


@pytest.mark.parametrize(
    ("source", "target", "given", "expected"),
    [
        (["float32"], ["uint8", 0.5, 10], [-99, 1.3, 99e9], [0, 13, 255]),
        (["float32"], ["int16", 0.01], [-1, 0.026, 400], [-100, 3, 32767]),
        (["int8", 0.25, -1], ["float32"], [-128, -1, 5], [-31.75, 0, 1.5]),
        (["uint8", 1.0, 128], ["uint8", 0.5, 100], [0, 128, 130], [0, 100, 104]),
        (["int16", 0.125], ["int8", 1.0, 3], [-16, 13, 9999], [1, 5, 127]),
        (["int32"], ["int32"], [-1, 0, 2**30 + 1], [-1, 0, 2**30 + 1]),
    ],
)
def test_a_connection_keeps_the_real_values(source, target, given, expected):
    files = chain(identity([3], *source), identity([1, 3], *target))
    assert_gives(zipped(files), [np.array(given, source[0])], np.array([expected], target[0]))


def test_a_reshaped_connection_takes_any_batch():
    files = chain(identity([1, 2, 3]), arithmetic("ADD", 10, shape=(1, 6)))
    x = np.arange(12, dtype="f")
    assert_gives(zipped(files), [x.reshape(2, 2, 3)], x.reshape(2, 6) + 10)


def link(source, *targets):
    return {"from": source, "to": targets}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model_connect": []}, "input 1:0:0, 'x' .* is not connected"),
        ({"pkg_inputs": ["0:0:0", "1:0:0"]}, "input 1:0:0, 'x' .* is fed twice"),
        ({"pkg_inputs": ["0:0:1"]}, "names input 0:0:1, which does not exist"),
        ({"pkg_outputs": ["2:0:0"]}, "names output 2:0:0, which does not exist"),
        ({"pkg_outputs": []}, 'lists no "pkg-outputs"'),
        ({"pkg_outputs": ["-1:0:0"]}, "'-1:0:0' must be three numbers"),
        ({"model_connect": [{"to": ["1:0:0"]}]}, "None must be three numbers"),
        ({"model_connect": ["0:0:0"]}, 'write "model-connect" like'),
        ({"model_connect": [link("1:0:0", "1:0:0")]}, "cycle: 1 to 1"),
        (
            {"pkg_inputs": [], "model_connect": [link("0:0:0", "1:0:0"), link("1:0:0", "0:0:0")]},
            "cycle: 0 to 1 to 0",
        ),
    ],
)
def test_bad_wiring(fields, cause):
    with pytest.raises(neurun.ModelError, match=cause):
        neurun.load(zipped(chain(ADD, DOUBLE, **fields)))


@pytest.mark.parametrize(
    ("target", "cause"),
    [(identity([1, 3]), "does not fit"), (identity([1, 2], "int32"), "cannot be converted")],
    ids=["size", "type"],
)
def test_ends_that_do_not_suit(target, cause):
    with pytest.raises(neurun.ModelError, match=f"from 0:0:0 to 1:0:0: 'y' .* {cause}"):
        neurun.load(zipped(chain(ADD, target)))


def test_only_main_graphs_connect():
    with pytest.raises(neurun.UnsupportedError, match="names subgraph 1"):
        neurun.load(zipped(chain(ADD, DOUBLE, pkg_outputs=["1:1:0"])))
