"""Text from a model stays text: in generated source, in paths, and on its way to a terminal."""

import json
import logging

import numpy as np
import pytest

import neurun
from neurun.ir import ops
from support.cases import random_graph
from support.flow import FlowNetwork
from support.package import arithmetic, package, zipped

MARK = "hostile"
TEXT = f"../{MARK}\x1b[2J\x9b\u202e\r\"'; */ %s{{0}}\\"


def named_model(dtype="float32"):
    net = FlowNetwork(dtype, seed=1)
    y = random_graph(net, layers=3)[-1]
    net.assign(net.variable(TEXT), y)
    (z,) = net.composite(lambda graph, v: [graph.softmax(v)], [y])
    net.signature({TEXT: net.inputs[0]}, {TEXT: z}, key=TEXT)
    for graph in net.model.subgraphs:
        for index, tensor in enumerate(graph.tensors):
            tensor.name = f"{TEXT}{index}"
    net.model.description = TEXT
    return net.finish(z), net.feed()


def assert_escaped(text):
    assert MARK in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_names_reach_no_source_and_no_path(backend, dtype, monkeypatch, tmp_path):
    if not any(x.name == backend and not x.problem for x in neurun.installed_backends()):
        pytest.skip(f"{backend} is not usable here")
    module, function = {
        "cpu": ("llvmlite.binding", "parse_assembly"),
        "opencl": ("pyopencl", "Program"),
    }[backend]
    module, sources = pytest.importorskip(module), []
    compile = getattr(module, function)
    monkeypatch.setattr(module, function, lambda *xs: sources.append(repr(xs)) or compile(*xs))
    monkeypatch.setenv("NEURUN_CACHE_DIR", str(tmp_path / "cache"))
    model, feed = named_model(dtype)
    neurun.load(model, backends=backend, threads=1).run(*feed)
    assert any(map(len, sources))
    assert not [x for x in (*sources, *(path.name for path in tmp_path.rglob("*"))) if MARK in x]


def test_what_a_session_says_of_itself(monkeypatch, tmp_path):
    monkeypatch.setenv("NEURUN_TRACE", str(tmp_path / "trace.json"))
    model, feed = named_model()
    session = neurun.load(model, backends="reference")
    signature, outputs = session.signatures[TEXT], session.run(*feed)
    for shown in (session, signature, session.signatures, session.inputs, signature.outputs):
        assert_escaped(repr(shown))
    mistakes = [
        lambda: session.run(),
        lambda: session.run(wrong=1),
        lambda: signature.run(np.zeros(1, bool)),
        lambda: signature.run([1.0]),
        lambda: session.bind([bytearray(1)]),
        lambda: session.signatures["wrong"],
        lambda: outputs["wrong"],
        lambda: neurun.load(model, extra_outputs=TEXT),
    ]
    for mistake in mistakes:
        with pytest.raises(neurun.Error) as raised:
            mistake()
        assert_escaped(str(raised.value))
    assert json.loads((tmp_path / "trace.json").read_text())


def test_the_id_of_a_custom_op():
    net = FlowNetwork()
    model = net.finish(net.custom(TEXT, [net.data(2)], net.result([2])))
    session = neurun.load(model, kernels={TEXT: np.negative})
    assert_escaped(session.explain())
    for kernels in ({}, {TEXT + "x": np.negative}, {TEXT: lambda x: 1 / 0}):
        with pytest.raises(neurun.Error) as raised:
            neurun.load(model, kernels=kernels).run([1, 2])
        assert_escaped(str(raised.value))


def test_the_key_of_an_option():
    net, options = FlowNetwork(), ops.Custom.with_options("", **{f"{MARK}\x1b": 1})
    model = net.finish(net.custom("Own", [net.data(2)], net.result([2]), options.userdata))
    assert neurun.load(model, kernels={"Own": lambda x: -x}).run([1, 2])[0].tolist() == [-1, -2]


@pytest.mark.parametrize("equation", [TEXT, f"{MARK}\x1b->a", f"a->{MARK}\x1b", f"\x1b->{MARK}"])
def test_an_option_of_a_custom_op(equation):
    net, userdata = FlowNetwork(), ops.Custom.with_options("", equation=equation).userdata
    with pytest.raises(neurun.ModelError) as raised:
        neurun.load(net.finish(net.custom("Einsum", [net.data(2)], net.result([2]), userdata)))
    assert_escaped(str(raised.value))


WORD = f"{MARK}\x1b[2J\x9b"  # which no separator cuts short
KEYS = ["BACKENDS", "NUM_THREADS", "OP_BACKEND_MAP", "OP_BACKEND_Add", "OP_BACKEND_ALLOPS"]
FIELDS = ["models", "model_types", "configs", "major_version", "pkg_outputs"]


@pytest.mark.parametrize(
    "fields",
    [
        *({"config": f"{key}={WORD}"} for key in [*KEYS, "EXECUTOR", "TRACE_FILEPATH"]),
        *({"config": line} for line in [f"OP_BACKEND_{WORD}=cpu", f"OP_BACKEND_MAP=0={WORD}"]),
        *({field: [WORD]} for field in FIELDS),
    ],
)
def test_the_texts_of_a_package(fields, caplog):
    caplog.set_level(logging.DEBUG, "neurun")
    try:
        neurun.load(zipped(package(*[arithmetic("ADD", 1)] * 2, **fields)))
        assert_escaped("\n".join(caplog.messages))
    except neurun.Error as error:
        assert_escaped(str(error))
