"""Look-ups by key, locality-sensitive hashing and skip-grams."""

import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16)
import numpy as np
import pytest

import neurun
from neurun.ir import ops
from neurun_cpu.reference.registry import IMPLEMENTATIONS
from support.cases import pick, sizes
from support.network import Network, random_array
from support.oracle import assert_close, assert_like_litert
from support.seeds import seeds

SPARSE, DENSE = 1, 2


def declared(builtin):
    return sorted(IMPLEMENTATIONS[ops.BUILTINS[builtin]])


def constant(net, kind, shape):
    dtype = kind.removeprefix("q").replace("string", "object")
    values = random_array(net.rng, shape, dtype.replace("uint64", "int64"))
    return net.constant(values.astype(dtype), scale=0.5 if kind.startswith("q") else None)


def lookup(net, keys, table, wanted=(6,)):
    inputs = [net.input(wanted, "int32"), net.constant(keys, "int32"), table]
    return net.finish(
        *net.op("HASHTABLE_LOOKUP", inputs, [net.like(table), net.tensor([], "uint8")])
    )


@pytest.mark.parametrize("kind", declared("HASHTABLE_LOOKUP"))
def test_hashtable_lookup(kind):
    for seed in seeds(2):
        net = Network(seed=seed)
        keys = np.sort(net.rng.choice(np.arange(-4, 4), pick(net, [1, 5]), replace=False))
        rows = () if kind == "string" else sizes(net, pick(net, [0, 1, 2]), 3)
        table = constant(net, kind, (len(keys), *rows))
        wanted = net.rng.integers(-5, 5, 6, np.int32)
        assert_like_litert(lookup(net, keys, table), [wanted])


def test_an_empty_table_misses_every_key():
    net = Network()
    session = neurun.load(lookup(net, [], net.constant(np.zeros((0, 2), np.float32))))
    expected = [np.zeros((6, 2), np.float32), np.zeros(6, np.uint8)]
    assert_close(session.run(np.arange(6, dtype=np.int32)), expected)


def projection(net, seeds_shape, x, kind, weights=None):
    inputs = [net.constant(net.rng.normal(size=seeds_shape), "float32"), x]
    inputs += [weights] if weights else []
    output = net.tensor([], "int32")
    return net.finish(net.op("LSH_PROJECTION", inputs, output, "LSHProjectionOptions", type=kind))


@pytest.mark.parametrize("length", [4, 5, 7, 8, 13, 16, 17, 32, 33, 50, 64, 65, 128, 129, 300])
def test_lsh_projection_of_each_length_of_key(length):
    net = Network(seed=length)
    x = constant(net, "uint8", (1, length - 4))
    assert_like_litert(projection(net, (3, 32), x, DENSE), [])


@pytest.mark.parametrize("kind", declared("LSH_PROJECTION"))
def test_lsh_projection(kind):
    for seed in seeds(2):
        net = Network(seed=[seed, len(kind)])
        shape = sizes(net, pick(net, [1, 2, 3]), 5)
        x = constant(net, kind, shape)
        weights = net.input(shape[:1]) if seed % 2 else None
        functions = pick(net, [(1, 32), (4, 30), (3, 5)])
        model = projection(net, functions, x, pick(net, [SPARSE, DENSE]), weights)
        assert_like_litert(model, net.feed())


def skip_grams(size, skip, include_all):
    net = Network(object)
    fields = {"ngramSize": size, "maxSkipSize": skip, "includeAllNgrams": include_all}
    return net.finish(
        net.op("SKIP_GRAM", [net.data(1)], net.result([]), "SkipGramOptions", **fields)
    )


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("skip", [0, 1, 9])
@pytest.mark.parametrize("include_all", [False, True])
def test_skip_gram(size, skip, include_all):
    sentences = [b"the quick  brown\tfox jumps\nover it ", b"two words", b"one"]
    feeds = [[np.array([sentence], object)] for sentence in sentences]
    assert_like_litert(skip_grams(size, skip, include_all), *feeds)


def test_a_leading_space_costs_no_word():
    (grams,) = neurun.load(skip_grams(2, 0, False)).run(np.array([b" a b c"], object))
    assert grams.tolist() == [b"a b", b"b c"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n: lookup(n, [1, 2], n.data(3)), "one value for each row"),
        (lambda n: lookup(n, [1, 2], n.data(2), wanted=(2, 2)), "must have rank 1"),
        (lambda n: projection(n, (2, 32), n.data(3), SPARSE), "do not fit in 32 bits"),
        (lambda n: projection(n, (2, 2), n.data(3), DENSE, n.data(2)), "one value for each row"),
        (lambda n: projection(n, (2, 2), n.data(3), 0), "unknown value 0"),
    ],
)
def test_bad_models(build, message):
    with pytest.raises(neurun.Error, match=message):
        neurun.load(build(Network()))
