"""The docs say what the code does."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from flatbuffers import flexbuffers

from neurun.testing import check_backend
from support.flow import FlowNetwork
from support.network import classifier

ROOT = Path(__file__).parent.parent


def test_the_table_of_ops_is_current():
    script = runpy.run_path(ROOT / "docs" / "write_op_table.py")
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/write_op_table.py"


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.M | re.S)


@pytest.fixture
def the_readers_files(tmp_path, monkeypatch):
    """The models and arrays that the pages take for granted."""
    monkeypatch.chdir(tmp_path)
    net, model = classifier()
    Path("mobilenet.tflite").write_bytes(model)
    power = FlowNetwork()
    y = power.custom(
        "Power", [power.data(2)], power.result([2]), flexbuffers.Dumps({"exponent": 2})
    )
    Path("power.tflite").write_bytes(power.finish(y))
    rnn = FlowNetwork()
    x, handle = rnn.data(2), rnn.variable("total")
    rnn.assign(handle, total := rnn.plus(rnn.read(handle, x), x))
    rnn.signature({"sound": x}, {"total": total}, "step")
    Path("recurrent.tflite").write_bytes(rnn.finish(total))
    frame = np.zeros((1, 3, 12, 12), "f")
    arrays = {"frame": frame, "next_frame": frame + 1, "result": np.zeros((1, 5), "f")}
    return {"image": net.feed()[0], "sound": np.ones(2, "f"), **arrays}


@pytest.mark.parametrize(
    "page", sorted(["README.md", *(f"docs/{x.name}" for x in ROOT.glob("docs/*.md"))])
)
def test_the_code_on_each_page_runs_and_its_links_lead_somewhere(
    page, the_readers_files, install_plugin
):
    if page == "docs/backends.md":
        install_plugin("small", blocks(page)[0])
    for block in blocks(page):
        exec(block, the_readers_files)
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8")
    ):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings
        ]


def test_the_backends_of_the_tutorial_conform(install_plugin):
    small, *others = blocks("docs/backends.md")
    assert small == (ROOT / "examples" / "small_plugin.py").read_text("utf-8")
    install_plugin("small", small)
    install_plugin("chains", small + others[-1])
    for name, op_names in [("small", ["Softmax"]), ("chains", ["Add", "Div", "Relu6", "graphs"])]:
        report = check_backend(name, op_names)
        assert not report.faults, report
    (entry_point,) = blocks("docs/backends.md", "toml")
    template = (ROOT / "plugins" / "custom_example" / "pyproject.toml").read_text("utf-8")
    assert (
        entry_point.replace("neurun_acme", "neurun_custom_example").replace("acme", "example")
        in template
    )
