"""Variables, hash tables, and signatures that share them."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import neurun
from support.flow import FlowNetwork
from support.oracle import assert_like_litert

ONES = np.ones(2, np.float32)


def start_at(net, value, name="total"):
    net.call_once(lambda g: g.assign(g.variable(name), g.constant(value, net.dtype)))


def accumulate(net, x, name="total"):
    handle = net.variable(name)
    total = net.plus(net.read(handle, x), x)
    net.assign(handle, total)
    return total


def with_resource():
    net = FlowNetwork()
    start_at(net, [0, 0])
    return net.finish(accumulate(net, net.data(2)))


def with_variable_tensor():
    net = FlowNetwork()
    total = net.tensor([2], isVariable=True)
    return net.finish(net.op("ADD", [net.data(2), total], total, "AddOptions"))


def count(session):
    return session.run(ONES)[0][0]


@pytest.mark.parametrize("backends", ["cpu", "reference"])
@pytest.mark.parametrize("model", [with_resource, with_variable_tensor])
def test_state_lasts_until_reset(model, backends):
    session = neurun.load(model(), backends=backends)
    assert [count(session) for _ in range(3)] == [1, 2, 3]
    session.reset()
    assert count(session) == 1
    assert len(session.inputs) == len(session.outputs) == 1


def test_a_clone_starts_afresh_and_a_pickle_goes_on():
    session = neurun.load(with_resource())
    count(session)
    clone, pickled, copied = (
        session.clone(),
        pickle.loads(pickle.dumps(session)),
        copy.copy(session),
    )
    assert [count(x) for x in (clone, pickled, copied, session, clone)] == [1, 2, 2, 2, 2]


def test_the_state_shares_no_memory_with_the_caller():
    net = FlowNetwork()
    x, handle = net.data(2), net.variable("last")
    start_at(net, [5, 5], "last")
    previous = net.read(handle, x)
    net.assign(handle, x)
    session, given = neurun.load(net.finish(previous, x)), ONES.copy()
    for array in (given, *session.run(given)):
        array[...] = -1
    assert session.run(given)[0].tolist() == [1, 1]
    session.reset()
    assert session.run(given)[0].tolist() == [5, 5]


def test_a_failed_run_leaves_the_state():
    net = FlowNetwork()
    total, index = accumulate(net, net.data(2)), net.input([], "int32")
    session = neurun.load(net.finish(net.op("GATHER", [total, index], net.result([]))))
    assert session.run(ONES, 0)[0] == 1
    with pytest.raises(neurun.InputError, match=r"\(Gather\).*outside"):
        session.run(ONES, 9)
    assert session.run(ONES, 1)[0] == 2


def test_threads_take_turns():
    session = neurun.load(with_resource())
    with ThreadPoolExecutor(8) as pool:
        counts = list(pool.map(lambda _: count(session), range(400)))
    assert sorted(counts) == list(range(1, 401))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_during_another_threads_run():
    net = FlowNetwork()
    x = accumulate(net, net.data(2))
    pool, parent = ThreadPoolExecutor(1), os.getpid()

    def child_counts():
        if (pid := os.fork()) == 0:
            os._exit(int(count(session)))
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def fork_elsewhere(x):
        return x * pool.submit(child_counts).result(60) if os.getpid() == parent else x * 7

    model = net.finish(net.custom("Fork", [x], net.like(x)))
    session = neurun.load(model, kernels={"Fork": fork_elsewhere})
    with pool:
        assert count(session) == 7


def test_bound_buffers():
    session = neurun.load(with_resource())
    result = np.zeros(2, np.float32)
    io = session.bind([ONES], [result])
    io.run()
    io.run()
    assert result.tolist() == [2, 2] and count(session) == 3


def test_variables_in_loops_and_branches():
    net = FlowNetwork()
    start_at(net, [1, 2])
    steps, x, handle = net.input([], "int32"), net.data(2), net.variable("total")

    def add(g, x, handle):
        g.assign(handle, g.plus(g.read(handle, x), x))
        return [x]

    def body(g, i, n, x, handle):
        (x,) = g.branch(
            g.less(i, 2), add, lambda h, x, _: [accumulate(h, h.plus(x, x))], [x, handle]
        )
        return [g.plus(i, 1), n, x, handle]

    *_, y, passed = net.loop(
        lambda g, i, n, *_: g.less(i, n), body, [net.integer(0), steps, x, handle]
    )
    model = net.finish(y, net.read(passed, x))
    assert_like_litert(model, *([np.array(n, np.int32), net.feed()[1]] for n in (1, 0, 4, 3)))


def test_a_condition_that_changes_state():
    net = FlowNetwork("int32")
    start_at(net, 0)
    limit = net.data()

    def cond(g, n):
        return g.less(accumulate(g, g.integer(1)), n)

    (n,) = net.loop(cond, lambda g, n: [n], [limit])
    session = neurun.load(net.finish(net.plus(net.read(net.variable("total"), n), 0)))
    assert [session.run(n)[0] for n in (5, 0, 9)] == [5, 6, 9]


def test_a_variable_that_grows():
    net = FlowNetwork()
    start_at(net, [[0, 0]])
    x, handle = net.data(1, 2), net.variable("total")
    rows = net.concat([net.read(handle, x), x], 0)
    net.assign(handle, rows)
    session = neurun.load(net.finish(net.plus(rows, 1.0)))
    for i in range(1, 25):
        assert session.run([[i, i]])[0][:, 0].tolist() == list(range(1, i + 2))


def test_a_variable_keeps_its_bytes_under_another_scale():
    net = FlowNetwork("int8")
    x, handle = net.data(4), net.variable("v")
    net.assign(handle, x)
    y = net.op("DEQUANTIZE", [net.read(handle, net.result([4]))], net.tensor([4]))
    assert_like_litert(net.finish(y), net.feed())


def with_signatures():
    net = FlowNetwork()
    start_at(net, [10, 20])
    x = net.data(2)
    total = accumulate(net, x)
    net.signature({"step": x}, {"total": total}, "add")
    peek = net.subgraph()
    factor = peek.data(2)
    scaled = peek.arithmetic("MUL", peek.read(peek.variable("total"), factor), factor)
    peek.signature({"factor": factor}, {"scaled": scaled}, "peek")
    peek.returns(scaled)
    return net.finish(total)


def test_signatures_share_state():
    session = neurun.load(with_signatures())
    assert list(session.signatures) == ["add", "peek"]
    add, peek = session.signatures.values()
    assert [x.name for x in (*peek.inputs, *peek.outputs)] == ["factor", "scaled"]
    assert peek.run(factor=[1, 2])["scaled"].tolist() == [10, 40]
    assert add.run(step=ONES)["total"].tolist() == [11, 21]
    session.run(ONES)
    assert peek.run(ONES)[0].tolist() == [12, 22]
    assert session.clone().signatures["peek"].run(ONES)[0].tolist() == [10, 20]
    session.reset()
    assert peek.run(ONES)[0].tolist() == [10, 20]
    assert "Mul" in peek.explain() and "Mul" not in session.explain()
    with pytest.raises(neurun.InputError, match="did you mean 'peek'"):
        session.signatures["peak"]


WORDS = np.array([b"cat", b"", b"d\xc3\xb6g", b"cat"], object)
NUMBERS = np.array([3, -1, 2**40, 3], np.int64)


@pytest.mark.parametrize("in_initializer", [True, False])
@pytest.mark.parametrize(
    ("keys", "values", "other", "default"),
    [(WORDS, NUMBERS + np.arange(4), b"cow", -7), (NUMBERS, WORDS[::-1], 0, b"none")],
    ids=["by word", "by number"],
)
def test_hash_tables(keys, values, other, default, in_initializer):
    def table(g):
        types = [schema.TensorType.STRING, schema.TensorType.INT64]
        key, value = types if keys.dtype == object else types[::-1]
        return g.resource(
            "HASHTABLE", "HashtableOptions", tableId=1, keyDtype=key, valueDtype=value
        )

    def fill(g):
        for order in (slice(None), slice(None, None, -1)):  # the second import is ignored
            g.op("HASHTABLE_IMPORT", [table(g), g.constant(keys), g.constant(values[order])], [])

    net = FlowNetwork()
    net.call_once(fill) if in_initializer else fill(net)
    inputs = [table(net), net.input([2, 2], keys.dtype), net.constant([default], values.dtype)]
    found = net.op("HASHTABLE_FIND", inputs, net.tensor([2, 2], values.dtype))
    model = net.finish(found, net.op("HASHTABLE_SIZE", inputs[:1], net.tensor([1], "int64")))
    feed = [np.array([[other, keys[0]], keys[1:3]], keys.dtype)]
    assert_like_litert(model, feed, feed)


def test_a_resource_of_the_wrong_kind_or_type():
    net = FlowNetwork()
    size = net.op("HASHTABLE_SIZE", [net.variable("v")], net.tensor([1], "int64"))
    with pytest.raises(neurun.ModelError, match="another kind of resource"):
        neurun.load(net.finish(size))
    net = FlowNetwork()
    net.assign(net.variable("v"), net.data(2))
    with pytest.raises(neurun.ModelError, match="share a variable, but no type"):
        neurun.load(net.finish(net.read(net.variable("v"), net.tensor([2], "int32"))))


def test_a_bound_buffer_is_a_capacity_for_state_that_grows():
    net = FlowNetwork()
    start_at(net, [7])
    handle = net.variable("total")
    past, joined = (net.tensor([1], shapeSignature=[-1]) for _ in range(2))
    net.op("READ_VARIABLE", [handle], past)
    net.op("CONCATENATION", [past, net.data(2)], joined, "ConcatenationOptions")
    net.assign(handle, joined)
    io = neurun.load(net.finish(joined)).bind([ONES], [np.zeros(6, np.float32)])
    for expected in ([7, 1, 1], [7, 1, 1, 1, 1]):
        io.run()
        assert io.outputs[0].buffer.tolist() == expected
    with pytest.raises(neurun.InputError, match="does not fit its buffer"):
        io.run()


def test_a_variable_that_has_no_shape_until_a_signature_sets_it():
    net = FlowNetwork()
    x = net.data(2)
    past = net.op("READ_VARIABLE", [net.variable("past")], net.tensor([], hasRank=False))
    joined = net.op("CONCATENATION", [past, x], net.like(x), "ConcatenationOptions")
    setter = net.subgraph()
    value = setter.input([1])
    setter.assign(setter.variable("past"), value)
    setter.returns(value)
    setter.signature({"value": value}, {"value": value}, "set")
    session = neurun.load(net.finish(joined))
    session.signatures["set"].run([7])
    assert session.run(ONES)[0].tolist() == [7, 1, 1]
