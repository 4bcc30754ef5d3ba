"""The docs and examples say what the code does."""

import re
import runpy
from pathlib import Path

from neurun_cli.commands.demo import FOLDER

ROOT = Path(__file__).parent.parent


def test_the_table_of_ops_is_current():
    script = runpy.run_path(ROOT / "docs" / "write_op_table.py")
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/write_op_table.py"


def test_the_camera_example(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["camera_loop.py", str(FOLDER / "digits.tflite")])
    runpy.run_path(ROOT / "examples" / "camera_loop.py")
    assert re.fullmatch(r"(frame \d: class \d\n){3}", capsys.readouterr().out)
