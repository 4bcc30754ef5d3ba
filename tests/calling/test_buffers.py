"""Arrays, buffers and files that a caller changes, closes or drops."""

import copy
import gc
import mmap
import pickle
from contextlib import suppress

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import neurun
from neurun.interpreter import Interpreter
from support.cases import random_graph
from support.network import DTYPES, Network, classifier
from support.oracle import assert_close
from support.patterns import ONES, adder, counter, lookup

everywhere = pytest.mark.parametrize("backends", ["cpu", "reference", "opencl"])


def misaligned(array):
    moved = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
    moved[...] = array
    return moved


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("seed", range(3))
def test_misaligned_and_read_only_arrays(seed, dtype):
    net = Network(dtype, seed)
    outputs = random_graph(net)
    session = neurun.load(net.finish(*outputs if isinstance(outputs, list | tuple) else [outputs]))
    expected = session.run(*(feed := net.feed()))
    inputs, results = list(map(misaligned, feed)), [misaligned(x * 0) for x in expected]
    for array in inputs:
        array.flags.writeable = False
    session.bind(inputs, results).run()
    assert_close([*session.run(*inputs), *results], [*expected, *expected])


class Lying(np.ndarray):
    shape = property(lambda self: (2,))

    def __array_ufunc__(self, *arguments, **options):
        raise AssertionError

    __array_function__ = __getitem__ = __setitem__ = __array_ufunc__


@everywhere
def test_a_subclass_counts_as_its_memory(backends, tmp_path):
    session = neurun.load(adder(), backends=backends)
    file = np.memmap(tmp_path / "x", "f", "w+", shape=2)
    file[...] = 1
    for array in [ONES.view(Lying), np.ma.array(ONES), file]:
        result = np.zeros(2, "f")
        session.bind([array], [result.view(type(array))]).run()
        for output in [result, session.run(array)[0], session.run_async(array).result()[0]]:
            assert (type(output), output.tolist()) == (np.ndarray, [2, 2])
    assert session.run(np.ones(1, "f").view(Lying))[0].tolist() == [2]
    with pytest.raises(neurun.InputError, match="masked values"):
        session.run(np.ma.array(ONES, mask=[0, 1]))


@everywhere
def test_bound_memory_cannot_be_moved_or_closed(backends):
    session = neurun.load(adder(), backends=backends)
    owner, raw, mapped = np.ones(4, "f"), bytearray(8), mmap.mmap(-1, 8)
    ios = [session.bind([owner[:2]], [memory]) for memory in (raw, memoryview(mapped))]
    for change in [lambda: owner.resize(1 << 20, refcheck=False), raw.clear, mapped.close]:
        with pytest.raises((BufferError, ValueError)):
            change()
    for io in ios:
        io.run()
    assert raw == mapped[:] == (2 * ONES).tobytes()

    del io, ios
    mapped.close()
    owner.resize(1, refcheck=False)
    for arguments in [([mapped],), ([ONES], [mapped])]:
        with pytest.raises(neurun.InputError):
            session.bind(*arguments)


@everywhere
def test_a_binding_keeps_the_shape_and_type_that_it_was_given(backends):
    x, y = np.float32([1, 2]), np.zeros(2, "f")
    io = neurun.load(adder(), backends=backends).bind([x], [y])
    x.shape, x.dtype, y.shape = (2, 1), np.int32, (2, 1)
    io.run()
    assert y.tolist() == [[2], [3]]


class Copying:
    def __array__(self, dtype=None, copy=None):
        return ONES.copy()


class Broken:
    def __array__(self, dtype=None, copy=None):
        raise KeyError


def test_what_only_looks_like_memory_is_not_bound():
    session = neurun.load(adder())
    assert session.run(Copying())[0][0] == 2
    for attempt, cause in [
        (lambda: session.bind([Copying()]), "has no memory"),
        (lambda: session.bind([ONES], [Copying()]), "has no memory"),
        (lambda: session.run(Broken()), "Broken is no array"),
        (lambda: copy.deepcopy(session.bind([ONES])), "cannot be copied"),
    ]:
        with pytest.raises(neurun.InputError, match=cause):
            attempt()


def test_bound_strings_are_encoded_and_checked_at_each_run():
    net = Network()
    operands = [net.input([2], object), net.constant(np.array([b"a", b"b"], object))]
    session = neurun.load(net.finish(net.op("EQUAL", operands, net.tensor([2], bool))))
    io = session.bind([words := np.array(["a", "c"], object)])
    io.run()
    assert io.outputs[0].buffer.tolist() == [True, False]
    for words[0] in (None, "\ud800"):
        with pytest.raises(neurun.InputError):
            io.run()


def test_signatures_that_are_pickled_together_share_their_state():
    session = neurun.load(counter())
    session.run(ONES)
    whole, add, peek = pickle.loads(pickle.dumps([session, *session.signatures.values()]))
    totals = [x.run(ONES)[0][0] for x in (add, whole, peek, copy.copy(session), session)]
    assert totals == [2, 3, 4, 2, 2]


def test_an_output_must_not_overlap_itself():
    session = neurun.load(adder())
    for stride in (0, 2):
        with pytest.raises(neurun.InputError, match="overlap each other"):
            session.bind([ONES], [as_strided(np.zeros(2, "f"), strides=[stride])])


@everywhere
def test_outputs_and_bindings_outlast_the_session_and_its_file(backends, tmp_path):
    (net, model), path = classifier(), tmp_path / "model.tflite"
    path.write_bytes(model)
    session, interpreter = neurun.load(path, backends=backends), Interpreter(path)
    feed, other = net.feed(), np.ones((1, 12, 13, 3), "f")
    expected = [neurun.load(model, backends="reference").run(x)[0] for x in (*feed, other)]
    for content in (bytes(len(model)), b""):
        path.write_bytes(content)
    results = [session.run(*feed)[0], pickle.loads(pickle.dumps(session)).run(other)[0]]
    io, future = session.bind(feed), session.run_async(*feed)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], *feed)
    interpreter.invoke()
    view = interpreter.tensor(interpreter.get_output_details()[0]["index"])()
    del session, interpreter
    gc.collect()
    io.run()
    results += [io.outputs[0].buffer, future.result()[0], view]
    assert_close(results, expected + expected[:1] * 3)


def test_unpickled_state_does_not_lie_in_the_pickles_buffers():
    session, buffers = neurun.load(counter()), []
    session.run(ONES)
    data = pickle.dumps(session, 5, buffer_callback=buffers.append)
    received = [bytearray(x.raw()) for x in buffers]
    other = pickle.loads(data, buffers=received)
    for buffer in received:
        buffer[:] = bytes(len(buffer))
    assert received and other.run(ONES)[0][0] == 2


@everywhere
def test_a_failed_run_and_then_a_good_one_by_every_route(backends):
    session, index = neurun.load(lookup(), backends=backends), np.zeros(1, "i")
    io, interpreter = session.bind([index]), Interpreter(model_content=lookup(), backends=backends)
    interpreter.allocate_tensors()

    def invoke():
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], index)
        with suppress(RuntimeError):
            interpreter.invoke()
            return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        raise neurun.InputError

    for route in [
        lambda: session.run(index)[0],
        lambda: session.run_async(index).result()[0],
        lambda: io.run() or io.outputs[0].buffer,
        invoke,
    ]:
        for good in (3, 1):
            index[...] = 4
            with pytest.raises(neurun.InputError):
                route()
            index[...] = good
            assert route() == 10 * good
