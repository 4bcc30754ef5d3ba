"""`neurun inspect`"""

import itertools
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from click.testing import CliRunner

from neurun_cli.inspecting.layout import BOX_COLUMNS, lay_out
from neurun_cli.main import main
from support.flow import FlowNetwork
from support.network import Network, classifier
from support.package import chain, zipped

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = '</text><script>"]&amp;\\N\x1b[2J\n\x00'


@pytest.fixture
def inspect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(model, arguments="", status=0):
        Path("model").write_bytes(model)
        command = ["inspect", "model", *arguments.split()]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in command else result.output

    return run


def test_tensors_are_as_litert_has_them(inspect):
    model = classifier("int8")[1]
    facts, details = (
        inspect(model, "--json --ops"),
        Interpreter(model_content=model).get_tensor_details(),
    )
    tensors = {x["index"]: x for op in facts["ops"] for x in op["inputs"] + op["outputs"]}
    assert len(tensors) == len(details)
    for detail in details:
        ours = tensors[detail["index"]]
        assert (ours["name"], ours["shape"]) == (detail["name"], detail["shape"].tolist())
        assert ours["dtype"] == np.dtype(detail["dtype"]).name
    (source,) = facts["inputs"]
    assert tuple(source["quantization"].values()) == details[source["index"]]["quantization"]


@pytest.mark.parametrize("option", ["", "--no-compile"])
def test_work_and_weights(inspect, option):
    facts = inspect(classifier(size=12, channels=8)[1], f"--json {option}")
    weights = [8 * 27, 8 * 9, 8 * 8, 5 * 8]
    assert facts["multiply_adds"] == 144 * sum(weights[:3]) + weights[3]
    assert facts["op_kinds"][0] == {"op": "Conv2D", "count": 2, "multiply_adds": 144 * 8 * 35}
    values = sum(weights) + 8 + 8 + 8 + 5
    assert facts["weights"][0] == {
        "dtype": "float32",
        "tensors": 8,
        "values": values,
        "bytes": 4 * values,
    }
    assert bool(facts["placement"]) == (not option)


def test_placement_has_reasons(inspect, install_plugin, monkeypatch):
    install_plugin("faults", (Path(__file__).parents[1] / "testing" / "faulty.py").read_text())
    monkeypatch.setenv("NEURUN_OP_BACKEND_Softmax", "reference")
    text = inspect(classifier()[1], "--backends Sound,cpu --picture graph.svg")
    assert re.search(r"Sound +1 +Add", text)
    assert re.search(r"cpu +2 +Conv2D .*not on Sound: it has no Conv2D", text)
    assert re.search(r"reference +1 +Softmax +set by NEURUN_OP_BACKEND_Softmax", text)
    boxes = ElementTree.parse("graph.svg").iter(f"{SVG}g")
    fills = {x.find(f"{SVG}text").text: x.find(f"{SVG}rect").get("fill") for x in boxes}
    assert fills["0 Conv2D"] == fills["2 Conv2D"]
    assert len({fills[x] for x in ("image", "0 Conv2D", "3 Add", "6 Softmax")}) == 4


def test_a_model_without_a_kernel_is_placed_around_it(inspect):
    net = Network()
    x = net.dense(net.data(1, 4), 3)
    facts = inspect(
        net.finish(net.softmax(net.custom("Mystery", [x], net.like(x)))), "--json --ops"
    )
    assert [op["backend"] for op in facts["ops"]] == ["cpu", "no kernel", "cpu"]
    assert "no kernel for 'Mystery'" in facts["problem"]


def test_a_model_that_contradicts_itself(inspect):
    net = Network()
    inputs = [net.data(3), net.fixed(3), net.fixed(3)]
    result = net.op("CONV_2D", inputs, net.result([3]), "Conv2DOptions", strideH=1, strideW=1)
    text = inspect(net.finish(result), "--ops --picture graph.svg")
    assert re.search(r"does not compile as it is: .*op 0 \(Conv2D\)", text)


def test_loops_and_signatures(inspect):
    net = FlowNetwork()
    start = net.input([], "int32")
    (end,) = net.loop(lambda g, i: g.less(i, 3), lambda g, i: [g.plus(i, 1)], [start])
    net.returns(end)
    other = net.subgraph()
    x = other.data(1, 6)
    other.returns(y := other.dense(x, 2))
    other.signature({"question": x}, {"answer": y}, "ask")
    facts = inspect(net.finish(), "--json --ops")
    assert [op["path"] for op in facts["ops"]] == ["0", "0.cond.0", "0.body.0"]
    assert facts["signatures"]["ask"]["outputs"]["answer"]["shape"] == [1, 2]
    assert inspect(net.finish(), "--json --signature ask")["multiply_adds"] == 12


def test_a_package(inspect):
    net = Network()
    model = net.finish(net.dense(net.data(1, 4), 4))
    facts = inspect(zipped(chain(model, model)), "--json --ops")
    assert [(op["path"], op["backend"]) for op in facts["ops"]] == [("0", "cpu"), ("1", "cpu")]


def test_text_stays_text(inspect):
    net = Network()
    x = net.data(2, name=HOSTILE)
    model = net.finish(net.custom(HOSTILE, [x], net.like(x, name=HOSTILE)))
    text = inspect(model, "--ops --picture graph.svg") + inspect(model, "--picture graph.DOT")
    assert text.replace("\n", "").isprintable()
    root = ElementTree.parse("graph.svg").getroot()
    tags = {x.tag.removeprefix(SVG) for x in root.iter()}
    assert tags == {"svg", "style", "rect", "text", "path", "g", "title"}
    assert '</text><script>"]&amp;' in root.find(f"{SVG}g/{SVG}title").text
    statements = Path("graph.DOT").read_text().splitlines()[2:-1]
    box = r'\d \[label="([^"\\]|\\\\|\\n)*", fillcolor="#\w+"\]'
    assert [x for x in statements if not re.fullmatch(box, x)] == ["0 -> 1", "1 -> 2"]


def test_mistakes(inspect):
    model = classifier()[1]
    assert ".svg or .dot" in inspect(model, "--picture graph.png", status=2)
    assert "cannot write" in inspect(model, "--picture absent/graph.svg", status=1)
    assert "nonsense" in inspect(model, "--backends nonsense", status=1)
    assert "not a .tflite" in inspect(b"some text", status=1)


@pytest.mark.parametrize("reach", [3, 40, 600])
def test_nothing_in_a_layout_overlaps(reach):
    rng = np.random.default_rng(reach)
    parents = [
        sorted(set(rng.integers(max(0, box - reach), box, rng.integers(4)).tolist())) if box else []
        for box in range(600)
    ]
    places, cells = lay_out(parents), []
    for place, sources in zip(places, parents, strict=True):
        for parent in (places[x] for x in sources):
            assert parent.row < place.row <= parent.last_reader_row
            assert parent.row == place.row - 1 or parent.lane is not None
        start = place.column - BOX_COLUMNS // 2
        cells += itertools.product([place.row], range(start, start + BOX_COLUMNS))
        cells += itertools.product(range(place.row + 1, place.last_reader_row), [place.lane])
    assert len(cells) == len(set(cells))


def test_published_metadata_and_circle(inspect, published_models):
    text = inspect(
        (published_models / "apps" / "yamnet_waveform.tflite").read_bytes(), "--no-compile"
    )
    assert "16000 Hz" in text
    assert "521 labels: 'Speech'" in text
    circle = (published_models / "beyond_litert" / "one_while_000.circle").read_bytes()
    assert "While" in inspect(circle)
