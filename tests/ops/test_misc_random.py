"""Random numbers: the same sequence as LiteRT's from a seed, and a new one without."""

import numpy as np
import pytest

import neurun
from support.cases import pick, sizes
from support.network import Network
from support.oracle import assert_close, assert_like_litert
from support.seeds import seeds

FILLS = ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"]
SEEDS = [(1, 0), (0, 7), (-3, -2), (2**40 + 5, 2**31 + 9)]


def drawn(net, builtin, inputs, seed, dtype="float32"):
    fields = {"seed": seed[0], "seed2": seed[1]}
    return net.finish(net.op(builtin, inputs, net.tensor([], dtype), "RandomOptions", **fields))


@pytest.mark.parametrize("builtin", FILLS)
@pytest.mark.parametrize("seed", SEEDS)
def test_fills(builtin, seed):
    for shape in [(3, 2), (5, 20), (0, 2)]:
        net = Network()
        assert_like_litert(drawn(net, builtin, [net.constant(shape, "int32")], seed), [], [], [])


@pytest.mark.parametrize("builtin", FILLS)
def test_fills_of_changing_shapes(builtin):
    net = Network()
    model = drawn(net, builtin, [net.input([2], "int32")], (4, 5))
    assert_like_litert(model, *([np.int32(shape)] for shape in [(1, 6), (4, 4), (1, 6)]))


@pytest.mark.parametrize("builtin", FILLS)
def test_an_odd_count_begins_an_even_one(builtin):
    """LiteRT writes one normal too many, so it is no oracle here."""
    net = Network()
    session = neurun.load(drawn(net, builtin, [net.input([1], "int64")], (4, 5)))
    (odd,) = session.run(np.int64([5]))
    session.reset()
    assert_close([odd], [session.run(np.int64([6]))[0][:5]])


@pytest.mark.parametrize(("builtin", "moments"), [(FILLS[0], (0.5, 12**-0.5)), (FILLS[1], (0, 1))])
def test_without_a_seed_nothing_repeats(builtin, moments):
    net = Network()
    session = neurun.load(drawn(net, builtin, [net.constant([10_000], "int32")], (0, 0)))
    runs = [s.run()[0] for s in (session.clone(), session.clone(), session, session)]
    assert len({run.tobytes() for run in runs}) == 4
    np.testing.assert_allclose((np.mean(runs), np.std(runs)), moments, atol=0.05)


@pytest.mark.parametrize("seed", seeds(8))
def test_multinomial(seed):
    net = Network(seed=seed)
    logits = net.data(*sizes(net, 2, 6))
    inputs = [logits, net.constant(pick(net, [1, 5, 40]), "int32")]
    model = drawn(net, "MULTINOMIAL", inputs, pick(net, SEEDS), pick(net, ["int32", "int64"]))
    feeds = [net.feed() for _ in range(3)]
    feeds[1][0][:, 1::2] = pick(net, [-np.inf, np.inf, np.nan])
    assert_like_litert(model, *feeds)


def test_a_row_with_nothing_to_draw():
    net = Network()
    model = drawn(net, "MULTINOMIAL", [net.data(2, 1), net.constant(1, "int32")], (1, 1), "int64")
    with pytest.raises(neurun.InputError, match="row 1 of its logits has no finite value"):
        neurun.load(model).run([[0.0], [-np.inf]])


def bits(net, algorithm, state_size, shape, dtype):
    state = net.input([state_size], "uint64")
    outputs = [net.like(state), net.tensor(shape, dtype)]
    options = "StablehloRngBitGeneratorOptions"
    net.op("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, options, algorithm=algorithm)
    return net.finish(*outputs)


@pytest.mark.parametrize(("algorithm", "state_size"), [(0, 2), (1, 2), (1, 3), (2, 2)])
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_bit_generator(algorithm, state_size, dtype):
    for seed in seeds(3):
        net = Network(seed=seed)
        model = bits(net, algorithm, state_size, sizes(net, seed % 3, 7), dtype)
        states = net.rng.integers(2**64, size=(3, state_size), dtype=np.uint64)
        states[1:, 1] = 2**32 - 1, 2**64 - 1  # the counter carries, and wraps round
        assert_like_litert(model, *([state] for state in states))


def test_threefry_refuses_a_long_state():
    with pytest.raises(neurun.ModelError, match=r"must have shape \[2\] for THREEFRY"):
        neurun.load(bits(Network(), 2, 3, [4], "uint32"))
