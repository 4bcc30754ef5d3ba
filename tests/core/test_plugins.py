"""Third-party backends and custom ops, found through real entry points."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import neurun
from neurun.ir import ops
from neurun.plugin import TableBackend
from support.network import Network, classifier
from support.oracle import assert_close, litert

EXAMPLE = (Path(__file__).parents[2] / "examples" / "small_plugin.py").read_text()

# Keeps its tensors negated, so a missing copy cannot go unnoticed.
OWN_MEMORY = """
import numpy as np
from neurun.ir import ops
from neurun.plugin import StageGenerator, Tensor, TensorBuilder, hookimpl

class Memory(TensorBuilder):
    on_host = False

    def allocate(self, plan):
        arena = np.full(plan.nbytes, 255, np.uint8)
        return {
            x: Tensor(x.info, {"negated": np.ndarray(x.shape, x.dtype, arena, offset)})
            for x, offset in plan.offsets.items()
        }

    def copy_from_host(self, tensor, source):
        tensor.buffer["negated"][...] = -source

    def copy_to_host(self, tensor, destination):
        destination[...] = -tensor.buffer["negated"]

class Adder(StageGenerator):
    def __init__(self, context):
        self.tensor_builder = Memory()

    def reject(self, node):
        return None if isinstance(node.op, ops.Add) else "it only adds"

    def method(self, node):
        return f"alone as {node.index}"

    def generate(self, region):
        (node,) = region.nodes

        def stage(builder):
            a, b, out = (builder.tensor(x).buffer["negated"] for x in (*node.inputs, node.output))
            builder.append(lambda: np.add(a, b, out=out))

        return stage

@hookimpl
def neurun_stage_generators():
    return {"adder": Adder, "other_adder": Adder}
"""


def offering(name, factory):
    return (
        "from neurun.plugin import hookimpl\n@hookimpl\n"
        f"def neurun_stage_generators(): return {{{name!r}: {factory}}}"
    )


def test_a_backend_takes_what_it_can_and_only_when_selected(install_plugin):
    net, model = classifier()
    install_plugin("small", EXAMPLE)
    assert {p.backend for p in neurun.load(model).placements} == {"cpu"}

    session, feed = neurun.load(model, backends="small,cpu"), net.feed()
    assert [p.backend for p in session.placements] == ["cpu"] * 6 + ["small"]
    assert "not on small: it has no Conv2D" in session.explain()
    assert_close(session.run(*feed), litert(model, *feed))
    with pytest.raises(neurun.UnsupportedError, match=r"op 0 \(Conv2D\).*small: it has no Conv2D"):
        neurun.load(model, backends="small")


def test_tensors_are_copied_between_memories(install_plugin, monkeypatch):
    install_plugin("adder", OWN_MEMORY)
    net = Network()
    x = net.data(2, 3)
    twice = net.arithmetic("ADD", x, x)
    thrice = net.arithmetic("ADD", twice, x)
    product = net.arithmetic("MUL", thrice, twice)
    total = net.arithmetic("ADD", net.arithmetic("ADD", product, twice), thrice)
    monkeypatch.setenv("NEURUN_OP_BACKEND_MAP", "4=other_adder")
    session = neurun.load(net.finish(total, twice), backends="adder,cpu")
    assert [p.backend for p in session.placements] == [
        "adder",
        "adder",
        "cpu",
        "adder",
        "other_adder",
    ]
    for _ in range(2):
        (x,) = net.feed()
        assert_close(session.run(x), [6 * x * x + 5 * x, 2 * x])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import a_missing_driver", "No module named 'a_missing_driver'"),
        (offering("broken", None).replace("generators", "generator"), "unknown hook"),
        (offering("broken", "lambda context: 1 / 0"), "ZeroDivisionError"),
        (offering("broken", "lambda context: None"), "not a StageGenerator"),
        (offering("broken", "1"), "offer a function that makes it"),
        (offering("core", "print"), "cannot be named 'core'"),
        (offering("broken", "print").replace("@hookimpl", ""), "lacks the decorator"),
        ("x = 1", "offers nothing"),
        (offering("broken", "print").replace("()", "(version)", 1), "version"),
        ("import sys; sys.exit('no licence')", "no licence"),
        ("def broken(:", "SyntaxError"),
    ],
    ids=range(11),
)
def test_a_broken_plugin_stops_only_those_who_select_it(source, cause, install_plugin):
    install_plugin("broken", source)
    _, model = classifier()
    assert neurun.load(model, backends="reference").placements
    with pytest.raises(neurun.BackendError, match=f"broken-plugin 1.0.*{cause}"):
        neurun.load(model, backends="broken,cpu")
    problems = {status.name: status.problem for status in neurun.installed_backends()}
    assert cause in problems["broken"] and problems["cpu"] is None


@pytest.mark.parametrize(
    ("functions", "types", "cause"),
    [
        ({"Add": print}, None, "key is a class"),
        ({ops.Add(): print}, None, "key is a class"),
        ({ops.Add: print}, ["float"], "did you mean 'float"),
        ({ops.Add: print}, [np.float32], "is no type of a node"),
    ],
)
def test_a_table_that_could_never_match(functions, types, cause):
    with pytest.raises(neurun.BackendError, match=cause):
        TableBackend(functions, types)


def test_two_plugins_with_one_name(install_plugin):
    install_plugin("rival", offering("cpu", "print"))
    _, model = classifier()
    assert neurun.load(model, backends="reference").placements
    with pytest.raises(neurun.BackendError, match=r"both neurun-cpu .* and rival-plugin 1.0"):
        neurun.load(model)


@pytest.mark.parametrize(
    ("requirement", "works"),
    [
        ("neurun-core>=0.1,<0.2", True),
        ("neurun-core>=7; extra == 'future'", True),
        ("neurun_core>=7", False),
        ("neurun<0.1", False),
    ],
)
def test_a_plugin_for_another_version_is_not_imported(requirement, works, install_plugin):
    install_plugin("small", EXAMPLE if works else "1 / 0", requires=requirement)
    _, model = classifier()
    assert neurun.load(model, backends="small,reference" if works else "reference").placements
    if not works:
        with pytest.raises(neurun.BackendError, match=r"small-plugin.*written for neurun.*is 0\.1"):
            neurun.load(model, backends="small")


def test_heavy_modules_load_only_when_needed():
    script = (
        "import sys, neurun; assert 'tflite' not in sys.modules;"
        "neurun.load(sys.stdin.buffer.read(), backends='reference');"
        "heavy = {'llvmlite', 'neurun_custom_example.backend', 'pyopencl', 'pytest'};"
        "assert not heavy & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=classifier()[1], check=True)
