"""Recurrent ops that are inconsistent, or outside what is defined, are refused by name."""

import pytest
from ai_edge_litert.schema_py_generated import TensorType

import neurun
from support.recurrent import Cell, RecurrentNetwork

FULL = Cell(4, width=3, projection_bias=True, peepholes=True, norm=True)


def replaced(net, position, tensor):
    net.graph.operators[0].inputs[position] = tensor.index if tensor else -1
    return net.finish()


@pytest.mark.parametrize(
    ("position", "shape", "message"),
    [
        (1, None, "input gate needs weights"),
        (2, (4, 6), r"must have the shape \[4, 5\]"),
        (4, (20,), "must have rank 2"),
        (6, (4,), r"must have the shape \[4, 3\]"),
        (10, None, "only some of its peepholes"),
        (13, (5,), r"must have the shape \[4\]"),
        (16, None, "no projection"),
        (19, None, "needs its state"),
        (21, None, "only some of its normalisations"),
    ],
)
def test_lstm_with_a_wrong_part(position, shape, message):
    net = RecurrentNetwork()
    net.finish(net.lstm(net.data(2, 5), FULL))
    with pytest.raises(neurun.ModelError, match=message):
        neurun.load(replaced(net, position, shape and net.fixed(*shape)))


LAYERS = {
    "lstm": lambda net: [net.lstm(net.data(2, 5), FULL)],
    "basic_lstm": lambda net: net.basic_lstm(net.data(2, 5)),
    "svdf": lambda net: [net.svdf(net.data(2, 5), activation="RELU")],
    "two_way_rnn": lambda net: net.bidirectional_rnn(
        net.data(2, 3, 5), net.data(2, 3, 4), True, timeMajor=True, mergeOutputs=False
    ),
}


@pytest.mark.parametrize("fault", ["rank", "type"])
@pytest.mark.parametrize(
    ("layer", "dtype"),
    [
        *((x, "float32") for x in LAYERS),
        ("lstm", "int8"),
        ("svdf", "int8"),
        ("basic_lstm", "uint8"),
    ],
)
def test_no_wrong_input_gets_past_loading(layer, dtype, fault):
    net = RecurrentNetwork(dtype, seed=1)
    neurun.load(net.finish(*LAYERS[layer](net)), backends="reference")
    for index in set(net.graph.operators[0].inputs) - {-1}:
        tensor = net.graph.tensors[index]
        sound = vars(tensor).copy()
        vars(tensor).update({"shape": []} if fault == "rank" else {"type": TensorType.BOOL})
        with pytest.raises((neurun.ModelError, neurun.UnsupportedError), match="op 0"):
            neurun.load(net.finish(), backends="reference")
        vars(tensor).update(sound)


def test_the_batch_must_suit_the_state():
    net = RecurrentNetwork()
    session = neurun.load(net.finish(net.rnn(net.data(2, 3, 4), 5)))
    with pytest.raises(neurun.Error, match="does not hold a batch of 1 by 5"):
        session.run(net.feed()[0][:1])


def test_svdf_rank_must_divide_the_filters():
    net = RecurrentNetwork()
    output = net.svdf(net.data(2, 3))
    net.graph.operators[0].builtinOptions.rank = 0
    with pytest.raises(neurun.ModelError, match="rank of 0"):
        neurun.load(net.finish(output))


def test_clips_cannot_be_negative():
    net = RecurrentNetwork()
    with pytest.raises(neurun.ModelError, match="0 or more"):
        neurun.load(net.finish(net.lstm(net.data(2, 3), FULL, cellClip=-1.0)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory_scale": 0.001}, "power of two"),
        ({"memory_scale": 2**-8}, "power of two"),
        ({"memory_scale": 2**-15, "narrow": True}, "neither an input gate nor peepholes"),
    ],
)
def test_integer_lstm_outside_its_definition(options, message):
    net = RecurrentNetwork("int8")
    with pytest.raises(neurun.UnsupportedError, match=message):
        neurun.load(net.finish(net.lstm(net.data(2, 3), FULL, **options)))


def test_integer_lstm_needs_its_intermediates():
    net = RecurrentNetwork("int8")
    output = net.lstm(net.data(2, 3), Cell(4))
    net.graph.operators[0].intermediates = []
    with pytest.raises(neurun.UnsupportedError, match="intermediate tensor for: hidden"):
        neurun.load(net.finish(output))
