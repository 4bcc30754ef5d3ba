"""The GPU tilings under a simulator that finds what a processor forgives: races and overruns."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from neurun.ir import ops
from neurun_opencl.lowering import rule_for

pytestmark = pytest.mark.slow
SCRIPT = Path(__file__).with_name("simulated.py")
# Elementwise ops differ only in their formula, so a few stand for all.
OPS = ["Add", "Cast", "Less", "Quantize", "SelectV2", "Tanh"]
OPS += [
    op.__name__
    for op in ops.BUILTINS.values()
    if rule_for(op) and not issubclass(op, ops.Elementwise)
]


def complaints(tmp_path, *arguments):
    if not shutil.which("oclgrind"):
        (pytest.fail if os.environ.get("NEURUN_TEST_OPENCL") else pytest.skip)(
            "oclgrind is not installed"
        )
    log = tmp_path / "log"
    paths = os.pathsep.join([str(SCRIPT.parents[1]), os.environ.get("PYTHONPATH", "")])
    settings = {
        "NEURUN_OPENCL_TILING": "gpu",
        "NEURUN_OPENCL_DEVICE": "oclgrind",
        "PYOPENCL_NO_CACHE": "1",
    }
    # The optimiser makes vectors of single bits, which the simulator widens wrongly.
    options = ["--data-races", "--build-options", "-cl-opt-disable", "--log", log]
    command = ["oclgrind", *options, sys.executable, SCRIPT, *arguments]
    done = subprocess.run(
        command, env={**os.environ, **settings, "PYTHONPATH": paths}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return log.read_text()


@pytest.mark.parametrize("part", range(4))
def test_small_cases(part, tmp_path):
    assert complaints(tmp_path, "ops", *sorted(set(OPS))[part::4]) == ""


def test_several_groups(tmp_path):
    assert complaints(tmp_path, "groups") == ""


@pytest.mark.parametrize(
    ("body", "complaint"),
    [("out0[i + 1] = in0[i];", "Invalid write"), ("out0[0] = in0[i];", "data race")],
)
def test_the_simulator_sees_a_planted_fault(body, complaint, tmp_path):
    assert complaint in complaints(tmp_path, "planted", body)
