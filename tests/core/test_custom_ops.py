"""Custom kernels: a function, a plugin's registry, and a full builder."""

import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from flatbuffers import flexbuffers

import neurun
from neurun.ir import GraphBuilder, Quantization, ops
from neurun.plugin import Kernel, KernelBuilder, KernelRegistry
from support.network import Network
from support.oracle import assert_close

EXAMPLE = (Path(__file__).parents[2] / "examples" / "small_plugin.py").read_text()


def powered(id="Power", userdata=None):
    net = Network()
    x = net.data(2, 3)
    userdata = flexbuffers.Dumps({"exponent": 3}) if userdata is None else userdata
    y = net.custom(id, [net.arithmetic("ADD", x, x)], net.like(x), userdata)
    return net.finish(net.arithmetic("SUB", y, x)), net.feed()[0]


def test_custom_ops_come_from_a_plugin_or_the_session(install_plugin):
    model, x = powered()
    with pytest.raises(neurun.UnsupportedError, match=r"'Power' \(op 1\).*kernels="):
        neurun.load(model)
    with pytest.raises(neurun.UnsupportedError, match="you gave 'Powers'"):
        neurun.load(model, kernels={"Powers": np.power})
    install_plugin("small", EXAMPLE)
    session = neurun.load(model)
    assert [p.backend for p in session.placements] == ["cpu", "custom", "cpu"]
    assert_close(session.run(x), [8 * x**3 - x])
    own = neurun.load(model, kernels={"Power": lambda x, exponent: [x * exponent]})
    assert_close(own.run(x), [5 * x])


def test_two_plugins_with_one_id_stop_only_models_that_use_it(install_plugin):
    for name in ("first", "second"):
        install_plugin(name, EXAMPLE)
    with pytest.raises(
        neurun.BackendError, match=r"'Power'.*both first-plugin .* and second-plugin"
    ):
        neurun.load(powered()[0])
    assert neurun.load(powered()[0], kernels={"Power": np.power}).placements
    problems = {kernel.id: kernel.problem for kernel in neurun.installed_kernels()}
    assert "both" in problems["Power"] and problems["Resampler"] is None


def test_a_function_stands_in_for_a_flex_op():
    net = Network()
    userdata = flexbuffers.Dumps(["Erf", "its attributes"])
    model = net.finish(net.custom("FlexErf", [net.data(2)], net.result([2]), userdata))
    session = neurun.load(model, kernels={"FlexErf": np.vectorize(math.erf, ["f"])})
    np.testing.assert_allclose(session.run([0, 1])[0], [0, 0.8427], atol=1e-4)


class Building(KernelBuilder):
    def __init__(self, build):
        self.build_kernel = lambda id, params: build(params)


@pytest.mark.parametrize(
    ("kernel", "cause", "original"),
    [
        (lambda x, exponent: 1 / 0, "ZeroDivisionError", ZeroDivisionError),
        (lambda x: x, "unexpected keyword argument 'exponent'", TypeError),
        (lambda x, exponent: (x, x), "returned 2 arrays for 1", ValueError),
        (lambda x, exponent: None, "returned 0 arrays for 1", ValueError),
        (lambda x, exponent: x[0], r"returned float32 \[3\]", ValueError),
        (lambda x, exponent: x.astype(np.float64), "returned float64", ValueError),
        (Kernel(np.power, shapes=lambda x, exponent: x[5]), "IndexError", IndexError),
        (Kernel(np.power, shapes=lambda x, exponent: (-1, 3)), "shape rule gave", ValueError),
        (Kernel(expand=lambda g, x, exponent: g.nothing), "AttributeError", AttributeError),
        (Kernel(expand=lambda g, x, exponent: None), "has no function", NotImplementedError),
        (Kernel(expand=lambda g, x, exponent: 3), "must return operands", TypeError),
        (Kernel(np.power, shapes=lambda x, exponent: 6), "a tuple of sizes", TypeError),
        (Building(lambda params: None), "not a function", TypeError),
        (Building(lambda p: lambda: p.inputs[0].buffer + 7), "must write into", TypeError),
    ],
)
def test_a_faulty_kernel_is_named(kernel, cause, original):
    model, x = powered()
    with pytest.raises(neurun.BackendError, match=rf"op 1 \(Custom 'Power'\).*{cause}") as caught:
        neurun.load(model, kernels={"Power": kernel}).run(x)
    assert isinstance(caught.value.__cause__, original)


