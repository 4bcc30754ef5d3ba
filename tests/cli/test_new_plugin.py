"""`neurun new-plugin`. The install routes also build and install what it writes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from neurun_cli.main import main


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def new_plugin(name):
    return CliRunner().invoke(main, ["new-plugin", "--", name])


@pytest.mark.parametrize(("name", "module"), [("acme", "acme"), ("My-NPU", "my_npu")])
def test_the_package_is_renamed_throughout_and_its_tests_pass(name, module):
    assert new_plugin(name).exit_code == 0
    texts = {path: path.read_text() for path in Path(name).rglob("*") if path.is_file()}
    assert not re.search(r"(?i)example|swish|tutorial|\bFillFrom", str(texts))
    entry_point = f'{name} = "neurun_{module}"'
    assert entry_point in texts[Path(name, "pyproject.toml")]

    metadata = Path(name, "src", "plugin-0.1.dist-info")
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 0.1\n")
    (metadata / "entry_points.txt").write_text("[neurun]\n" + entry_point.replace('"', ""))
    paths = os.pathsep.join([str(metadata.parent), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "pytest", name, "-k", "fill_from or Reshape"]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": paths}, capture_output=True)
    assert b"2 passed" in done.stdout, done.stdout.decode()


@pytest.mark.parametrize("name", ["../up", "a b", "9lives", "", "a'b", "cpu", "Core", "ok-"])
def test_a_bad_name_writes_nothing(name):
    result = new_plugin(name)
    assert result.exit_code == 1 and repr(name) in result.output
    assert not list(Path().iterdir())


def test_an_existing_folder_is_left_alone():
    Path("acme").mkdir()
    Path("acme/pyproject.toml").write_text("mine")
    assert "File exists" in new_plugin("acme").output
    assert Path("acme/pyproject.toml").read_text() == "mine"
