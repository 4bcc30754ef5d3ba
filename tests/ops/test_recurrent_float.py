"""Recurrent ops with float state, against LiteRT. Each test runs several feeds, so state counts."""

import numpy as np
import pytest

import neurun
from support.oracle import assert_close, assert_like_litert, litert_runs
from support.recurrent import CELL_ACTIVATIONS, GATES, Cell, RecurrentNetwork
from support.seeds import seeds

each_arithmetic = pytest.mark.parametrize("weights", ["float32", "int8", "uint8"])
each_rank = pytest.mark.parametrize("rank", [2, 3], ids=["step", "sequence"])
# Without an activation, LiteRT's LSTM skips a copy, and reads stale values.
LSTM_ACTIVATIONS = [name for name in CELL_ACTIVATIONS if name != "NONE"]


def any_options(net, seed, rank=2, activations=CELL_ACTIVATIONS):
    options = {
        "activation": activations[seed % len(activations)],
        "asymmetricQuantizeInputs": net.chance(),
    }
    return options | {"timeMajor": net.chance()} if rank == 3 else options


@each_arithmetic
@each_rank
@pytest.mark.parametrize("seed", seeds(10))
def test_lstm(weights, rank, seed):
    net = RecurrentNetwork(weights=weights, seed=seed)
    options = any_options(net, seed, rank, LSTM_ACTIVATIONS) | net.any_clips()
    output = net.lstm(net.any_data(rank), net.any_cell(), **options)
    assert_like_litert(net.finish(output), *net.feeds())


def test_lstm_without_an_activation():
    net = RecurrentNetwork()
    net.matrix = lambda *shape: net.constant(np.zeros(shape), "float32")
    net.bias = lambda size, *_: net.constant([np.log(3)] * size, "float32")  # opens a gate to 3/4
    model = net.finish(net.lstm(net.data(1, 2, 1), Cell(1), activation="NONE"))
    memory = 3 / 4 * np.log(3) * np.array([1, 1 + 3 / 4])
    expected = (3 / 4 * memory).astype(np.float32).reshape(1, 2, 1)
    assert_close(neurun.load(model).run(*net.feed()), [expected])


@pytest.mark.parametrize("weights", ["float32", "int8"])
@pytest.mark.parametrize("seed", seeds(4))
def test_diagonal_recurrent_weights(weights, seed):
    net = RecurrentNetwork(weights=weights, seed=seed)
    diagonal = [name for name in GATES if seed % 2 or net.chance()]
    cell = net.any_cell(width=None, diagonal=diagonal)
    output = net.lstm(net.any_data(3), cell, diagonalRecurrentTensors=True)
    assert_like_litert(net.finish(output), *net.feeds())


@each_arithmetic
@each_rank
@pytest.mark.parametrize("seed", seeds(6))
def test_rnn(weights, rank, seed):
    net = RecurrentNetwork(weights=weights, seed=seed)
    output = net.rnn(net.any_data(rank), net.size(20), **any_options(net, seed, rank))
    assert_like_litert(net.finish(output), *net.feeds())


@each_arithmetic
@pytest.mark.parametrize("seed", seeds(6))
def test_svdf(weights, seed):
    net = RecurrentNetwork(weights=weights, seed=seed)
    output = net.svdf(net.any_data(2), **any_options(net, seed))
    assert_like_litert(net.finish(output), *net.feeds(7))


@pytest.mark.parametrize("kind", ["rnn", "lstm"])
@pytest.mark.parametrize("weights", ["float32", "int8"])
@pytest.mark.parametrize("link", ["none", "crossed", "chained"])
@pytest.mark.parametrize("seed", seeds(4))
def test_bidirectional(kind, weights, link, seed):
    """LiteRT misplaces its pointers in some layouts, so it runs the same weights in a sound one."""
    hybrid_rnn = kind == "rnn" and weights != "float32"

    def build(time_major, merge):
        net = RecurrentNetwork(weights=weights, seed=seed)
        # With time first, LiteRT's dynamic-range RNN repeats the sweep once for each step.
        # With the batch first, it is sound only without an auxiliary input.
        steps, batch = 1 if hybrid_rnn and link != "none" else net.size(4, 2), net.size(3)
        outer, depth = (steps, batch) if time_major else (batch, steps), net.size(12)
        x = net.data(*outer, depth)
        # Its RNN also steps through the auxiliary input as if it had the data's depth.
        deeper = link == "crossed" and (kind == "lstm" or steps == 1)
        aux = None if link == "none" else net.data(*outer, depth + 3 * deeper)
        options = any_options(net, seed, activations=LSTM_ACTIVATIONS)
        options |= {"timeMajor": time_major, "mergeOutputs": merge}
        layer = net.bidirectional_rnn if kind == "rnn" else net.bidirectional_lstm
        return net, net.finish(*layer(x, aux, link == "crossed", **options))

    time_major, merge, sound = bool(seed & 1), bool(seed & 2), not (hybrid_rnn and link == "none")

    def rearranged(arrays):
        return [x if time_major == sound else x.swapaxes(0, 1) for x in arrays]

    net, model = build(sound, merge=False)
    session, feeds = neurun.load(build(time_major, merge)[1], backends="reference"), net.feeds()
    for feed, outputs in zip(feeds, litert_runs(model, feeds), strict=True):
        expected = [np.concatenate(outputs, -1)] if merge else outputs
        assert_close(session.run(*rearranged(feed)), rearranged(expected))


@pytest.mark.parametrize("seed", seeds(3))
def test_basic_lstm(seed):
    net = RecurrentNetwork(seed=seed)
    assert_like_litert(net.finish(*net.basic_lstm(net.any_data(2))), *net.feeds())


@pytest.mark.parametrize("layer", ["lstm", "svdf"])
def test_weights_may_change_from_run_to_run(layer):
    net = RecurrentNetwork()
    net.matrix = net.data
    x = net.data(2, 3)
    output = net.svdf(x) if layer == "svdf" else net.lstm(x, Cell(4, width=3))
    assert_like_litert(net.finish(output), *net.feeds())


def test_a_sequence_may_change_length_and_keep_its_state():
    net = RecurrentNetwork()
    model = net.finish(net.lstm(net.data(2, 6, 3), Cell(4)))
    (x,) = net.feed()
    session = neurun.load(model, backends="reference")
    parts = [session.run(part)[0] for part in np.split(x, [1, 1, 4], axis=1)]
    assert_close([np.concatenate(parts, axis=1)], litert_runs(model, [[x]])[0])


@pytest.mark.parametrize("weights", ["float32", "int8"])
def test_nan_stays_in_its_sequence_from_its_step_on(weights):
    net = RecurrentNetwork(weights=weights)
    model = net.finish(net.lstm(net.data(2, 3, 4), Cell(5), cellClip=1.0))
    (x,) = net.feed()
    x[1, 1, 0] = np.nan
    (output,) = neurun.load(model, backends="reference").run(x)
    assert np.isnan(output).sum(axis=-1).tolist() == [[0, 0, 0], [0, 5, 5]]


def test_an_empty_tensor_stands_for_a_missing_input():
    net = RecurrentNetwork()
    model, feed = net.finish(net.lstm(net.data(2, 3, 4), Cell(5, cifg=True))), net.feed()
    operator, empty = net.graph.operators[0], net.constant([], "float32")
    operator.inputs = [empty.index if index < 0 else index for index in operator.inputs]
    assert_close(neurun.load(net.finish()).run(*feed), litert_runs(model, [feed])[0])
