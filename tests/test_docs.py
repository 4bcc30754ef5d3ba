"""The docs and examples say what the code does."""

import re
import runpy
from pathlib import Path

from neurun_cli.commands.demo import FOLDER

ROOT = Path(__file__).parent.parent


def test_the_camera_example(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["camera_loop.py", str(FOLDER / "digits.tflite")])
    runpy.run_path(ROOT / "examples" / "camera_loop.py")
    assert re.fullmatch(r"(frame \d: class \d\n){3}", capsys.readouterr().out)
