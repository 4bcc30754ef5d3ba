"""The same calls on LiteRT's interpreter and on ours."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

from neurun import interpreter as ours
from support.flow import FlowNetwork
from support.network import Network, classifier, random_array
from support.oracle import assert_close

REFERENCE = {"experimental_op_resolver_type": litert.OpResolverType.BUILTIN_REF}


def both(model, **options):
    """Ours first. LiteRT keeps every tensor, so that it has them to show."""
    kept = {"experimental_preserve_all_tensors": True, **REFERENCE}
    return ours.Interpreter(model_content=model, **options), litert.Interpreter(
        model_content=model, **kept
    )


def invoke(pair, *arrays):
    for interpreter in pair:
        for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()


def allocate(pair):
    for interpreter in pair:
        interpreter.allocate_tensors()
    return pair


def assert_same(pair, indices=None, steps=0):
    indices = indices or [details["index"] for details in pair[1].get_output_details()]
    assert_close(*([x.get_tensor(i) for i in indices] for x in pair), steps)


def written(net):
    return [op.outputs[0] for op in net.graph.operators]


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
def test_details_and_answers_before_and_after_a_resize(dtype):
    net, model = classifier(dtype)
    pair, count = both(model), len(net.graph.tensors)
    for shape in [net.inputs[0].shape, (3, 16, 20, 3)]:
        for interpreter in pair:
            interpreter.resize_tensor_input(0, shape)
        for _ in ("before", "after"):
            assert repr(pair[0].get_input_details()) == repr(pair[1].get_input_details())
            allocate(pair)
        assert repr(pair[0].get_output_details()) == repr(pair[1].get_output_details())
        assert repr(pair[0].get_tensor_details()) == repr(pair[1].get_tensor_details()[:count])
        invoke(pair, random_array(net.rng, shape, dtype))
        assert_same(pair, steps=1)
    assert repr(pair[0]._get_ops_details()) == repr(pair[1]._get_ops_details())


@pytest.mark.parametrize("preserve", [False, True])
def test_every_inner_tensor_is_that_of_the_last_run(preserve):
    net, model = classifier()
    pair = allocate(both(model, experimental_preserve_all_tensors=preserve))
    for _ in range(3):
        invoke(pair, *net.feed())
        pair[0].set_tensor(0, *net.feed())  # for a run that has not happened
        pair[0].tensor(0)()[...] = 0
        assert_same(pair, written(net)[::-1])
        assert_same(pair)


def test_an_embedding_costs_no_second_run_once_it_has_been_asked_for(monkeypatch):
    net, model = classifier()
    pair = allocate(both(model))
    for _ in range(3):
        invoke(pair, *net.feed())
        assert_same(pair, [written(net)[-2]])
        monkeypatch.setattr("neurun.interpreter.engine.Engine.replay", None)


def test_views_are_written_and_read_in_place():
    net, model = classifier()
    pair = allocate(both(model))
    indices = [written(net)[1], written(net)[-1]]
    held = [pair[0].tensor(i)() for i in indices]
    for (image,) in (net.feed(), net.feed()):
        for interpreter in pair:
            interpreter.tensor(0)()[0] = image[0]
            interpreter.invoke()
        assert_close(held, [pair[1].tensor(i)().copy() for i in indices])
    first = pair[0].get_tensor(indices[1])
    invoke(pair, *net.feed())
    assert_same(pair)
    assert not np.array_equal(first, held[1])


def test_variable_tensors_last_and_can_be_read_set_and_reset():
    net = Network()
    x, state = net.data(2, 3), net.tensor((2, 4), isVariable=True)
    inputs = [x, net.fixed(4, 3), net.fixed(4, 4), net.fixed(4), state]
    y = net.op("RNN", inputs, net.result((2, 4)), "RNNOptions", fusedActivationFunction=1)
    pair = allocate(both(net.finish(net.op("NEG", [y], net.like(y)))))
    for change in [
        lambda x: None,
        lambda x: x.allocate_tensors(),
        lambda x: x.set_tensor(state.index, np.ones((2, 4), "f")),
        lambda x: x.reset_all_variables(),
        lambda x: None,
    ]:
        for interpreter in pair:
            change(interpreter)
        assert_same(pair, [state.index])
        invoke(pair, *net.feed())
        assert_same(pair, [y.index, state.index, *net.graph.outputs])


def test_signatures_resize_and_share_resources_that_a_reset_leaves_alone():
    net = FlowNetwork()
    net.call_once(lambda g: g.assign(g.variable("sum"), g.constant([1, 2], "float32")))
    x, handle = net.data(2), net.variable("sum")
    net.assign(handle, total := net.plus(net.read(handle, x), x))
    net.signature({"x": x}, {"total": total}, "step")
    other = net.subgraph()
    b, a = other.data(1, 2, shapeSignature=[-1, 2]), other.data(2)
    z = other.plus(other.plus(b, a), other.read(other.variable("sum"), a))
    other.returns(z)
    other.signature({"b": b, "a": a}, {"z": z}, "peek")
    pair = allocate(both(net.finish(total)))
    assert repr(pair[0].get_signature_list()) == repr(pair[1].get_signature_list())
    for rows in (1, 3, 2):
        a, b = (random_array(net.rng, shape, "f") for shape in [(2,), (rows, 2)])
        for key, inputs in [("step", {"x": a}), ("peek", {"a": a, "b": b})]:
            runners = [interpreter.get_signature_runner(key) for interpreter in pair]
            np.testing.assert_equal(*(runner(**inputs) for runner in runners))
            assert repr(runners[0].get_output_details()) == repr(runners[1].get_output_details())
        for interpreter in pair:
            interpreter.reset_all_variables()


def test_a_strict_resize_before_anything_can_compile():
    net = Network()
    x = net.data(1, 1, 1, 1, shapeSignature=[-1, -1, 1, 1])
    y = net.conv(x, 4, (5, 1), padding=1)
    net.graph.tensors[y.index].shape = [1, 1, 1, 4]
    pair = both(net.finish(y))
    for interpreter in pair:
        interpreter.resize_tensor_input(0, [1, 12, 1, 1], strict=True)
    invoke(allocate(pair), random_array(net.rng, (1, 12, 1, 1), "f"))
    assert_same(pair)


def test_scalars_strings_and_shapes_that_depend_on_data():
    net = Network()
    words, flags, number = net.input([3], object), net.input([4], bool), net.data()
    found = net.op("WHERE", [flags], net.tensor([1, 1], "int64"))
    picked = net.op(
        "GATHER", [words, net.constant([2, 0], "int32")], net.tensor([2], object), "GatherOptions"
    )
    pair = allocate(both(net.finish(found, picked, net.op("NEG", [number], net.like(number)))))
    invoke(pair, np.array(["a", "", "caf\xe9"]), [True, False, True, True], np.float32(2))
    assert_same(pair)
    assert type(pair[0].get_tensor(net.graph.outputs[2])) is np.float32
    assert repr(pair[0].get_output_details()) == repr(pair[1].get_output_details())


@pytest.mark.parametrize(
    ("allocated", "mistake"),
    [
        (False, lambda x: x.invoke()),
        (False, lambda x: x.get_tensor(0)),
        (False, lambda x: x.tensor(0)()),
        (False, lambda x: x.set_tensor(0, np.zeros((1, 12, 12, 3), "f"))),
        (True, lambda x: x.set_tensor(0, np.zeros((1, 12, 12, 3)))),
        (True, lambda x: x.set_tensor(0, np.zeros((12, 12, 3), "f"))),
        (True, lambda x: x.set_tensor(999, np.zeros(1, "f"))),
        (True, lambda x: x.get_tensor(-1)),
        (True, lambda x: x.get_tensor("name")),
        (True, lambda x: x.get_tensor_details(1)),
        (True, lambda x: x.get_signature_runner("absent")),
        (True, lambda x: x.resize_tensor_input(999, [1])),
        (True, lambda x: x.resize_tensor_input(0, [[1]])),
        (True, lambda x: x.resize_tensor_input(0, [1, 12, 12, 4], strict=True)),
        (True, lambda x: (x.resize_tensor_input(0, [2, 12, 12, 3]), x.invoke())),
        (True, lambda x: (x.resize_tensor_input(0, [12, 3]), x.allocate_tensors())),
    ],
)
def test_mistakes_raise_the_same_types(allocated, mistake):
    pair, types = both(classifier()[1]), []
    for interpreter in allocate(pair) if allocated else pair:
        with pytest.raises((RuntimeError, TypeError, ValueError)) as caught:
            mistake(interpreter)
        types.append(caught.type)
    assert issubclass(*types)


@pytest.mark.parametrize("module", [ours, litert])
def test_bad_models_and_arguments(module, tmp_path):
    net, model = classifier()
    for arguments in [
        {},
        {"model_path": str(tmp_path / "absent")},
        {"model_content": model[:200]},
        {"model_content": model, "num_threads": 0},
        {"model_content": model, "experimental_op_resolver_type": 7},
    ]:
        with pytest.raises(ValueError, match=r"\w"):
            module.Interpreter(**arguments)
    interpreter = module.Interpreter(
        model_content=net.finish(net.custom("Odd", net.inputs, net.result([1])))
    )
    assert interpreter.get_input_details()[0]["index"] == 0
    with pytest.raises(RuntimeError, match="Odd"):
        interpreter.allocate_tensors()


def test_delegates_point_to_backends():
    with pytest.raises(ValueError, match="NEURUN_BACKENDS"):
        ours.load_delegate("libedgetpu.so.1")
