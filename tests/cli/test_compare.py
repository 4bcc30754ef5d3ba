"""`neurun compare`"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from neurun_cli.main import main
from support.flow import FlowNetwork
from support.network import Network, classifier
from support.package import chain, zipped

# `reference`, but for what each backend does to the result of op 3.
PLUGIN = """
import numpy as np
from neurun.ir import Graph
from neurun.plugin import StageGenerator, hookimpl
import neurun

class Faulty(StageGenerator):
    def __init__(self, spoil):
        self.spoil = spoil

    def reject(self, node):
        return None

    def generate(self, region):
        graphs = [Graph.enclosing([node], node.outputs) for node in region.nodes]
        sessions = [neurun.load(graph, backends="reference") for graph in graphs]

        def stage(builder):
            tensors = {x: builder.host_tensor(x) for x in (*region.inputs, *region.outputs)}

            def run():
                arrays = {x: tensors[x].buffer for x in region.inputs}
                for graph, session in zip(graphs, sessions):
                    (node,), (result,) = graph.nodes, session.run(*map(arrays.get, graph.inputs))
                    if node.index == 3:
                        self.spoil(result.reshape(-1), len(graphs) > 1)
                    arrays[node.output] = result
                for x in region.outputs:
                    tensors[x].write(arrays[x])

            builder.append(run)

        return stage

def one_value(values, fused):
    values[7] += 0.01 if values.dtype.kind == "f" else 3 if values[7] < 0 else -3

def nan(values, fused):
    values[7] = np.nan

def when_fused(values, fused):
    values += fused

def one_step(values, fused):
    values[values < 127] += 1

@hookimpl
def neurun_stage_generators():
    faults = [one_value, nan, when_fused, one_step]
    return {f.__name__: lambda context, f=f: Faulty(f) for f in faults}