def test_a_function_may_change_and_keep_its_arguments():
    net, kept = Network(), []

    def doubled(x):
        x *= 2
        kept.append(x)
        return x

    x = net.data(3)
    model = net.finish(net.arithmetic("ADD", net.custom("Twice", [x], net.like(x)), x))
    session, given = neurun.load(model, kernels={"Twice": doubled}), np.ones(3, np.float32)
    assert session.run(given)[0].tolist() == [3, 3, 3] and given.tolist() == [1, 1, 1]
    session.run(given * 5)
    assert kept[0].tolist() == [2, 2, 2]


def test_a_shape_rule_with_several_outputs():
    graph = GraphBuilder()
    x = graph.input([6])
    parts = graph.apply_many(ops.Custom.with_options("Cut", at=2), x, like=[x, x])
    kernel = Kernel(lambda x, at: (x[:at], x[at:]), shapes=lambda x, at: ((at,), (x[0] - at,)))
    session = neurun.load(graph.finish(*parts), kernels={"Cut": kernel})
    assert [(x.shape, x.dynamic) for x in session.outputs] == [((2,), False), ((4,), False)]
    assert [x.tolist() for x in session.run([1, 2, 3])] == [[1, 2], [3]]


def test_an_expansion_is_compiled_and_may_decline():
    def cube(graph, x, exponent):
        if x.shape == (2, 3):
            return graph.apply(ops.Mul(), x, graph.apply(ops.Square(), x))
        return None

    model, x = powered()
    session = neurun.load(
        model, kernels={"Power": Kernel(lambda x, exponent: x**exponent, expand=cube)}
    )
    assert {p.backend for p in session.placements} == {"cpu", None}
    assert_close(session.run(x), [8 * x**3 - x])
    assert_close(session.run(x[:1]), [8 * x[:1] ** 3 - x[:1]])
    assert "custom" in {p.backend for p in session.placements}


def test_an_expansion_must_give_the_outputs_quantisation():
    net = Network("int8")
    model = net.finish(net.custom("Same", [net.data(3)], net.result([3])))
    with pytest.raises(neurun.UnsupportedError, match=r"'Same'.*expansion gives"):
        neurun.load(model, kernels={"Same": Kernel(expand=lambda graph, x: x)})


class Scaled(KernelBuilder):
    def build_kernel(self, id, params):
        (x,), (y,), (factor,) = params.inputs, params.outputs, params.userdata
        assert (id, x.info.shape, y.info.dtype, params.options) == ("Power", (2, 3), np.float32, {})
        return lambda: np.multiply(x.buffer, factor, out=y.buffer)


def test_a_builder_reads_raw_options_and_writes_in_place():
    model, x = powered(userdata=b"\x07")
    session = neurun.load(model, kernels={"Power": Scaled()})
    assert_close(session.run(x), [13 * x])
    assert_close(session.run(-x), [-13 * x])


def test_what_a_registry_refuses():
    registry = KernelRegistry({"A": np.negative})
    assert isinstance(registry.get_builder("A"), KernelBuilder)
    for attempt, cause in [
        (lambda: registry.register_kernel("A", np.abs), "'A' is registered already"),
        (lambda: registry.register_kernel("B", 3), "neither a function nor"),
        (lambda: registry.register_kernel("B", Scaled), r"pass Scaled\(\)"),
        (lambda: registry.register_kernel("B", opencl="out0[i] = 0;"), "needs a function"),
        (lambda: registry.get_builder("a"), "no kernel for 'a'"),
    ]:
        with pytest.raises(neurun.BackendError, match=cause):
            attempt()


def test_a_graph_from_python_runs_and_pickles():
    graph, coding = GraphBuilder(), Quantization.of(0.5, 3)
    x = graph.input([1, 2], name="x")
    y = graph.apply(ops.FullyConnected(), x, [[1.0, 2.0], [0.0, -1.0]], None)
    z = graph.apply(ops.Quantize(), y, like=graph.tensor(dtype="int8", quantization=coding))
    session = pickle.loads(pickle.dumps(neurun.load(graph.finish(y, z))))
    assert [array.tolist() for array in session.run(x=[[1, 2]])] == [[[5, -2]], [[13, -1]]]
    with pytest.raises(neurun.ModelError, match=r"as in ops.Add\(\)"):
        graph.apply(ops.Add, x, x)
    with pytest.raises(neurun.ModelError, match=r"\(Add\).*do not broadcast"):
        graph.apply(ops.Add(), x, np.ones(3, "f"))