"""


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(model, arguments="", status=0, text=False):
        (tmp_path / "model").write_bytes(model)
        command = ["compare", "model", *arguments.split(), *["--json"] * (not text)]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output if text else json.loads(result.stdout)

    return run


@pytest.fixture
def faulty(install_plugin):
    install_plugin("faults", PLUGIN)


def diverging(report):
    return [layer["op_index"] for layer in report["layers"] if layer["diverges"]]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    "baseline", ["", "--against litert", "--litert-kernels reference", "--litert-kernels xnnpack"]
)
def test_a_sound_backend_agrees(compare, dtype, baseline):
    report = compare(classifier(dtype)[1], baseline)
    assert report["first_divergence"] is None
    assert [layer["op_index"] for layer in report["layers"]] == list(range(7))
    assert {layer["backend"] for layer in report["layers"]} == {"cpu"}


@pytest.mark.parametrize(
    ("dtype", "backend", "against"),
    [
        ("float32", "one_value", "reference"),
        ("int8", "one_value", "litert"),
        ("float32", "nan", "cpu"),
    ],
)
def test_only_the_wrong_op_is_named(compare, faulty, dtype, backend, against):
    net, model = classifier(dtype)
    report = compare(model, f"--backends {backend} --against {against} --runs 1", status=1)
    first = report["first_divergence"]
    assert diverging(report) == [3]
    assert (first["op"], first["backend"], first["only_fused"]) == ("Add", backend, False)
    assert first["tensor_index"] == net.graph.operators[3].outputs[0]
    assert "at [0, 0, 0, 7]" in first["worst"]


def test_a_step_is_rounding_unless_the_limit_is_zero(compare, faulty):
    model = classifier("int8")[1]
    assert compare(model, "--backends one_step --runs 1")["layers"][3]["error"] == 1
    text = compare(model, "--backends one_step --runs 1 --steps 0", status=1, text=True)
    assert text.count("DIVERGES") == 1
    assert "at op 3 (Add) on one_step" in text


def test_a_fault_of_fusion_is_found(compare, faulty):
    report = compare(classifier()[1], "--backends when_fused --runs 1", status=1)
    first = report["first_divergence"]
    assert (diverging(report), first["only_fused"], first["op_index"]) == ([], True, 3)


def test_an_op_setting_leaves_the_baseline_alone(compare, install_plugin, monkeypatch):
    install_plugin("faults", (Path(__file__).parents[1] / "testing" / "faulty.py").read_text())
    monkeypatch.setenv("NEURUN_OP_BACKEND_MAP", "3=WrongValue")
    np.save("x.npy", np.ones((1, 6, 6, 3), "f"))
    assert diverging(compare(classifier()[1], "x.npy", status=1)) == [3]


@pytest.mark.parametrize("against", ["reference", "litert"])
def test_state_and_loops(compare, against):
    net = FlowNetwork()
    x, handle = net.data(4), net.variable("total")
    zeros = np.zeros(4, "f")
    net.call_once(lambda graph: graph.assign(graph.variable("total"), graph.constant(zeros)))
    total = net.plus(net.read(handle, x), x)
    net.assign(handle, total)
    _, doubled = net.loop(
        lambda graph, i, y: graph.less(i, 3),
        lambda graph, i, y: [graph.plus(i, 1), graph.plus(y, y)],
        [net.integer(0), total],
    )
    report = compare(net.finish(doubled), f"--against {against} --tolerance 0")
    assert {layer["op"] for layer in report["layers"]} == {"ReadVariable", "Add", "While"}


@pytest.mark.parametrize("against", ["reference", "litert"])
def test_nan_strings_and_shapes_that_depend_on_data(compare, against):
    net = FlowNetwork()
    x, words = net.data(3, name="x"), net.input([5], object, name="words")
    logs = net.op("LOG", [x], net.like(x))
    places = net.op("WHERE", [net.less(x, 1.0)], net.tensor([1, 1], "int64"))
    picked = net.op("GATHER", [words, places], net.tensor([1, 1], object), "GatherOptions")
    for name, values in [("a", [-1, 0, 2, np.inf]), ("b", [5, 0.5, -2, -3, 7])]:
        np.savez(name, words=np.array(list("vwxyz")), x=np.array(values, "f8"))
    report = compare(net.finish(logs, picked), f"*.npz --against {against}")
    assert (report["runs"], report["not_compared"]) == (2, [])
    assert [layer["shape"] for layer in report["layers"]][2:] == [[2, 1], [2, 1]]


def test_sums_that_cancel_are_no_divergence(compare):
    net = Network()
    x = net.data(40, 300)
    centred = net.arithmetic("SUB", x, net.mean(x, [1], keep_dims=True))
    assert compare(net.finish(net.mean(centred, [1])))["first_divergence"] is None


def test_unseeded_random_numbers_are_no_divergence(compare):
    net = FlowNetwork()
    noise = net.op("RANDOM_UNIFORM", [net.integer([8])], net.result([8]), "RandomOptions")
    report = compare(net.finish(net.plus(net.data(8), noise)))
    assert [layer["op"] for layer in report["layers"]] == ["Add"]


@pytest.mark.parametrize("against", ["reference", "litert"])
def test_a_signature(compare, against):
    net = Network()
    for key, graph, builtin in [("first", net, "ABS"), ("second", net.subgraph(), "TANH")]:
        x = graph.data(5)
        graph.returns(y := graph.op(builtin, [x], graph.like(x)))
        graph.signature({"x": x}, {"y": y}, key)
    np.savez("in.npz", x=np.arange(5.0))
    report = compare(net.finish(), f"in.npz --signature second --against {against}")
    assert [layer["op"] for layer in report["layers"]] == ["Tanh"]


def test_a_package_whose_models_share_tensor_names(compare):
    net = Network()
    model = net.finish(net.dense(net.data(1, 4), 4))
    assert len(compare(zipped(chain(model, model)))["layers"]) == 2


def test_mistakes(compare, monkeypatch):
    model = classifier()[1]
    np.save("wrong.npy", np.ones((1, 12, 12, 3), "u1"))
    assert "wrong.npy: input 'image'" in compare(model, "wrong.npy", status=1, text=True)
    assert "no signature is named 'x'" in compare(model, "--signature x", status=1, text=True)
    package = zipped(chain(model))
    assert "only .tflite" in compare(package, "--against litert", status=1, text=True)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    assert "pip install ai-edge-litert" in compare(model, "--against litert", status=1, text=True)


@pytest.mark.parametrize("against", ["reference", "litert"])
def test_a_published_model_agrees(compare, published_models, against):
    model = (published_models / "apps" / "mlperf_kws_int8.tflite").read_bytes()
    assert compare(model, f"--against {against}")["first_divergence"] is None
